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

/*
 * The same for an argument that a function of extension 1.0 lacks, and that is
 * then the first choice.
 */
extern int arg_added_choice(FunctionCallInfo fcinfo, int argno,
							const char *name, const char *const *choices);

#define MAX_COLUMNS 24

/*
 * A result, built column by column.  Columns beyond those that the function
 * declares are left out, so new ones go last.
 */
typedef struct Row
{
	int count;
	Datum values[MAX_COLUMNS];
	bool nulls[MAX_COLUMNS];
} Row;

extern void row_datum(Row *row, Datum value);
extern void row_text(Row *row, const char *value);

/* Without the digits that no measurement supports. */
extern double rounded(double value, int decimals);

#define row_int(row, value) row_datum(row, Int32GetDatum(value))
#define row_bigint(row, value) row_datum(row, Int64GetDatum(value))
#define row_bool(row, value) row_datum(row, BoolGetDatum(value))
#define row_float(row, value, decimals)                                       \
	row_datum(row, Float8GetDatum(rounded(value, decimals)))

/* Make the column that was added last NULL. */
static inline void
row_null_if(Row *row, bool condition)
{
	row->nulls[row->count - 1] = condition;
}

/* For a function that returns one row. */
extern Datum one_row(FunctionCallInfo fcinfo, Row *row);

/* For a function that returns a set. */
extern void begin_rows(FunctionCallInfo fcinfo);
extern void add_row(FunctionCallInfo fcinfo, Row *row);

#endif /* PIN_BENCH_CALL_H */
