/*
 * functions.c
 *		SQL functions that time a private refcount design.
 *
 * This is the table alone: no buffer is pinned, and no owner is recorded.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/call.h"
#include "common/guard.h"
#include "refcount/alone/designs.h"
#include "common/timing.h"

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

typedef struct Trial
{
	const RefcountDesign *design;
	KeyKind keys;
	int stride;
	RunOptions options;
	int count;
	double *samples;

	int ops;
	int64 bytes;
	int slots;
	double probes_mean;
	int probes_max;
} Trial;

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
begin_made_up_run(const Trial *trial)
{
	Run *run = palloc0(sizeof(Run));
	RunOptions *options = &run->options;
	uint32 first = hash_bytes_uint32(trial->options.seed) % SPARE_PAGES;
	int step = trial->keys == KEYS_STRIDED ? trial->stride : 1;

	*options = trial->options;
	if (options->pages == 0)
		options->pages = options->pins + SPARE_PAGES;

	run->pages = palloc0(options->pages * sizeof(CachedPage));
	for (int i = 0; i < options->pages; i++)
	{
		uint32 number = first + i * step;

		run->pages[i].buffer =
			1 + (trial->keys == KEYS_SCATTERED ? scatter(number) : number);
	}
	run->schedule =
		schedule_create(options->pins, options->pages, options->pattern,
						options->shape, options->ops, options->seed);
	run->base_owner = CurrentResourceOwner;
	return run;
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
inspect_table(Trial *trial, Run *run)
{
	Schedule *schedule = run->schedule;
	Survey survey;
	int64 probes = 0;

	if (schedule->shape == SHAPE_BATCH)
		for (int i = 0; i < schedule->pins; i++)
		{
			CHECK_FOR_INTERRUPTS();
			schedule->held[i] =
				trial->design->layer.pin(run, schedule->steps[i].page);
		}

	survey = survey_design(trial->design, schedule->pins);
	for (int i = 0; i < survey.count; i++)
	{
		probes += survey.places[i].probes;
		trial->probes_max = Max(trial->probes_max, survey.places[i].probes);
	}
	trial->probes_mean = (double) probes / survey.count;
	trial->slots = survey.slots;
}

/* The table is never emptied: it goes with the guard's memory. */
static void
run_trial(void *arg)
{
	Trial *trial = arg;
	Run *run = trial->keys == KEYS_REAL ? run_begin(&trial->options) :
										  begin_made_up_run(trial);
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "pin_bench design", ALLOCSET_DEFAULT_SIZES);
	int64 bytes_before = bytes_in(context);

	trial->design->init(context, SERVER_INITIAL_ENTRIES);
	run_sample(run, trial->samples, trial->count);
	inspect_table(trial, run);

	trial->bytes =
		trial->design->static_bytes + bytes_in(context) - bytes_before;
	trial->options = run->options;
	trial->ops = run->schedule->nsteps;
	CurrentResourceOwner = run->base_owner;
}

static Trial
trial_as_asked(FunctionCallInfo fcinfo)
{
	Trial trial = {.design = arg_design(fcinfo, ARG_DESIGN)};
	RunOptions *options = &trial.options;

	options->layer = &trial.design->layer;
	options->pins = arg_int(fcinfo, ARG_PINS, "pins", 1, MAX_TABLE_PINS);
	options->pattern =
		arg_choice(fcinfo, ARG_PATTERN, "pattern", pattern_names);
	options->shape = arg_choice(fcinfo, ARG_SHAPE, "shape", shape_names);
	options->seed = arg_int(fcinfo, ARG_SEED, "seed", 0, PG_UINT32_MAX);
	options->ops = arg_int(fcinfo, ARG_OPS, "ops", 1, MAX_OPS);
	options->stride = 1;
	options->keep = arg_bool(fcinfo, ARG_KEEP, "keep");
	if (!PG_ARGISNULL(ARG_PAGES))
		options->pages = arg_int(fcinfo, ARG_PAGES, "pages", options->pins,
								 4 * MAX_TABLE_PINS);

	trial.keys = arg_choice(fcinfo, ARG_KEYS, "keys", key_names);
	trial.stride = arg_int(fcinfo, ARG_STRIDE, "stride", 1, MAX_KEY_STRIDE);
	trial.count = arg_int(fcinfo, ARG_SAMPLES, "samples", 1, MAX_SAMPLES);
	trial.samples = palloc(trial.count * sizeof(double));

	run_guarded(run_trial, &trial);
	return trial;
}

/* Fill in the columns that both functions have; returns the next one. */
static Datum *
describe_trial(const Trial *trial, Datum *column)
{
	*column++ = CStringGetTextDatum(trial->design->name);
	*column++ = Int32GetDatum(trial->options.pins);
	*column++ = CStringGetTextDatum(pattern_names[trial->options.pattern]);
	*column++ = CStringGetTextDatum(key_names[trial->keys]);
	*column++ = CStringGetTextDatum(shape_names[trial->options.shape]);
	*column++ = Int32GetDatum(trial->options.pages);
	*column++ = Int64GetDatum(trial->bytes);
	*column++ = Int32GetDatum(trial->slots);
	*column++ = three_decimals(trial->probes_mean);
	*column++ = Int32GetDatum(trial->probes_max);
	return column;
}

Datum
pin_bench_refcount(PG_FUNCTION_ARGS)
{
	Trial trial = trial_as_asked(fcinfo);
	Summary summary = summarize(trial.samples, trial.count);
	Datum values[13];
	Datum *column = describe_trial(&trial, values);

	column[0] = three_decimals(summary.median);
	column[1] = three_decimals(summary.low);
	column[2] = three_decimals(summary.high);
	return one_row(fcinfo, values, NULL);
}

Datum
pin_bench_refcount_samples(PG_FUNCTION_ARGS)
{
	Trial trial = trial_as_asked(fcinfo);
	Datum values[13];
	Datum *column = describe_trial(&trial, values);

	begin_rows(fcinfo);
	for (int i = 0; i < trial.count; i++)
	{
		column[0] = Int32GetDatum(i + 1);
		column[1] = Int32GetDatum(trial.ops);
		column[2] = three_decimals(trial.samples[i]);
		add_row(fcinfo, values);
	}
	return (Datum) 0;
}
