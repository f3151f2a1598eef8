/*
 * team_memory.h
 *		The shared memory through which a team's leader and workers talk.
 *
 * It holds a TeamMemory, the job, and each worker's results.  Each starts on a
 * cache line of its own, and while the clock runs a worker touches none but
 * the job and its own results.
 */
#ifndef PIN_BENCH_TEAM_MEMORY_H
#define PIN_BENCH_TEAM_MEMORY_H

#include "port/atomics.h"

#include "workers/team.h"

typedef struct TeamMemory
{
	int workers;
	int members; /* with the idle ones, which come last */
	int nsamples;
	int64 sample_ns;
	int poll_ms; /* how often a worker that is ready looks for the start */
	bool oversubscribed;
	Size job_size;

	pg_atomic_uint32 ready;	   /* members that are */
	pg_atomic_uint64 start_ns; /* set by the last of them */

	/* for time_handoff(), before the start */
	pg_atomic_uint32 passes;
	double handoff_ns;
} TeamMemory;

/* What one worker did in one sample. */
typedef struct Tally
{
	double ops;
	double away_ns; /* time for which the kernel gave its CPU to another */
	double counters[NUM_COUNTERS];
} Tally;

typedef struct WorkerResults
{
	int cpu;

	/* The leader reads these once the worker has exited. */
	int64 total_ops; /* those outside the samples too */
	Tally tallies[FLEXIBLE_ARRAY_MEMBER];
} WorkerResults;

static inline void *
team_job(TeamMemory *memory)
{
	return (char *) memory + CACHELINEALIGN(sizeof(TeamMemory));
}

/* Where a member's results start; for memory->members, the size of it all. */
static inline Size
results_offset(const TeamMemory *memory, int member)
{
	Size tallies = CACHELINEALIGN(memory->nsamples * sizeof(Tally));

	return CACHELINEALIGN(sizeof(TeamMemory)) +
		   CACHELINEALIGN(memory->job_size) +
		   member * CACHELINEALIGN(sizeof(WorkerResults)) +
		   Min(member, memory->workers) * tallies;
}

static inline WorkerResults *
worker_results(TeamMemory *memory, int member)
{
	return (WorkerResults *) ((char *) memory +
							  results_offset(memory, member));
}

#endif /* PIN_BENCH_TEAM_MEMORY_H */
