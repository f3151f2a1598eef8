/*
 * visibility.c
 *		pin_bench_visibility(): two ways to ask whether a tuple is dead to all.
 *
 * An index scan that finds a tuple invisible goes on to ask whether anyone
 * can still see it.  HeapTupleSatisfiesVacuum() answers from the commit log if
 * it must; HeapTupleIsSurelyDead() looks at hint bits alone.
 *
 * Each worker makes up a deleted tuple, on a scratch page in a local buffer,
 * where setting hint bits harms nothing.  Its xmin and xmax are borrowed from
 * transactions that have committed, so a run uses no transaction ID.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/transam.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/snapmgr.h"

#include "common/guard.h"
#include "common/layout.h"
#include "workers/team.h"

PG_FUNCTION_INFO_V1(pin_bench_visibility);
extern PGDLLEXPORT void pin_bench_visibility_main(Datum argument);

enum
{
	ARG_WORKERS,
	ARG_TEST,
	ARG_HINTS,
	ARG_COUNT_LOOKUPS,
	ARG_TEAM,
};

typedef enum Test
{
	TEST_VACUUM,
	TEST_SURELY_DEAD,
} Test;

static const char *const test_names[] = {"vacuum", "surely_dead", NULL};
static const char *const hint_names[] = {"unset", "set", NULL};

typedef struct VisibilityJob
{
	Test test;
	bool hinted;
	TransactionId xmin;
	TransactionId xmax;
} VisibilityJob;

typedef struct Visibility
{
	Team team;
	VisibilityJob job;
	bool count_lookups;
	int64 lookups;
} Visibility;

/* A worker's private state. */
typedef struct Reader
{
	Test test;
	uint16 infomask;
	Buffer buffer;
	HeapTupleData tuple;
	Snapshot snapshot;
	GlobalVisState *horizon;
} Reader;

/*
 * The server does not set a hint until the commit's WAL is flushed.  Putting
 * the bits back before each test stands for that wait.
 */
static void
test_tuples(void *arg, int count)
{
	Reader *reader = arg;
	HeapTuple tuple = &reader->tuple;

	while (count-- > 0)
	{
		tuple->t_data->t_infomask = reader->infomask;
		if (HeapTupleSatisfiesVisibility(tuple, reader->snapshot,
										 reader->buffer))
			elog(ERROR, "deleted tuple is visible");

		tuple->t_data->t_infomask = reader->infomask;
		if (reader->test == TEST_VACUUM)
			(void) HeapTupleSatisfiesVacuum(tuple, reader->snapshot->xmin,
											reader->buffer);
		else
			(void) HeapTupleIsSurelyDead(tuple, reader->horizon);
	}
}

static HeapTupleData
add_deleted_tuple(Page page, const VisibilityJob *job)
{
	HeapTupleData tuple = {
		.t_len = MAXALIGN(SizeofHeapTupleHeader),
		.t_tableOid = FirstNormalObjectId, /* asserted to be valid; not used */
	};
	OffsetNumber offset;

	PageInit(page, BLCKSZ, 0);
	offset = PageAddItem(page, palloc0(tuple.t_len), tuple.t_len,
						 InvalidOffsetNumber, false, true);
	ItemPointerSet(&tuple.t_self, 0, offset);

	tuple.t_data =
		(HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset));
	tuple.t_data->t_hoff = tuple.t_len;
	tuple.t_data->t_ctid = tuple.t_self;
	HeapTupleHeaderSetXmin(tuple.t_data, job->xmin);
	HeapTupleHeaderSetXmax(tuple.t_data, job->xmax);
	return tuple;
}

static void
work(Worker *worker)
{
	const VisibilityJob *job = worker->job;
	Reader reader = {
		.test = job->test,
		.infomask =
			job->hinted ? HEAP_XMIN_COMMITTED | HEAP_XMAX_COMMITTED : 0,
	};

	reader.snapshot = RegisterSnapshot(GetTransactionSnapshot());
	reader.horizon = GlobalVisTestFor(NULL);
	reader.buffer = ReadBufferExtended(open_scratch(true), MAIN_FORKNUM, 0,
									   RBM_ZERO_AND_LOCK, NULL);
	reader.tuple = add_deleted_tuple(BufferGetPage(reader.buffer), job);

	worker_play(worker, test_tuples, &reader);

	UnlockReleaseBuffer(reader.buffer);
	UnregisterSnapshot(reader.snapshot);
}

void
pin_bench_visibility_main(Datum argument)
{
	worker_main(argument, work);
}

/* The newest transaction before "xid" that committed. */
static TransactionId
committed_before(TransactionId xid)
{
	for (;;)
	{
		bool in_log, committed;

		CHECK_FOR_INTERRUPTS();
		TransactionIdRetreat(xid);

		LWLockAcquire(XactTruncationLock, LW_SHARED);
		in_log = !TransactionIdPrecedes(xid, TransamVariables->oldestClogXid);
		committed = in_log && TransactionIdDidCommit(xid);
		LWLockRelease(XactTruncationLock);

		if (committed)
			return xid;
		if (!in_log)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the commit log has fewer than two committed "
						   "transactions"),
					errhint("Run \"SELECT pg_current_xact_id()\" twice, in "
							"transactions of their own."));
	}
}

/* The whole cluster's count, as in pg_stat_slru, up to this moment. */
static int64
commit_log_lookups(void)
{
	int64 fresh_at = now_ns() + STATISTICS_LAG_MS * NS_IN_MS;
	const PgStat_SLRUStats *log;
	int64 lookups;

	while (now_ns() < fresh_at)
		doze(10);

	pgstat_clear_snapshot();
	log = &pgstat_fetch_slru()[pgstat_get_slru_index(COMMIT_LOG_SLRU)];
	lookups = log->blocks_hit + log->blocks_read;
	pgstat_clear_snapshot();
	return lookups;
}

static void
measure(void *arg)
{
	Visibility *run = arg;
	VisibilityJob *job = team_create(&run->team, sizeof(VisibilityJob));
	int64 before = run->count_lookups ? commit_log_lookups() : 0;

	/* They must differ, for the server remembers its last lookup. */
	*job = run->job;
	job->xmax = committed_before(TransactionXmin);
	job->xmin = committed_before(job->xmax);

	team_run(&run->team, "pin_bench_visibility_main");
	if (run->count_lookups)
		run->lookups = commit_log_lookups() - before;
}

/* Times a test of a deleted tuple in several workers, and returns one row. */
Datum
pin_bench_visibility(PG_FUNCTION_ARGS)
{
	Visibility run = {.team = team_from_arguments(fcinfo, ARG_TEAM)};
	Row row = {0};

	run.job.test = arg_choice(fcinfo, ARG_TEST, "test", test_names);
	run.job.hinted = arg_choice(fcinfo, ARG_HINTS, "hints", hint_names);
	run.count_lookups = arg_bool(fcinfo, ARG_COUNT_LOOKUPS, "count_lookups");

	run_guarded(measure, &run);

	row_int(&row, run.team.workers);
	row_text(&row, test_names[run.job.test]);
	row_text(&row, hint_names[run.job.hinted]);
	row_team(&row, &run.team);

	/* Less than none means that the counters were reset meanwhile. */
	row_float(&row, (double) run.lookups / (double) run.team.total_ops, 2);
	row_null_if(&row, !run.count_lookups || run.lookups < 0);

	return one_row(fcinfo, &row);
}
