/*
 * functions.c
 *		SQL functions that time a buffer pin, and trace what is timed.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/call.h"
#include "common/guard.h"
#include "pins/run.h"
#include "common/timing.h"
#include "pins/trace.h"

PG_FUNCTION_INFO_V1(pin_bench);
PG_FUNCTION_INFO_V1(pin_bench_samples);
PG_FUNCTION_INFO_V1(pin_bench_trace);

/* The three functions share their leading arguments. */
enum
{
	ARG_PINS,
	ARG_PATTERN,
	ARG_LAYER,
	ARG_SHAPE,
	ARG_PAGES,
	ARG_RELATION,
	ARG_BACKGROUND,
	ARG_STRIDE,
	ARG_SEED,
	ARG_OPS,
	ARG_PRESSURE,
	ARG_SAMPLES,
	ARG_KEEP,
};

#define EMPTY_SAMPLES 5

typedef struct Measurement
{
	RunOptions options;
	int count;
	double *samples;
	int ops; /* in each sample */
} Measurement;

static RunOptions
read_options(FunctionCallInfo fcinfo)
{
	RunOptions options = {0};

	options.pins = arg_int(fcinfo, ARG_PINS, "pins", 1, MAX_PINS);
	options.pattern =
		arg_choice(fcinfo, ARG_PATTERN, "pattern", pattern_names);
	options.layer =
		&layers[arg_choice(fcinfo, ARG_LAYER, "layer", layer_names)];
	options.shape = arg_choice(fcinfo, ARG_SHAPE, "shape", shape_names);
	options.background =
		arg_int(fcinfo, ARG_BACKGROUND, "background", 0, MAX_PINS);
	options.stride = arg_int(fcinfo, ARG_STRIDE, "stride", 1, MAX_STRIDE);
	options.seed = arg_int(fcinfo, ARG_SEED, "seed", 0, PG_UINT32_MAX);
	options.ops = arg_int(fcinfo, ARG_OPS, "ops", 1, MAX_OPS);

	if (!PG_ARGISNULL(ARG_PAGES))
		options.pages =
			arg_int(fcinfo, ARG_PAGES, "pages", options.pins, 4 * MAX_PINS);

	if (!PG_ARGISNULL(ARG_RELATION))
	{
		options.relid = PG_GETARG_OID(ARG_RELATION);
		if (!OidIsValid(options.relid))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("relation with OID 0 does not exist"),
					errhint("Pass NULL to use scratch pages."));
	}
	return options;
}

static void
take_samples(void *arg)
{
	Measurement *measurement = arg;
	Run *run = run_begin(&measurement->options);

	run_sample(run, measurement->samples, measurement->count);
	run_end(run);

	measurement->options = run->options;
	measurement->ops = run->schedule->nsteps;
}

static Measurement
measure(RunOptions options, int count)
{
	Measurement measurement = {
		.options = options,
		.count = count,
		.samples = palloc(count * sizeof(double)),
	};

	run_guarded(take_samples, &measurement);
	return measurement;
}

static Measurement
measure_as_asked(FunctionCallInfo fcinfo)
{
	RunOptions options = read_options(fcinfo);

	options.pressure =
		arg_int(fcinfo, ARG_PRESSURE, "pressure", 0, MAX_PRESSURE);
	options.keep = arg_bool(fcinfo, ARG_KEEP, "keep");
	return measure(options,
				   arg_int(fcinfo, ARG_SAMPLES, "samples", 1, MAX_SAMPLES));
}

/* The loop's own part of a figure, which is reported and not subtracted. */
static double
empty_loop_ns(RunOptions options)
{
	options.layer = empty_layer;
	options.relid = InvalidOid;
	options.background = 0;
	options.stride = 1;
	options.pins = Min(options.pins, NBuffers / 2);
	options.pages = Min(options.pages, NBuffers / 2);
	return summarize(measure(options, EMPTY_SAMPLES).samples, EMPTY_SAMPLES)
		.median;
}

/* Fill in the columns that say what was measured; returns the next one. */
static Datum *
describe(const Measurement *measurement, Datum *column)
{
	const RunOptions *options = &measurement->options;

	*column++ = Int32GetDatum(options->pins);
	*column++ = CStringGetTextDatum(pattern_names[options->pattern]);
	*column++ = CStringGetTextDatum(layer_names[options->layer - layers]);
	*column++ = CStringGetTextDatum(shape_names[options->shape]);
	*column++ = Int32GetDatum(options->pages);
	return column;
}

Datum
pin_bench(PG_FUNCTION_ARGS)
{
	Measurement measurement = measure_as_asked(fcinfo);
	Summary summary = summarize(measurement.samples, measurement.count);
	Datum values[9];
	Datum *column = describe(&measurement, values);

	*column++ = three_decimals(summary.median);
	*column++ = three_decimals(summary.low);
	*column++ = three_decimals(summary.high);
	*column = three_decimals(measurement.options.layer == empty_layer ?
								 summary.median :
								 empty_loop_ns(measurement.options));

	return one_row(fcinfo, values, NULL);
}

Datum
pin_bench_samples(PG_FUNCTION_ARGS)
{
	Measurement measurement = measure_as_asked(fcinfo);
	Datum values[8];
	Datum *column = describe(&measurement, values);

	begin_rows(fcinfo);
	for (int i = 0; i < measurement.count; i++)
	{
		column[0] = Int32GetDatum(i + 1);
		column[1] = Int32GetDatum(measurement.ops);
		column[2] = three_decimals(measurement.samples[i]);
		add_row(fcinfo, values);
	}
	return (Datum) 0;
}

Datum
pin_bench_trace(PG_FUNCTION_ARGS)
{
	RunOptions options = read_options(fcinfo);
	Trace trace = run_trace(&options);
	Datum pin = CStringGetTextDatum("pin");
	Datum release = CStringGetTextDatum("release");

	begin_rows(fcinfo);
	for (int i = 0; i < trace.count; i++)
	{
		const TraceEvent *event = &trace.events[i];
		Datum values[] = {
			Int32GetDatum(i + 1),		  Int32GetDatum(event->page),
			Int32GetDatum(event->buffer), event->pin ? pin : release,
			Int32GetDatum(event->held),
		};

		CHECK_FOR_INTERRUPTS();
		add_row(fcinfo, values);
	}
	return (Datum) 0;
}
