/*
 * query.c
 *		Timing a real query inside the server.
 *
 * The query is a prepared statement, run just as EXECUTE runs it: from its
 * cached plan, in a portal with a fresh ResourceOwner.  The time has executor
 * start-up and locking in it, but no planning and no round trip.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/catalog.h"
#include "commands/prepare.h"
#include "commands/tablecmds.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/call.h"
#include "common/compat.h"
#include "common/guard.h"
#include "common/timing.h"
#include "queries/query.h"

PG_FUNCTION_INFO_V1(pin_bench_query);
PG_FUNCTION_INFO_V1(pin_bench_evict);

#define EVICT_HINT "Pass a table of your own that is not temporary."

ExecuteStmt *
arg_statement(FunctionCallInfo fcinfo, int argno)
{
	const char *hint = "Run PREPARE name AS query, and pass the name.";
	ExecuteStmt *statement = makeNode(ExecuteStmt);
	PreparedStatement *prepared;

	if (PG_ARGISNULL(argno))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("statement must not be null"), errhint("%s", hint));

	statement->name = TextDatumGetCString(PG_GETARG_DATUM(argno));
	prepared = FetchPreparedStatement(statement->name, false);

	/* One prepared through the protocol could be anything, even COMMIT. */
	if (prepared == NULL || !prepared->from_sql)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_PSTATEMENT),
				errmsg("prepared statement \"%s\" does not exist",
					   statement->name),
				errhint("%s", hint));
	return statement;
}

typedef struct QueryCall
{
	ExecuteStmt *statement;
	Execution result;
} QueryCall;

/* Never inlined: a profiler finds the measured work by this name. */
static pg_noinline void
timed_query(void *arg)
{
	QueryCall *call = arg;
	ParseState *parser = make_parsestate(NULL);
	BufferUsage before = pgBufferUsage;
	QueryCompletion completion;
	int64 start = now_ns();

	ExecuteQuery(parser, call->statement, NULL, NULL, None_Receiver,
				 &completion);

	call->result = (Execution){
		.ns = now_ns() - start,
		.rows = (int64) completion.nprocessed,
		.buffer_hits = pgBufferUsage.shared_blks_hit - before.shared_blks_hit,
		.buffer_reads =
			pgBufferUsage.shared_blks_read - before.shared_blks_read,
	};

	/* A coarse clock may not have moved, but some time has passed. */
	if (call->result.ns == 0)
		call->result.ns = (clock_tick_ns() + 1) / 2;
}

/*
 * Rolling back means that each execution meets the same rows, and that it
 * takes its locks anew, as it would in a transaction of its own.
 */
Execution
execute_and_roll_back(ExecuteStmt *statement)
{
	QueryCall call = {.statement = statement};
	ErrorData *error = try_in_subtransaction(timed_query, &call, false);

	if (error != NULL)
		ReThrowError(error);
	return call.result;
}

/* Executes a prepared statement again and again, and returns a row for each. */
Datum
pin_bench_query(PG_FUNCTION_ARGS)
{
	ExecuteStmt *statement = arg_statement(fcinfo, 0);
	int samples = (int) arg_int(fcinfo, 1, "samples", 1, MAX_SAMPLES);

	begin_rows(fcinfo);
	for (int sample = 1; sample <= samples; sample++)
	{
		Execution execution = execute_and_roll_back(statement);
		Row row = {0};

		row_int(&row, sample);
		row_bigint(&row, execution.ns);
		row_bigint(&row, execution.rows);
		row_bigint(&row, execution.buffer_hits);
		row_bigint(&row, execution.buffer_reads);
		add_row(fcinfo, &row);
	}
	return (Datum) 0;
}

static void
require_owner(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation is null or does not exist"),
				errhint(EVICT_HINT));
	RangeVarCallbackOwnsRelation(makeRangeVar(NULL, name, -1), relid,
								 InvalidOid, NULL);
}

/* Puts a table out of shared buffers, so that its next scan has to read. */
Datum
pin_bench_evict(PG_FUNCTION_ARGS)
{
	ForkNumber fork = MAIN_FORKNUM;
	BlockNumber first_block = 0;
	Oid relid = PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0);
	Relation rel;

	/*
	 * With this lock nobody dirties a page between the flush and the drop.
	 * No stranger may queue for it, and the table may go while we wait.
	 */
	require_owner(relid);
	LockRelationOid(relid, AccessExclusiveLock);
	require_owner(relid);

	rel = relation_open(relid, NoLock);
	if (rel->rd_rel->relkind != RELKIND_RELATION ||
		RelationUsesLocalBuffers(rel) || IsSystemRelation(rel))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot evict \"%s\"", RelationGetRelationName(rel)),
				errhint(EVICT_HINT));
	CheckTableNotInUse(rel, "evict");

	FlushRelationBuffers(rel);
	DropRelationBuffers(RelationGetSmgr(rel), &fork, 1, &first_block);

	relation_close(rel, AccessExclusiveLock);
	PG_RETURN_VOID();
}
