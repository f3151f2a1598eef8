/*
 * designs.c
 *		The list of designs, and where each puts given keys.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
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

static TableContents contents;
static int contents_capacity;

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
	if (contents.count < contents_capacity)
		contents.places[contents.count] = place;
	contents.count++;
}

TableContents
table_contents(const RefcountDesign *design, int expected)
{
	contents.places = palloc(expected * sizeof(RefCountPlace));
	contents.count = 0;
	contents_capacity = expected;
	contents.slots = design->list_entries(add_place);

	/* A design that miscounts would give figures that mean nothing. */
	if (contents.count != expected)
		elog(ERROR, "design \"%s\" has %d entries, not %d", design->name,
			 contents.count, expected);
	return contents;
}

/* Returns a row for each design that the library was built with. */
Datum
pin_bench_refcount_designs(PG_FUNCTION_ARGS)
{
	begin_rows(fcinfo);
	for (int i = 0; i < ndesigns; i++)
	{
		Row row = {0};

		row_text(&row, design_names[i]);
		row_int(&row, designs[i]->entry_bytes);
		add_row(fcinfo, &row);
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

static Buffer *
arg_keys(FunctionCallInfo fcinfo, int *count)
{
	Datum *keys;
	bool *nulls;
	Buffer *buffers;

	if (PG_ARGISNULL(ARG_KEYS))
		reject_keys(ERRCODE_NULL_VALUE_NOT_ALLOWED, "be null");
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(ARG_KEYS), INT4OID, sizeof(int32),
					  true, TYPALIGN_INT, &keys, &nulls, count);
	if (*count > MAX_LAYOUT_KEYS)
		reject_keys(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "be so many");

	buffers = palloc0(*count * sizeof(Buffer));
	for (int i = 0; i < *count; i++)
	{
		if (nulls[i])
			reject_keys(ERRCODE_NULL_VALUE_NOT_ALLOWED, "be null");
		buffers[i] = DatumGetInt32(keys[i]);
		if (buffers[i] <= 0)
			reject_keys(ERRCODE_INVALID_PARAMETER_VALUE, "be less than 1");
		for (int j = 0; j < i; j++)
			if (buffers[j] == buffers[i])
				reject_keys(ERRCODE_INVALID_PARAMETER_VALUE, "repeat");
	}
	return buffers;
}

static int
compare_places(const void *a, const void *b)
{
	return ((const RefCountPlace *) a)->buffer -
		   ((const RefCountPlace *) b)->buffer;
}

/* Puts the given keys in a design's table, and returns where each went. */
Datum
pin_bench_refcount_layout(PG_FUNCTION_ARGS)
{
	const RefcountDesign *design = arg_design(fcinfo, ARG_DESIGN);
	int count;
	const Buffer *keys = arg_keys(fcinfo, &count);
	int slots = arg_int(fcinfo, ARG_SLOTS, "slots", MIN_LAYOUT_SLOTS,
						MAX_LAYOUT_SLOTS);
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "pin_bench design", ALLOCSET_DEFAULT_SIZES);
	TableContents found;

	/* Tables are sized by entries: they add slack, and round up. */
	design->init(context, slots * 3 / 4);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		design->layer.pin(NULL, &(Step){.address.buffer = keys[i]});
	}
	found = table_contents(design, count);
	MemoryContextDelete(context);
	qsort(found.places, count, sizeof(RefCountPlace), compare_places);

	begin_rows(fcinfo);
	for (const RefCountPlace *place = found.places;
		 place < found.places + count; place++)
	{
		Row row = {0};

		row_int(&row, place->buffer);
		row_text(&row, place->in_array ? "array" : "table");
		row_int(&row, place->home);
		row_int(&row, place->slot);
		row_int(&row, place->probes);
		row_int(&row, found.slots);
		add_row(fcinfo, &row);
	}
	return (Datum) 0;
}
