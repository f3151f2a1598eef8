/*
 * guard.h
 *		Running a benchmark so that, however it ends, it leaves nothing.
 */
#ifndef PIN_BENCH_GUARD_H
#define PIN_BENCH_GUARD_H

/*
 * Call "body" in a subtransaction and a memory context of its own, when no
 * other backend of the cluster is inside a guard.  Results must go to memory
 * that the caller owns.  If a scratch page is evicted under it, the body is
 * rolled back and called again.
 */
extern void run_guarded(void (*body)(void *arg), void *arg);

/*
 * For use by the body: call "cleanup" when the guard ends, by success, error
 * or backend exit.  By then the subtransaction's pins and locks are released,
 * and its memory is still there.  Later registrations run first.
 */
extern void on_guard_exit(void (*cleanup)(void *arg), void *arg);

/* For a worker whose leader is inside a guard: do not wait for that one. */
extern void guard_under_leader(void);

/*
 * What a guard is built on.  Returns the body's error, having rolled back, or
 * NULL.
 */
extern ErrorData *try_in_subtransaction(void (*body)(void *arg), void *arg,
										bool commit);

#endif /* PIN_BENCH_GUARD_H */
