/*
 * functions.c
 *		SQL functions that time a private refcount design.
 *
 * This is the table alone: no buffer is pinned, and no owner is recorded.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "common/call.h"
#include "common/guard.h"
#include "pins/samples.h"
#include "refcount/alone/designs.h"

PG_FUNCTION_INFO_V1(pin_bench_refcount);
PG_FUNCTION_INFO_V1(pin_bench_refcount_samples);

/* A table cannot be interrupted as it grows; these keep that brief. */
#define MAX_TABLE_PINS 100000
#define MAX_KEY_STRIDE 256

#define SERVER_INITIAL_ENTRIES 100

/* Scattered keys come from a pool of 128GB. */
#define SCATTER_BITS 24
#define SCATTER_MASK ((1 << SCATTER_BITS) - 1)

enum
{
	ARG_DESIGN,
	ARG_PINS,
	ARG_PATTERN,
	ARG_KEYS,
	ARG_SHAPE,
	ARG_PAGES,
	ARG_STRIDE,
	ARG_SEED,
	ARG_OPS,
	ARG_SAMPLES,
	ARG_KEEP,
};

typedef enum KeyKind
{
	KEYS_DENSE,
	KEYS_STRIDED,
	KEYS_SCATTERED,
	KEYS_REAL,
} KeyKind;

static const char *const key_names[] = {"dense", "strided", "scattered",
										"real", NULL};

typedef struct TableTiming
{
	const RefcountDesign *design;
	KeyKind keys;
	int stride;
	RunOptions options;
	int count;
	Sample *samples;

	int64 bytes;
	int slots;
	double probes_mean;
	int probes_max;
} TableTiming;

/* Each step can be undone, so different numbers stay different. */
static uint32
scatter(uint32 number)
{
	for (int round = 0; round < 3; round++)
	{
		number = (number * 0x9E3779B1) & SCATTER_MASK;
		number ^= number >> (SCATTER_BITS / 2);
	}
	return number;
}

/* With no pages behind the numbers, the pool's size sets no limit. */
static Run *
begin_made_up_run(const TableTiming *timing)
{
	RunOptions options = timing->options;
	ScheduleOptions *schedule = &options.schedule;
	WorkingSet *set =
		working_set_open(&(PageSource){.seed = schedule->seed, .keep = true});

	if (schedule->pages == 0)
		schedule->pages = schedule->pins + SPARE_PAGES;
	working_set_make_up(set, schedule->pages,
						timing->keys == KEYS_STRIDED ? timing->stride : 1);

	if (timing->keys == KEYS_SCATTERED)
		for (int i = 0; i < set->count; i++)
			set->pages[i].buffer = 1 + scatter(set->pages[i].buffer - 1);
	return run_begin_on(&options, set);
}

/* What is in use in a context, and all that its children have taken. */
static int64
bytes_in(MemoryContext context)
{
	MemoryContextCounters own = {0};

	context->methods->stats(context, NULL, NULL, &own, false);
	return MemoryContextMemAllocated(context, true) - own.freespace;
}

/* Note how the table looks with all the run's pins in it. */
static void
inspect_table(TableTiming *timing, Run *run)
{
	Schedule *schedule = run->schedule;
	TableContents contents;
	int64 probes = 0;

	if (schedule->options.shape == SHAPE_BATCH)
		for (int i = 0; i < schedule->options.pins; i++)
		{
			CHECK_FOR_INTERRUPTS();
			schedule->held[i] =
				timing->design->layer.pin(run, &schedule->steps[i]);
		}

	contents = table_contents(timing->design, schedule->options.pins);
	for (int i = 0; i < contents.count; i++)
	{
		probes += contents.places[i].probes;
		timing->probes_max =
			Max(timing->probes_max, contents.places[i].probes);
	}
	timing->probes_mean = (double) probes / contents.count;
	timing->slots = contents.slots;
}

/* The table is never emptied: it goes with the guard's memory. */
static void
time_table(void *arg)
{
	TableTiming *timing = arg;
	Run *run = timing->keys == KEYS_REAL ? run_begin(&timing->options) :
										   begin_made_up_run(timing);
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "pin_bench design", ALLOCSET_DEFAULT_SIZES);
	int64 bytes_before = bytes_in(context);

	timing->design->init(context, SERVER_INITIAL_ENTRIES);
	take_samples(run, timing->samples, timing->count);
	inspect_table(timing, run);

	timing->bytes =
		timing->design->static_bytes + bytes_in(context) - bytes_before;
	timing->options = run->options;
	CurrentResourceOwner = run->base_owner;
	working_set_close(run->set);
}

static TableTiming
time_as_asked(FunctionCallInfo fcinfo)
{
	TableTiming timing = {.design = arg_design(fcinfo, ARG_DESIGN)};
	RunOptions *options = &timing.options;
	ScheduleOptions *schedule = &options->schedule;

	options->layer = &timing.design->layer;
	schedule->pins = arg_int(fcinfo, ARG_PINS, "pins", 1, MAX_TABLE_PINS);
	schedule->pattern =
		arg_choice(fcinfo, ARG_PATTERN, "pattern", pattern_names);
	schedule->shape = arg_choice(fcinfo, ARG_SHAPE, "shape", shape_names);
	schedule->seed = arg_int(fcinfo, ARG_SEED, "seed", 0, PG_UINT32_MAX);
	schedule->ops = arg_int(fcinfo, ARG_OPS, "ops", 1, MAX_OPS);
	options->stride = 1;
	options->source.keep = arg_bool(fcinfo, ARG_KEEP, "keep");
	if (!PG_ARGISNULL(ARG_PAGES))
		schedule->pages = arg_int(fcinfo, ARG_PAGES, "pages", schedule->pins,
								  4 * MAX_TABLE_PINS);

	timing.keys = arg_choice(fcinfo, ARG_KEYS, "keys", key_names);
	timing.stride = arg_int(fcinfo, ARG_STRIDE, "stride", 1, MAX_KEY_STRIDE);
	timing.count = arg_int(fcinfo, ARG_SAMPLES, "samples", 1, MAX_SAMPLES);
	timing.samples = palloc(timing.count * sizeof(Sample));

	run_guarded(time_table, &timing);
	return timing;
}

/* A row with the columns that both functions have. */
static Row
begin_row(const TableTiming *timing)
{
	const ScheduleOptions *schedule = &timing->options.schedule;
	Row row = {0};

	row_text(&row, timing->design->name);
	row_int(&row, schedule->pins);
	row_text(&row, pattern_names[schedule->pattern]);
	row_text(&row, key_names[timing->keys]);
	row_text(&row, shape_names[schedule->shape]);
	row_int(&row, schedule->pages);
	row_bigint(&row, timing->bytes);
	row_int(&row, timing->slots);
	row_float(&row, timing->probes_mean, 3);
	row_int(&row, timing->probes_max);
	return row;
}

/* Times a design's table, and returns its shape and median sample as a row. */
Datum
pin_bench_refcount(PG_FUNCTION_ARGS)
{
	TableTiming timing = time_as_asked(fcinfo);
	Row row = begin_row(&timing);

	row_summary(&row, summarize_samples(timing.samples, timing.count));
	return one_row(fcinfo, &row);
}

/* Times a design's table, and returns a row for each sample. */
Datum
pin_bench_refcount_samples(PG_FUNCTION_ARGS)
{
	TableTiming timing = time_as_asked(fcinfo);

	begin_rows(fcinfo);
	for (int i = 0; i < timing.count; i++)
	{
		Row row = begin_row(&timing);

		row_sample(&row, timing.samples, i);
		add_row(fcinfo, &row);
	}
	return (Datum) 0;
}
