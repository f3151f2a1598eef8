/*
 * call.h
 *		Reading a SQL function's arguments, and returning its rows.
 */
#ifndef PIN_BENCH_CALL_H
#define PIN_BENCH_CALL_H

#include "fmgr.h"

/* Counts are declared bigint, so that a huge one gets our error and hint. */
extern int64 arg_int(FunctionCallInfo fcinfo, int argno, const char *name,
					 int64 min, int64 max);

extern bool arg_bool(FunctionCallInfo fcinfo, int argno, const char *name);

/* The index of a text argument in "choices", a list that ends with NULL. */
extern int arg_choice(FunctionCallInfo fcinfo, int argno, const char *name,
					  const char *const *choices);

/* A float8 without the digits that no measurement supports. */
extern Datum three_decimals(double value);

/* For a function that returns one row.  "nulls" may be NULL if none is. */
extern Datum one_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls);

/* For a function that returns a set, of rows with no NULL in them. */
extern void begin_rows(FunctionCallInfo fcinfo);
extern void add_row(FunctionCallInfo fcinfo, Datum *values);

#endif /* PIN_BENCH_CALL_H */
