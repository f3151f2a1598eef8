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

#include "common/call.h"
#include "common/compat.h"
#include "queries/query.h"
#include "common/timing.h"

PG_FUNCTION_INFO_V1(pin_bench_query_pins);

#define MAX_COUNTS 64

typedef struct Census
{
	int64 spacing; /* buffer accesses from one count to the next */
	int64 last;	   /* buffer_accesses() at the last count */
	int idle;	   /* pins that were held before the query began */
	int peak;
	int ncounts;
	double counts[MAX_COUNTS];
} Census;

static Census *census; /* NULL unless a query is being watched */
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

	if (census == NULL || buffer_accesses() < census->last + census->spacing)
		return;

	/* The query's length is not known, so thin the counts out as it goes. */
	if (census->ncounts == MAX_COUNTS)
	{
		census->ncounts /= 2;
		census->spacing *= 2;
		for (Size i = 0; i < MAX_COUNTS / 2; i++)
			census->counts[i] = census->counts[2 * i];
	}

	held = pinned_buffers() - census->idle;
	census->counts[census->ncounts++] = held;
	census->peak = Max(census->peak, held);
	census->last = buffer_accesses();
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
	if (census != NULL)
		tap_scans(query->planstate, NULL);
}

Datum
pin_bench_query_pins(PG_FUNCTION_ARGS)
{
	ExecuteStmt *statement = arg_statement(fcinfo, 0);
	Census *outer = census;
	Census *taken = palloc0(sizeof(Census));
	Datum values[2] = {0};
	bool nulls[2] = {true, true};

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

	census = taken;
	PG_TRY();
	{
		execute_and_roll_back(statement);
	}
	PG_FINALLY();
	{
		census = outer;
	}
	PG_END_TRY();

	if (taken->ncounts > 0)
	{
		values[0] = Int32GetDatum(
			(int32) summarize(taken->counts, taken->ncounts).median);
		values[1] = Int32GetDatum(taken->peak);
		nulls[0] = nulls[1] = false;
	}
	return one_row(fcinfo, values, nulls);
}
