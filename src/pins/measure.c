/*
 * measure.c
 *		Taking a run's samples, in a fresh backend where that can be.
 *
 * A backend's refcount table never shrinks, and a pin that it holds takes a
 * place in it.  Either moves a figure by a tenth or more.  So the caller takes
 * the locks and checks the privileges, and a new background worker does the
 * rest.
 */
#include "postgres.h"

#include <sched.h>

#include "access/xact.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/guc.h"

#include "common/guard.h"
#include "common/processes.h"
#include "common/settings.h"
#include "pins/measure.h"

#define EMPTY_SAMPLES 5

typedef struct FreshJob
{
	Measurement measurement;
	int layer; /* the worker may have the library at another address */

	/* the caller's */
	bool own_pool;
	int temp_buffers;
#ifdef __linux__
	bool has_cpus;
	cpu_set_t cpus;
#endif

	/* the worker's */
	BufferUsage usage;
	Sample samples[FLEXIBLE_ARRAY_MEMBER];
} FreshJob;

static void
sample_run(void *arg)
{
	Measurement *measurement = arg;
	Run *run = run_begin(&measurement->options);

	take_samples(run, measurement->samples, measurement->count);
	run_end(run);
	measurement->options.schedule.pages = run->options.schedule.pages;
}

static double
empty_loop_ns(const RunOptions *options)
{
	Sample samples[EMPTY_SAMPLES];
	Measurement empty = {
		.options = {.layer = empty_layer,
					.schedule = options->schedule,
					.source = {.keep = true}, /* so as to drop nothing */
					.stride = 1,
					.pressure = options->pressure},
		.count = EMPTY_SAMPLES,
		.samples = samples,
	};

	/* The loop reads only its steps, whichever pages they name. */
	empty.options.schedule.page_order = ORDER_SEQUENTIAL;
	empty.options.schedule.pages = 0;
	empty.options.schedule.pins =
		Min(options->schedule.pins, pool_share(false));

	run_guarded(sample_run, &empty);
	return summarize_samples(samples, EMPTY_SAMPLES).median;
}

static void
measure_here(Measurement *measurement)
{
	run_guarded(sample_run, measurement);
	if (measurement->wants_empty)
		measurement->empty_ns = empty_loop_ns(&measurement->options);
}

static void
do_job(void *arg)
{
	FreshJob *job = arg;
	BufferUsage before = pgBufferUsage;

	job->measurement.options.layer = &layers[job->layer];
	job->measurement.samples = job->samples;
	measure_here(&job->measurement);
	BufferUsageAccumDiff(&job->usage, &pgBufferUsage, &before);
}

static void
work(void *shared, int index)
{
	FreshJob *job = shared;
	ErrorData *error;

#ifdef __linux__
	if (job->has_cpus)
		(void) sched_setaffinity(0, sizeof(job->cpus), &job->cpus);
#endif
	process_connect();
	guard_under_leader();
	pin_bench_own_pool = job->own_pool;
	num_temp_buffers = job->temp_buffers;

	StartTransactionCommand();
	error = try_in_subtransaction(do_job, job, true);
	if (error != NULL)
		process_pass_on(error);
	CommitTransactionCommand();
}

void
pin_bench_fresh_main(Datum argument)
{
	process_main(argument, work);
}

static void
describe_job(FreshJob *job, const Measurement *measurement, Relation rel)
{
	job->measurement = *measurement;
	job->layer = measurement->options.layer - layers;
	if (rel != NULL)
		job->measurement.options.source.lent = lend_relation(rel);

	job->own_pool = pin_bench_own_pool;
	job->temp_buffers = num_temp_buffers;
#ifdef __linux__
	job->has_cpus = sched_getaffinity(0, sizeof(job->cpus), &job->cpus) == 0;
#endif
}

/* Count the worker's pins as the caller's, in EXPLAIN and the statistics. */
static void
adopt_usage(const BufferUsage *usage, Relation rel)
{
	BufferUsageAccumDiff(&pgBufferUsage, usage, &(BufferUsage){0});
	if (rel == NULL)
		return;

	for (int64 i = -usage->shared_blks_read; i < usage->shared_blks_hit; i++)
	{
		CHECK_FOR_INTERRUPTS();
		pgstat_count_buffer_read(rel);
		if (i >= 0)
			pgstat_count_buffer_hit(rel);
	}
}

/* Returns false if there is no worker to be had. */
static bool
run_worker(Processes *processes)
{
	if (!processes_launch(processes, "pin_bench_fresh_main"))
		return false;
	while (!process_has_exited(processes, 0))
		doze(-1);
	return process_started(processes, 0) && process_is_done(processes, 0);
}

static void
lead(void *arg)
{
	Measurement *measurement = arg;
	Oid relid = measurement->options.source.relid;
	Relation rel = OidIsValid(relid) ? open_relation(relid, false) : NULL;
	Size size = measurement->count * sizeof(Sample);
	FreshJob *job;
	Processes *processes =
		processes_create(1, sizeof(FreshJob) + size, (void **) &job);

	describe_job(job, measurement, rel);
	measurement->in_fresh_backend = run_worker(processes);
	if (measurement->in_fresh_backend)
	{
		memcpy(measurement->samples, job->samples, size);
		measurement->options.schedule = job->measurement.options.schedule;
		measurement->empty_ns = job->measurement.empty_ns;
		adopt_usage(&job->usage, rel);
	}
	processes_end(processes);
}

void
measure_pins(Measurement *measurement)
{
	const RunOptions *options = &measurement->options;
	bool temporary_relation = options->layer->needs == NEEDS_LOCAL_PAGES &&
							  OidIsValid(options->source.relid);

	measurement->samples = palloc(measurement->count * sizeof(Sample));
	if (pin_bench_fresh_backend && !temporary_relation &&
		max_worker_processes > 0)
		run_guarded(lead, measurement);
	if (!measurement->in_fresh_backend)
		measure_here(measurement);
}
