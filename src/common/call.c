/*
 * call.c
 *		Reading a SQL function's arguments, and returning its rows.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "common/call.h"

int64
arg_int(FunctionCallInfo fcinfo, int argno, const char *name, int64 min,
		int64 max)
{
	int64 value = PG_ARGISNULL(argno) ? 0 : PG_GETARG_INT64(argno);

	if (PG_ARGISNULL(argno) || value < min || value > max)
		ereport(ERROR,
				PG_ARGISNULL(argno) ?
					(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					 errmsg("%s must not be null", name)) :
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("%lld is out of range for %s", (long long) value,
							name)),
				errhint("Valid values are between %lld and %lld.",
						(long long) min, (long long) max));
	return value;
}

bool
arg_bool(FunctionCallInfo fcinfo, int argno, const char *name)
{
	if (PG_ARGISNULL(argno))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be null", name),
				errhint("Valid values are: true, false."));
	return PG_GETARG_BOOL(argno);
}

int
arg_choice(FunctionCallInfo fcinfo, int argno, const char *name,
		   const char *const *choices)
{
	char *given = NULL;
	StringInfoData valid;

	if (!PG_ARGISNULL(argno))
	{
		given = TextDatumGetCString(
			DirectFunctionCall1(btrim1, PG_GETARG_DATUM(argno)));

		for (int i = 0; choices[i] != NULL; i++)
			if (pg_strcasecmp(given, choices[i]) == 0)
				return i;
	}

	initStringInfo(&valid);
	for (int i = 0; choices[i] != NULL; i++)
		appendStringInfo(&valid, "%s%s", i > 0 ? ", " : "", choices[i]);

	ereport(ERROR,
			given == NULL ? (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
							 errmsg("%s must not be null", name)) :
							(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							 errmsg("unknown %s \"%s\"", name, given)),
			errhint("Valid values are: %s.", valid.data));
	pg_unreachable();
}

int
arg_added_choice(FunctionCallInfo fcinfo, int argno, const char *name,
				 const char *const *choices)
{
	return argno < PG_NARGS() ? arg_choice(fcinfo, argno, name, choices) : 0;
}

void
row_datum(Row *row, Datum value)
{
	Assert(row->count < MAX_COLUMNS);
	row->nulls[row->count] = false;
	row->values[row->count++] = value;
}

void
row_text(Row *row, const char *value)
{
	row_datum(row, CStringGetTextDatum(value));
}

double
rounded(double value, int decimals)
{
	return rint(value * pow(10, decimals)) / pow(10, decimals);
}

static TupleDesc
row_type(FunctionCallInfo fcinfo)
{
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return BlessTupleDesc(desc);
}

Datum
one_row(FunctionCallInfo fcinfo, Row *row)
{
	return HeapTupleGetDatum(
		heap_form_tuple(row_type(fcinfo), row->values, row->nulls));
}

/* InitMaterializedSRF() would do, but 14 lacks it. */
void
begin_rows(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller;

	if (set == NULL || (set->allowedModes & SFRM_Materialize) == 0)
		elog(ERROR, "function must be called where a set is accepted");

	caller = MemoryContextSwitchTo(set->econtext->ecxt_per_query_memory);
	set->returnMode = SFRM_Materialize;
	set->setDesc = row_type(fcinfo);
	set->setResult = tuplestore_begin_heap(true, false, work_mem);
	MemoryContextSwitchTo(caller);
}

void
add_row(FunctionCallInfo fcinfo, Row *row)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;

	CHECK_FOR_INTERRUPTS();
	tuplestore_putvalues(set->setResult, set->setDesc, row->values,
						 row->nulls);
}
