/*
 * samples.c
 *		Warming a run up, and timing it.
 *
 * Samples are short, so that most of them dodge the machine's other work and
 * their median is undisturbed.
 */
#include "postgres.h"

#include <limits.h>

#include "executor/instrument.h"

#include "pins/samples.h"

/* Samples in a row that may be lost to eviction before we give up. */
#define MAX_RETAKES 20

/* Ops in the run's own order, after which the hot pages are in the caches. */
#define MAX_SETTLING_OPS 32768

/* Pages whose descriptors and mapping entries take some 24MB of a cache. */
#define MAX_REWARMED_PAGES 131072

/* With few misses, so many ops for each buffer settle the usage counts. */
#define MAX_SWEEP_OPS_PER_BUFFER 8

/* Fewer steps than these would not hide the cost of reading the clock. */
#define MIN_SLICE_STEPS 256

/* A slice is a few ticks of any coarser clock, and its median is no use. */
#define MAX_SLICING_TICK_NS 100

/* Batches whose slices are ranked together. */
#define MAX_RANKED_BATCHES 101

static int64
blocks_read(void)
{
	return pgBufferUsage.shared_blks_read + pgBufferUsage.local_blks_read;
}

static void
play_untimed(Run *run, PageOrder order)
{
	schedule_advance(run->schedule, order);
	run->options.layer->play(run);
}

/*
 * A process's first lap takes its page faults, so it must be whole.  A later
 * one over the same kept pages has only to refill the CPU's caches.
 */
static int
pages_to_warm(const Run *run)
{
	static RunOptions last;
	const RunOptions *now = &run->options;
	bool again = last.source.keep && now->source.keep &&
				 last.layer == now->layer &&
				 last.source.relid == now->source.relid &&
				 last.source.pool == now->source.pool &&
				 last.source.seed == now->source.seed &&
				 last.schedule.pages >= now->schedule.pages;

	last = *now;
	return Min(now->schedule.pages, again ? MAX_REWARMED_PAGES : INT_MAX);
}

static void
warm_up(Run *run)
{
	const ScheduleOptions *options = &run->schedule->options;
	int nsteps = run->schedule->nsteps;

	/* Go on until the clock sweep has given out every buffer once more. */
	if (run->set->exceeds_pool)
	{
		int64 enough_reads = blocks_read() + NBuffers;
		int64 enough_ops = (int64) MAX_SWEEP_OPS_PER_BUFFER * NBuffers;

		for (int64 done = 0; done < enough_ops && blocks_read() < enough_reads;
			 done += nsteps)
			play_untimed(run, options->page_order);
		return;
	}

	/* A lap reaches every page, which as many random draws would not. */
	for (int left = pages_to_warm(run); left > 0; left -= nsteps)
		play_untimed(run, ORDER_SEQUENTIAL);

	if (options->page_order != ORDER_SEQUENTIAL)
		for (int done = 0; done < MAX_SETTLING_OPS; done += nsteps)
			play_untimed(run, options->page_order);
}

/* The driver's profiler counts what runs inside the function of this name. */
static pg_noinline int64
timed_sample(Run *run)
{
	int64 start = now_ns();

	run->options.layer->play(run);
	return now_ns() - start;
}

/* The pins of one batch in "nslices / 2" slices, then its releases. */
static void
time_slices(Run *run, int nslices, double *slice_ns)
{
	Schedule *schedule = run->schedule;
	int pins = schedule->options.pins;
	int half = nslices / 2;

	for (int i = 0; i < nslices; i++)
	{
		StepRange none = {0, 0};
		StepRange slice = {(int64) pins * (i % half) / half,
						   (int64) pins * (i % half + 1) / half};

		schedule->to_pin = i < half ? slice : none;
		schedule->to_release = i < half ? none : slice;
		slice_ns[i] = timed_sample(run);
	}
	schedule->to_pin = schedule->to_release = (StepRange){0, pins};
}

/*
 * Time the next steps, as one slice or several, and add them to a sample.
 * Where all pages fit, steps that had to fetch one are not the cost of a pin.
 */
static void
time_next_steps(Run *run, int nslices, double *slice_ns, Sample *sample)
{
	for (int retakes = 0; retakes < MAX_RETAKES; retakes++)
	{
		int64 reads = blocks_read();

		run->missed = false;
		schedule_advance(run->schedule, run->schedule->options.page_order);
		if (nslices == 1)
			*slice_ns = timed_sample(run);
		else
			time_slices(run, nslices, slice_ns);
		reads = blocks_read() - reads;

		if (run->set->exceeds_pool || (!run->missed && reads == 0))
		{
			sample->ops += run->schedule->nsteps;
			sample->reads += reads;
			return;
		}
		working_set_reload(run->set);
	}
	report_pages_evicted();
}

/* With a coarse clock, a sample goes on until it has spanned enough ticks. */
static Sample
whole_sample(Run *run)
{
	Sample sample = {0};
	double total_ns = 0;

	while (total_ns < SHORTEST_SAMPLE_NS)
	{
		double ns = 0;

		time_next_steps(run, 1, &ns, &sample);
		total_ns += ns;
	}
	sample.ns_per_op = total_ns / sample.ops;
	return sample;
}

/*
 * A long batch cannot dodge other work, but its slices can.  They differ in
 * cost, as the tables fill and empty, so each is ranked only against the same
 * slice of the other batches.  The k-th sample is the sum of the k-th quickest
 * of each, and so the median sample is the sum of their medians.
 */
static void
ranked_samples(Run *run, int nslices, Sample *samples, int count)
{
	double *slice_ns = palloc0(sizeof(double) * nslices * count);
	double ranked[MAX_RANKED_BATCHES];

	memset(samples, 0, count * sizeof(Sample));
	for (int i = 0; i < count; i++)
		time_next_steps(run, nslices, &slice_ns[i * nslices], &samples[i]);

	for (int slice = 0; slice < nslices; slice++)
	{
		for (int i = 0; i < count; i++)
			ranked[i] = slice_ns[i * nslices + slice];
		sort_samples(ranked, count);
		for (int i = 0; i < count; i++)
			samples[i].ns_per_op += Max(ranked[i], 1) / samples[i].ops;
	}
	pfree(slice_ns);
}

static int
slices_in_sample(const ScheduleOptions *options)
{
	int steps = Max(options->ops, MIN_SLICE_STEPS);

	if (options->shape != SHAPE_BATCH || options->pins <= steps ||
		clock_tick_ns() > MAX_SLICING_TICK_NS)
		return 1;
	return 2 * ((options->pins + steps - 1) / steps);
}

void
take_samples(Run *run, Sample *samples, int count)
{
	int nslices = slices_in_sample(&run->schedule->options);

	schedule_begin(run->schedule, run->options.layer->pin, run);
	warm_up(run);

	if (nslices == 1)
		for (int i = 0; i < count; i++)
			samples[i] = whole_sample(run);
	else
		for (int i = 0; i < count; i += MAX_RANKED_BATCHES)
			ranked_samples(run, nslices, &samples[i],
						   Min(count - i, MAX_RANKED_BATCHES));
}

Summary
summarize_samples(const Sample *samples, int count)
{
	double *ns = palloc(count * sizeof(double));

	for (int i = 0; i < count; i++)
		ns[i] = samples[i].ns_per_op;
	return summarize(ns, count);
}

double
hit_ratio(const Sample *samples, int count)
{
	double ops = 0, reads = 0;

	for (int i = 0; i < count; i++)
	{
		ops += samples[i].ops;
		reads += samples[i].reads;
	}
	return 1 - reads / ops;
}

void
row_sample(Row *row, const Sample *samples, int index)
{
	row_int(row, index + 1);
	row_int(row, samples[index].ops);
	row_float(row, samples[index].ns_per_op, NS_DECIMALS);
}
