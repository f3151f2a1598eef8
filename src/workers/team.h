/*
 * team.h
 *		Timing one operation in several background workers at once.
 *
 * The calling backend leads, and sleeps while the workers run.  They agree on
 * a start time, and after it share nothing but the clock: a sample is a slice
 * of time, and each worker tallies what it did in each slice.
 */
#ifndef PIN_BENCH_TEAM_H
#define PIN_BENCH_TEAM_H

#include "common/processes.h"
#include "common/timing.h"

#define MAX_WORKERS 4096
#define NUM_COUNTERS 4 /* what they count is up to the operation */

/* The leader's side, in team.c */

typedef struct Team
{
	int workers;
	int idle; /* further workers, which only connect */
	int *cpus;
	bool oversubscribed;
	int nsamples;
	int64 sample_ns;

	/* Set by team_run(). */
	int64 total_ops;
	double handoff_ns; /* 0 if it was not measured */

	/* Likewise, over the samples that it kept. */
	int nkept;
	double *samples; /* ns for an op, as a worker sees it */
	double spread;
	double running;
	double counts_per_op[NUM_COUNTERS];

	/* private */
	Processes *processes;
	struct TeamMemory *memory;
} Team;

/* Reads workers from argument 0; cpus, sample_us and samples from "argno". */
extern Team team_from_arguments(FunctionCallInfo fcinfo, int argno);

/*
 * Call these inside run_guarded().  The first returns zeroed shared memory,
 * aligned to a cache line, in which to describe the job.  "entry" names the
 * function that workers start in.  They have all exited when team_run()
 * returns, and the job's memory is gone.
 */
extern void *team_create(Team *team, Size job_size);
extern void team_run(Team *team, const char *entry);

/* Add the columns from ops_per_sec to ns_samples. */
extern void row_team(Row *row, Team *team);

/* A worker's side, in worker.c */

typedef struct Worker
{
	int index;
	int workers;
	void *job;
	int64 counters[NUM_COUNTERS];
} Worker;

/* The whole of an entry function.  "work" is called in a transaction. */
extern void worker_main(Datum argument, void (*work)(Worker *worker));

/*
 * For "work" to call once it is ready: wait for the others, then take the
 * samples.  "play" does "count" ops, and may add to the worker's counters.
 */
extern void worker_play(Worker *worker, void (*play)(void *arg, int count),
						void *arg);

#endif /* PIN_BENCH_TEAM_H */
