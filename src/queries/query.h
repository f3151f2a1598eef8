/*
 * query.h
 *		Executing a prepared statement, and leaving no trace of it.
 */
#ifndef PIN_BENCH_QUERY_H
#define PIN_BENCH_QUERY_H

#include "fmgr.h"
#include "nodes/parsenodes.h"

typedef struct Execution
{
	int64 ns;
	int64 rows; /* returned, or changed */
	int64 buffer_hits;
	int64 buffer_reads;
} Execution;

/* The statement that a text argument names; PREPARE must have made it. */
extern ExecuteStmt *arg_statement(FunctionCallInfo fcinfo, int argno);

/* Execute it once, discard its rows, and roll back whatever it did. */
extern Execution execute_and_roll_back(ExecuteStmt *statement);

#endif /* PIN_BENCH_QUERY_H */
