/*
 * processes.h
 *		Starting background workers, hearing of their errors, and ending them.
 */
#ifndef PIN_BENCH_PROCESSES_H
#define PIN_BENCH_PROCESSES_H

typedef struct Processes Processes;

/* The leader's side.  Call these inside run_guarded(). */

/*
 * "shared" gets zeroed shared memory, aligned to a cache line.  After an error
 * the workers are stopped before the leader lets go of any lock or page.
 */
extern Processes *processes_create(int count, Size size, void **shared);

/* Start the next in the function named "entry"; false if no slot is free. */
extern bool processes_launch(Processes *processes, const char *entry);

/* Has it exited?  If with its work undone, that raises its error. */
extern bool process_is_done(const Processes *processes, int index);

extern bool process_has_exited(const Processes *processes, int index);

/* Did it get as far as process_main()? */
extern bool process_started(const Processes *processes, int index);

/* Wake those that are in process_wait_for_dismissal(). */
extern void processes_dismiss(Processes *processes);

/* Stop any that is left, and free the shared memory. */
extern void processes_end(Processes *processes);

/* A worker's side. */

/* The whole of an entry function.  "work" is called in no transaction. */
extern void process_main(Datum argument,
						 void (*work)(void *shared, int index));

/* Connect to no database, which is enough for transactions and snapshots. */
extern void process_connect(void);

/* Have the leader raise an error that was caught, as if it were its own. */
extern void process_pass_on(const ErrorData *error);

extern void process_wait_for_dismissal(void);

/* Sleep until the latch is set or the time is up; -1 sets no time. */
extern void doze(long milliseconds);

#endif /* PIN_BENCH_PROCESSES_H */
