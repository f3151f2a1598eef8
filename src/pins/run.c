/*
 * run.c
 *		Setting up, sampling and ending one run of the pin benchmark.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/instrument.h"

#include "common/compat.h"
#include "common/guard.h"
#include "pins/run.h"
#include "common/timing.h"

/* Samples in a row that may be lost to eviction before we give up. */
#define MAX_RETAKES 20

#define ARENA_WARM_UP_LAPS 10

/* Decide the size of the working set, or refuse the run. */
static int
working_set_size(const RunOptions *options, const PageSource *source)
{
	int pages = options->pages;

	if (pages == 0)
	{
		int room = source->capacity / options->stride - options->background;

		pages = Max(options->pins, Min(options->pins + SPARE_PAGES, room));
	}
	pages_require(source,
				  (int64) (pages + options->background) * options->stride);
	return pages;
}

static CachedPage *
made_up_pages(int count, int stride, uint32 seed)
{
	CachedPage *pages = palloc0(count * sizeof(CachedPage));
	Buffer first = 1 + hash_bytes_uint32(seed) % SPARE_PAGES;

	for (int i = 0; i < count; i++)
		pages[i].buffer = first + i * stride;
	return pages;
}

static void
release_all(Run *run)
{
	ReleaseFunction release = run->options.layer->release;

	schedule_end(run->schedule, release, run);
	while (run->nbackground > 0)
		release(run, run->background[--run->nbackground]);
}

/* No abort will empty this owner for us, and none may: it holds no pins. */
static void
delete_made_up_owner(void *arg)
{
	Run *run = arg;

	release_all(run);
	ResourceOwnerDelete(run->made_up_owner);
}

/*
 * These go in an owner other than the measured one, where many entries of
 * one value would collide.
 */
static void
take_base_pins(Run *run, int count)
{
	for (int page = 0; page < count; page++)
	{
		CachedPage *cached = &run->pages[page];

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < run->options.layer->base_pins; i++)
			cached->buffer = ReadBuffer(run->rel, cached->block);
	}
}

Run *
run_begin(const RunOptions *asked)
{
	const Layer *layer = asked->layer;
	Run *run = palloc0(sizeof(Run));
	RunOptions *options = &run->options;
	int count;

	*options = *asked;
	run->source =
		pages_open(options->relid, layer->footing == FOOTING_TEMPORARY);
	run->source->keep =
		options->keep && run->source->scratch && !run->source->local;
	run->rel = run->source->rel;

	options->pages = working_set_size(options, run->source);
	count = options->pages + options->background;

	if (layer->footing == FOOTING_NUMBERS && run->source->scratch)
		run->pages = made_up_pages(count, options->stride, options->seed);
	else
		run->pages =
			pages_load(run->source, count, options->stride, options->seed);

	/* These layers work on held pages alone. */
	if (layer->base_pins > 0)
	{
		options->pages = options->pins;
		take_base_pins(run, options->pins + options->background);
	}

	if (options->pressure > 0)
	{
		/* Written, or every page of it would be the kernel's one zero page. */
		run->arena = memset(palloc(ARENA_SIZE), 1, ARENA_SIZE);

		/* New memory reads slowly for the first few laps. */
		run->pressure = ARENA_SIZE;
		for (int lap = 0; lap < ARENA_WARM_UP_LAPS; lap++)
		{
			CHECK_FOR_INTERRUPTS();
			apply_pressure(run);
		}
		run->pressure = options->pressure;
	}

	run->schedule =
		schedule_create(options->pins, options->pages, options->pattern,
						options->shape, options->ops, options->seed);
	run->background = palloc(options->background * sizeof(Buffer));

	/* An owner's hash table never shrinks, so each run gets a new one. */
	run->base_owner = CurrentResourceOwner;
	CurrentResourceOwner = ResourceOwnerCreate(run->base_owner, "pin_bench");
	if (layer->footing == FOOTING_NUMBERS)
	{
		run->made_up_owner = ResourceOwnerCreate(NULL, "pin_bench entries");
		on_guard_exit(delete_made_up_owner, run);
	}

	for (int i = 0; i < options->background; i++)
	{
		CHECK_FOR_INTERRUPTS();
		run->background[i] = layer->pin(run, options->pages + i);
		run->nbackground++;
	}
	return run;
}

static int64
blocks_read(void)
{
	return pgBufferUsage.shared_blks_read + pgBufferUsage.local_blks_read;
}

/* The driver's profiler counts what runs inside the function of this name. */
static pg_noinline double
timed_sample(Run *run)
{
	int64 start = now_ns();

	run->options.layer->play(run);
	return (double) (now_ns() - start) / run->schedule->nsteps;
}

/* A sample in which a page had to be fetched is not the cost of a pin. */
static double
clean_sample(Run *run)
{
	for (int retakes = 0; retakes < MAX_RETAKES; retakes++)
	{
		int64 reads = blocks_read();
		double ns;

		run->missed = false;
		schedule_advance(run->schedule);
		ns = timed_sample(run);

		if (!run->missed && blocks_read() == reads)
			return ns;
		pages_reload(run->source, run->pages, run->options.pages);
	}
	report_pages_evicted();
	pg_unreachable();
}

void
run_sample(Run *run, double *samples, int count)
{
	const Layer *layer = run->options.layer;
	Schedule *schedule = run->schedule;

	schedule_begin(schedule, layer->pin, run);

	/* Warm up with one lap of the working set. */
	for (int done = 0; done < schedule->pages; done += schedule->nsteps)
	{
		schedule_advance(schedule);
		layer->play(run);
	}

	for (int i = 0; i < count; i++)
		samples[i] = clean_sample(run);
}

void
run_end(Run *run)
{
	const RunOptions *options = &run->options;

	release_all(run);

	CurrentResourceOwner = run->base_owner;
	for (int i = 0; i < options->layer->base_pins; i++)
		for (int page = 0; page < options->pins + options->background; page++)
			ReleaseBuffer(run->pages[page].buffer);
}
