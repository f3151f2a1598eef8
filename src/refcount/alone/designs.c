/*
 * designs.c
 *		The list of designs, and where each puts given keys.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/call.h"
#include "refcount/alone/designs.h"

PG_FUNCTION_INFO_V1(pin_bench_refcount_designs);
PG_FUNCTION_INFO_V1(pin_bench_refcount_layout);

#define MAX_DESIGNS 256
#define MAX_LAYOUT_KEYS 4096
#define MIN_LAYOUT_SLOTS 8
#define MAX_LAYOUT_SLOTS 65536

enum
{
	ARG_DESIGN,
	ARG_KEYS,
	ARG_SLOTS,
};

/* In order of name. */
static const RefcountDesign *designs[MAX_DESIGNS];
static const char *design_names[MAX_DESIGNS + 1];
static int ndesigns;

static Survey survey;
static int survey_capacity;

void
register_design(const RefcountDesign *design)
{
	int i = ndesigns;

	if (ndesigns == MAX_DESIGNS)
		return;
	for (; i > 0 && strcmp(design_names[i - 1], design->name) > 0; i--)
	{
		designs[i] = designs[i - 1];
		design_names[i] = design_names[i - 1];
	}
	designs[i] = design;
	design_names[i] = design->name;
	ndesigns++;
}

const RefcountDesign *
arg_design(FunctionCallInfo fcinfo, int argno)
{
	return designs[arg_choice(fcinfo, argno, "design", design_names)];
}

static void
add_place(RefCountPlace place)
{
	if (survey.count < survey_capacity)
		survey.places[survey.count] = place;
	survey.count++;
}

Survey
survey_design(const RefcountDesign *design, int expected)
{
	survey.places = palloc(expected * sizeof(RefCountPlace));
	survey.count = 0;
	survey_capacity = expected;
	survey.slots = design->survey(add_place);

	/* A design that miscounts would give figures that mean nothing. */
	if (survey.count != expected)
		elog(ERROR, "design \"%s\" has %d entries, not %d", design->name,
			 survey.count, expected);
	return survey;
}

Datum
pin_bench_refcount_designs(PG_FUNCTION_ARGS)
{
	begin_rows(fcinfo);
	for (int i = 0; i < ndesigns; i++)
	{
		Datum values[] = {CStringGetTextDatum(design_names[i]),
						  Int32GetDatum(designs[i]->entry_bytes)};

		add_row(fcinfo, values);
	}
	return (Datum) 0;
}

static void
reject_keys(int sqlstate, const char *problem)
{
	ereport(ERROR, errcode(sqlstate), errmsg("keys must not %s", problem),
			errhint("Pass up to %d different, positive buffer numbers.",
					MAX_LAYOUT_KEYS));
}

static CachedPage *
arg_keys(FunctionCallInfo fcinfo, int *count)
{
	Datum *keys;
	bool *nulls;
	CachedPage *pages;

	if (PG_ARGISNULL(ARG_KEYS))
		reject_keys(ERRCODE_NULL_VALUE_NOT_ALLOWED, "be null");
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(ARG_KEYS), INT4OID, sizeof(int32),
					  true, TYPALIGN_INT, &keys, &nulls, count);
	if (*count > MAX_LAYOUT_KEYS)
		reject_keys(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "be so many");

	pages = palloc0(*count * sizeof(CachedPage));
	for (int i = 0; i < *count; i++)
	{
		if (nulls[i])
			reject_keys(ERRCODE_NULL_VALUE_NOT_ALLOWED, "be null");
		pages[i].buffer = DatumGetInt32(keys[i]);
		if (pages[i].buffer <= 0)
			reject_keys(ERRCODE_INVALID_PARAMETER_VALUE, "be less than 1");
		for (int j = 0; j < i; j++)
			if (pages[j].buffer == pages[i].buffer)
				reject_keys(ERRCODE_INVALID_PARAMETER_VALUE, "repeat");
	}
	return pages;
}

static int
compare_places(const void *a, const void *b)
{
	return ((const RefCountPlace *) a)->buffer -
		   ((const RefCountPlace *) b)->buffer;
}

Datum
pin_bench_refcount_layout(PG_FUNCTION_ARGS)
{
	const RefcountDesign *design = arg_design(fcinfo, ARG_DESIGN);
	int count;
	Run run = {.pages = arg_keys(fcinfo, &count)};
	int slots = arg_int(fcinfo, ARG_SLOTS, "slots", MIN_LAYOUT_SLOTS,
						MAX_LAYOUT_SLOTS);
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "pin_bench design", ALLOCSET_DEFAULT_SIZES);
	Survey found;

	/* Tables are sized by entries: they add slack, and round up. */
	design->init(context, slots * 3 / 4);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		design->layer.pin(&run, i);
	}
	found = survey_design(design, count);
	MemoryContextDelete(context);
	qsort(found.places, count, sizeof(RefCountPlace), compare_places);

	begin_rows(fcinfo);
	for (const RefCountPlace *place = found.places;
		 place < found.places + count; place++)
	{
		Datum values[] = {
			Int32GetDatum(place->buffer),
			CStringGetTextDatum(place->in_array ? "array" : "table"),
			Int32GetDatum(place->home),
			Int32GetDatum(place->slot),
			Int32GetDatum(place->probes),
			Int32GetDatum(found.slots),
		};

		add_row(fcinfo, values);
	}
	return (Datum) 0;
}
