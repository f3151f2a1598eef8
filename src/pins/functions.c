/*
 * functions.c
 *		SQL functions that time a buffer pin, and trace what is timed.
 */
#include "postgres.h"

#include "common/probes.h"
#include "pins/measure.h"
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
	ARG_PAGE_ORDER, /* and pool comes next */
	ARG_TRACE_PAGE_ORDER = ARG_OPS + 1,
};

#define RATIO_DECIMALS 6

static RunOptions
read_options(FunctionCallInfo fcinfo, int page_order_argno)
{
	RunOptions options = {0};
	ScheduleOptions *schedule = &options.schedule;

	schedule->pins = arg_int(fcinfo, ARG_PINS, "pins", 1, MAX_PINS);
	schedule->pattern =
		arg_choice(fcinfo, ARG_PATTERN, "pattern", pattern_names);
	options.layer =
		&layers[arg_choice(fcinfo, ARG_LAYER, "layer", layer_names)];
	schedule->shape = arg_choice(fcinfo, ARG_SHAPE, "shape", shape_names);
	options.background =
		arg_int(fcinfo, ARG_BACKGROUND, "background", 0, MAX_PINS);
	options.stride = arg_int(fcinfo, ARG_STRIDE, "stride", 1, MAX_STRIDE);
	schedule->seed = arg_int(fcinfo, ARG_SEED, "seed", 0, PG_UINT32_MAX);
	schedule->ops = arg_int(fcinfo, ARG_OPS, "ops", 1, MAX_OPS);
	schedule->page_order = arg_added_choice(fcinfo, page_order_argno,
											"page_order", page_order_names);
	options.source.pool =
		arg_added_choice(fcinfo, page_order_argno + 1, "pool", pool_names);

	if (!PG_ARGISNULL(ARG_PAGES))
		schedule->pages =
			arg_int(fcinfo, ARG_PAGES, "pages", schedule->pins, MAX_PAGES);

	if (!PG_ARGISNULL(ARG_RELATION))
	{
		options.source.relid = PG_GETARG_OID(ARG_RELATION);
		if (!OidIsValid(options.source.relid))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("relation with OID 0 does not exist"),
					errhint("Pass NULL to use scratch pages."));
	}
	return options;
}

static Measurement
measurement_as_asked(FunctionCallInfo fcinfo)
{
	Measurement measurement = {.options =
								   read_options(fcinfo, ARG_PAGE_ORDER)};

	measurement.options.pressure =
		arg_int(fcinfo, ARG_PRESSURE, "pressure", 0, MAX_PRESSURE);
	measurement.options.source.keep = arg_bool(fcinfo, ARG_KEEP, "keep");
	measurement.count =
		arg_int(fcinfo, ARG_SAMPLES, "samples", 1, MAX_SAMPLES);
	return measurement;
}

/* A row with the columns that come before the figures. */
static Row
begin_row(const RunOptions *options)
{
	Row row = {0};

	row_int(&row, options->schedule.pins);
	row_text(&row, pattern_names[options->schedule.pattern]);
	row_text(&row, layer_names[options->layer - layers]);
	row_text(&row, shape_names[options->schedule.shape]);
	row_int(&row, options->schedule.pages);
	return row;
}

static void
end_row(Row *row, const Measurement *measurement, double hits)
{
	row_text(row, page_order_names[measurement->options.schedule.page_order]);
	row_text(row, pool_names[measurement->options.source.pool]);
	row_float(row, hits, RATIO_DECIMALS);
	row_text(row, measurement->in_fresh_backend ? "fresh" : "caller");
}

/* Times a pin and its release, and returns the median sample as one row. */
Datum
pin_bench(PG_FUNCTION_ARGS)
{
	Measurement measurement = measurement_as_asked(fcinfo);
	const Layer *layer = measurement.options.layer;
	Summary summary;
	Row row;

	if (layer == mapping_layer && !probe_pins_lock_mapping())
		ereport(NOTICE,
				errmsg("layer \"mapping\" is not what a pin does on this "
					   "server"),
				errdetail("A buffer hit here takes no lock on the mapping "
						  "table."));

	measurement.wants_empty = layer != empty_layer;
	measure_pins(&measurement);
	summary = summarize_samples(measurement.samples, measurement.count);

	row = begin_row(&measurement.options);
	row_summary(&row, summary);
	row_float(&row,
			  layer == empty_layer ? summary.median : measurement.empty_ns,
			  NS_DECIMALS);
	end_row(&row, &measurement,
			hit_ratio(measurement.samples, measurement.count));
	return one_row(fcinfo, &row);
}

/* Times a pin and its release, and returns a row for each sample. */
Datum
pin_bench_samples(PG_FUNCTION_ARGS)
{
	Measurement measurement = measurement_as_asked(fcinfo);

	measure_pins(&measurement);

	begin_rows(fcinfo);
	for (int i = 0; i < measurement.count; i++)
	{
		Row row = begin_row(&measurement.options);

		row_sample(&row, measurement.samples, i);
		end_row(&row, &measurement, hit_ratio(&measurement.samples[i], 1));
		add_row(fcinfo, &row);
	}
	return (Datum) 0;
}

/* Plays one sample untimed, and returns a row for each pin and release. */
Datum
pin_bench_trace(PG_FUNCTION_ARGS)
{
	RunOptions options = read_options(fcinfo, ARG_TRACE_PAGE_ORDER);
	Trace trace = run_trace(&options);

	begin_rows(fcinfo);
	for (int i = 0; i < trace.count; i++)
	{
		const TraceEvent *event = &trace.events[i];
		Row row = {0};

		row_int(&row, i + 1);
		row_int(&row, event->page);
		row_int(&row, event->buffer);
		row_text(&row, event->pin ? "pin" : "release");
		row_int(&row, event->held);
		add_row(fcinfo, &row);
	}
	return (Datum) 0;
}
