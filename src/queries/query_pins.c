/*
 * query_pins.c
 *		How many buffers a real query keeps pinned.
 *
 * While the query runs, its scans are tapped: when one has fetched a row, the
 * buffers that this backend has pinned are counted.  A count walks the whole
 * pool, so only some rows get one.  They are evenly spaced in buffer accesses,
 * which makes the median the number held when a typical pin is taken.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "common/buffers.h"
#include "common/timing.h"
#include "queries/query.h"

PG_FUNCTION_INFO_V1(pin_bench_query_pins);

#define MAX_COUNTS 64

typedef struct PinCounts
{
	int64 spacing; /* buffer accesses from one count to the next */
	int64 last;	   /* buffer_accesses() at the last count */
	int idle;	   /* pins that were held before the query began */
	int peak;
	int ncounts;
	double counts[MAX_COUNTS];
} PinCounts;

static PinCounts *watched; /* NULL unless a query is being watched */
static ExecutorStart_hook_type next_executor_start;

static int64
buffer_accesses(void)
{
	return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read;
}

static int
pinned_buffers(void)
{
	int count = 0;

	for (Buffer buffer = 1; buffer <= NBuffers; buffer++)
		count += shared_refcount(buffer) > 0 && backend_has_pin(buffer);
	return count;
}

static void
count_if_due(void)
{
	int held;

	if (watched == NULL ||
		buffer_accesses() < watched->last + watched->spacing)
		return;

	/* The query's length is not known, so thin the counts out as it goes. */
	if (watched->ncounts == MAX_COUNTS)
	{
		watched->ncounts /= 2;
		watched->spacing *= 2;
		for (Size i = 0; i < MAX_COUNTS / 2; i++)
			watched->counts[i] = watched->counts[2 * i];
	}

	held = pinned_buffers() - watched->idle;
	watched->counts[watched->ncounts++] = held;
	watched->peak = Max(watched->peak, held);
	watched->last = buffer_accesses();
}

static TupleTableSlot *
tapped_scan(PlanState *node)
{
	TupleTableSlot *row = node->ExecProcNodeReal(node);

	if (!TupIsNull(row))
		count_if_due();
	return row;
}

/* A row that fails the filter never leaves its scan, so that is tapped too. */
static Datum
tapped_filter(ExprState *tap, ExprContext *context, bool *isnull)
{
	count_if_due();
	return ExecEvalExpr(tap->evalfunc_private, context, isnull);
}

static bool
tap_scans(PlanState *node, void *unused)
{
	if (IsA(node, SeqScanState) || IsA(node, SampleScanState) ||
		IsA(node, IndexScanState) || IsA(node, IndexOnlyScanState) ||
		IsA(node, BitmapHeapScanState) || IsA(node, TidScanState) ||
		IsA(node, TidRangeScanState))
	{
		node->ExecProcNode = tapped_scan;
		if (node->qual != NULL)
		{
			ExprState *tap = MemoryContextAllocZero(node->state->es_query_cxt,
													sizeof(*tap));

			NodeSetTag(tap, T_ExprState);
			tap->flags = EEO_FLAG_IS_QUAL;
			tap->evalfunc = tapped_filter;
			tap->evalfunc_private = node->qual;
			node->qual = tap;
		}
	}
	return planstate_tree_walker(node, tap_scans, NULL);
}

/* A hook, so that queries inside the functions of a query are seen too. */
static void
start_and_tap(QueryDesc *query, int flags)
{
	next_executor_start(query, flags);
	if (watched != NULL)
		tap_scans(query->planstate, NULL);
}

/* Executes a prepared statement, and returns its median and peak pins held. */
Datum
pin_bench_query_pins(PG_FUNCTION_ARGS)
{
	ExecuteStmt *statement = arg_statement(fcinfo, 0);
	PinCounts *outer = watched;
	PinCounts *taken = palloc0(sizeof(PinCounts));
	Row row = {0};

	/* Not in _PG_init(): a backend that only times things needs no hook. */
	if (next_executor_start == NULL)
	{
		next_executor_start =
			ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		ExecutorStart_hook = start_and_tap;
	}

	taken->spacing = 1;
	taken->idle = pinned_buffers();
	taken->last = buffer_accesses();

	watched = taken;
	PG_TRY();
	{
		execute_and_roll_back(statement);
	}
	PG_FINALLY();
	{
		watched = outer;
	}
	PG_END_TRY();

	row_int(&row,
			(int32) summarize(taken->counts, Max(taken->ncounts, 1)).median);
	row_null_if(&row, taken->ncounts == 0);
	row_int(&row, taken->peak);
	row_null_if(&row, taken->ncounts == 0);
	return one_row(fcinfo, &row);
}
