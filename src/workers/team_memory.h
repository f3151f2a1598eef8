/*
 * team_memory.h
 *		The shared memory through which a team's leader and workers talk.
 *
 * It holds a Board, the job, and a Report for each worker.  Each starts on a
 * cache line of its own, and while the clock runs a worker touches none but
 * the job and its own Report.
 */
#ifndef PIN_BENCH_BOARD_H
#define PIN_BENCH_BOARD_H

#include "port/atomics.h"
#include "storage/latch.h"

#include "workers/team.h"

typedef struct Board
{
	int workers;
	int members; /* with the idle ones, which come last */
	int nsamples;
	int64 sample_ns;
	int poll_ms; /* how often a worker that is ready looks for the start */
	bool oversubscribed;
	Size job_size;

	pg_atomic_uint32 ready;		/* members that are */
	pg_atomic_uint64 start_ns;	/* set by the last of them */
	pg_atomic_uint32 dismissed; /* the run is over, or has failed */

	/* for time_handoff(), before the start */
	pg_atomic_uint32 passes;
	double handoff_ns;
} Board;

/* What one worker did in one sample. */
typedef struct Tally
{
	double ops;
	double away_ns; /* time for which the kernel gave its CPU to another */
	double counters[NUM_COUNTERS];
} Tally;

typedef struct Report
{
	int cpu;
	Latch *latch; /* NULL until the worker reports in */

	/* The leader reads these once the worker has exited. */
	bool done;
	int sqlerrcode; /* of its first error, or 0 */
	char message[512];
	int64 total_ops; /* those outside the samples too */
	Tally tallies[FLEXIBLE_ARRAY_MEMBER];
} Report;

static inline void *
board_job(Board *board)
{
	return (char *) board + CACHELINEALIGN(sizeof(Board));
}

/* Where a member's Report starts; for board->members, the size of it all. */
static inline Size
report_offset(const Board *board, int member)
{
	Size tallies = CACHELINEALIGN(board->nsamples * sizeof(Tally));

	return CACHELINEALIGN(sizeof(Board)) + CACHELINEALIGN(board->job_size) +
		   member * CACHELINEALIGN(sizeof(Report)) +
		   Min(member, board->workers) * tallies;
}

static inline Report *
board_report(Board *board, int member)
{
	return (Report *) ((char *) board + report_offset(board, member));
}

#endif /* PIN_BENCH_BOARD_H */
