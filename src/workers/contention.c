/*
 * contention.c
 *		pin_bench_contention(): what an op costs when backends share its data.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"

#include "common/call.h"
#include "workers/contention.h"
#include "common/guard.h"
#include "common/pages.h"
#include "workers/team.h"

PG_FUNCTION_INFO_V1(pin_bench_contention);

enum
{
	ARG_WORKERS,
	ARG_OP,
	ARG_BUFFERS,
	ARG_CONNECTIONS,
	ARG_SEED,
	ARG_TEAM,
};

#define NUM_COLUMNS (4 + TEAM_COLUMNS + NUM_COUNTERS)

/* Buffer headers this far apart share no cache line, nor a prefetched pair. */
#define HEADER_STRIDE 4

/* Pages to choose each target's from. */
#define CANDIDATES 4

static const char *const sharing_names[] = {"hot", "few", "own", NULL};

typedef struct Contention
{
	Team team;
	int op;
	Sharing sharing;
	uint32 seed;
} Contention;

static int
mapping_partition(Relation rel, BlockNumber block)
{
	BufferTag tag;

	InitBufferTag(&tag, &rel->rd_locator, MAIN_FORKNUM, block);
	return BufTableHashPartition(BufTableHashCode(&tag));
}

/*
 * Pages that have as little in common as the server allows.  Two in one
 * mapping partition would contend for its lock, and spoil the control.
 */
static CachedPage *
unrelated_pages(const PageSource *source, int count, uint32 seed)
{
	int ncandidates = count * CANDIDATES;
	CachedPage *pages;
	int uses[NUM_BUFFER_PARTITIONS] = {0};
	int chosen = 0;

	pages_require(source, ncandidates * HEADER_STRIDE);
	pages = pages_load(source, ncandidates, HEADER_STRIDE, seed);

	/* Each pass moves to the front one more page of each partition. */
	for (int pass = 0; chosen < count; pass++)
		for (int i = chosen; i < ncandidates; i++)
		{
			CachedPage page = pages[i];
			int *used = &uses[mapping_partition(source->rel, page.block)];

			if (*used > pass)
				continue;
			(*used)++;
			pages[i] = pages[chosen];
			pages[chosen++] = page;
		}
	return pages;
}

static void
init_target(Target *target, BlockNumber block)
{
	target->block = block;

	/* A tranche cannot be given back, so borrow one; it only names waits. */
	LWLockInitialize(&target->lock, LWTRANCHE_SHARED_TUPLESTORE);
	pg_atomic_init_u64(&target->lsn_copy, 0);
	state_atomic(init, &target->model_state, 0);
}

static void
contend(void *arg)
{
	Contention *run = arg;
	const int counts[] = {
		[SHARING_HOT] = 1,
		[SHARING_FEW] = FEW_TARGETS,
		[SHARING_OWN] = run->team.workers,
	};
	int count =
		contention_ops[run->op].kind == OP_EVICT ? 0 : counts[run->sharing];

	/* First, so that the workers stop before the pages are dropped. */
	PageSource *source = pages_open(InvalidOid, false);
	CachedPage *pages = NULL;
	ContentionJob *job;

	/* Workers that evict have no targets, but each holds a pin. */
	if (count == 0)
		pages_require(source, run->team.workers);

	job = team_create(&run->team, sizeof(*job) + count * sizeof(Target));
	if (count > 0)
		pages = unrelated_pages(source, count, run->seed);

	job->op = run->op;
	job->sharing = run->sharing;
	job->seed = run->seed;

	/* Pinned, so that none is evicted while the workers start. */
	for (int i = 0; i < count; i++)
	{
		pages[i].buffer = ReadBuffer(source->rel, pages[i].block);
		init_target(&job->targets[i], pages[i].block);
	}

	team_run(&run->team, "pin_bench_contention_main");

	for (int i = 0; i < count; i++)
		ReleaseBuffer(pages[i].buffer);
}

Datum
pin_bench_contention(PG_FUNCTION_ARGS)
{
	Contention run = {.team = team_from_arguments(fcinfo, ARG_TEAM)};
	OpKind kind;
	Datum values[NUM_COLUMNS];
	bool nulls[NUM_COLUMNS] = {0};
	Datum *column = values;

	run.op = arg_choice(fcinfo, ARG_OP, "op", contention_op_names);
	run.sharing = arg_choice(fcinfo, ARG_BUFFERS, "buffers", sharing_names);
	run.team.idle =
		arg_int(fcinfo, ARG_CONNECTIONS, "connections", 0, MAX_WORKERS);
	run.seed = arg_int(fcinfo, ARG_SEED, "seed", 0, PG_UINT32_MAX);

	/* These leave no choice, and the row says so. */
	kind = contention_ops[run.op].kind;
	if (kind == OP_SNAPSHOT)
		run.sharing = SHARING_HOT;
	else if (kind == OP_EVICT)
		run.sharing = SHARING_OWN;

	run_guarded(contend, &run);

	*column++ = Int32GetDatum(run.team.workers);
	*column++ = CStringGetTextDatum(contention_op_names[run.op]);
	*column++ = CStringGetTextDatum(sharing_names[run.sharing]);
	*column++ = Int32GetDatum(run.team.idle);
	column = team_columns(&run.team, column, &nulls[column - values]);

	for (int c = 0; c < NUM_COUNTERS; c++, column++)
	{
		*column = Float8GetDatum(rint(run.team.counts_per_op[c] * 1e6) / 1e6);
		nulls[column - values] =
			kind != (c == COUNT_MISSES ? OP_EVICT : OP_MODEL);
	}
	return one_row(fcinfo, values, nulls);
}
