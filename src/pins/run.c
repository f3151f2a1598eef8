/*
 * run.c
 *		Setting up and ending one run of the pin benchmark.
 */
#include "postgres.h"

#include "common/guard.h"
#include "common/settings.h"
#include "pins/run.h"

#define ARENA_WARM_UP_LAPS 10

static int
default_pages(const RunOptions *options, const WorkingSet *set)
{
	int pins = options->schedule.pins;
	int room = set->capacity / options->stride - options->background;

	return Max(pins, Min(pins + SPARE_PAGES, room));
}

/* Get the pages ready as the layer needs them, or refuse the run. */
static void
prepare_pages(const RunOptions *options, WorkingSet *set)
{
	LayerNeeds needs = options->layer->needs;
	int count = options->schedule.pages + options->background;

	if (needs == NEEDS_NUMBERS && set->layout.scratch &&
		set->source.pool == POOL_FRESH)
	{
		working_set_require(set, (int64) count * options->stride);
		working_set_make_up(set, count, options->stride);
	}
	else if (needs == NEEDS_PAGES && !set->layout.scratch &&
			 pin_bench_own_pool && options->stride == 1 &&
			 count > pool_share(false))
	{
		working_set_require(set, options->schedule.pins + options->background);
		working_set_overflow(set, count);
	}
	else
		working_set_load(set, count, options->stride);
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
		PageAddress address = working_set_page(run->set, page);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < run->options.layer->base_pins; i++)
			run->set->pages[page].buffer =
				ReadBuffer(address.rel, address.block);
	}
}

static void
prepare_pressure(Run *run)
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
	run->pressure = run->options.pressure;
}

Run *
run_begin(const RunOptions *asked)
{
	RunOptions options = *asked;
	WorkingSet *set;

	options.source.seed = options.schedule.seed;
	options.source.local = options.layer->needs == NEEDS_LOCAL_PAGES;
	set = working_set_open(&options.source);

	if (options.schedule.pages == 0)
		options.schedule.pages = default_pages(&options, set);
	prepare_pages(&options, set);
	return run_begin_on(&options, set);
}

Run *
run_begin_on(const RunOptions *asked, WorkingSet *set)
{
	const Layer *layer = asked->layer;
	Run *run = palloc0(sizeof(Run));
	RunOptions *options = &run->options;

	*options = *asked;
	run->set = set;

	/* These layers work on held pages alone. */
	if (layer->base_pins > 0)
	{
		options->schedule.pages = options->schedule.pins;
		take_base_pins(run, options->schedule.pins + options->background);
	}
	if (options->pressure > 0)
		prepare_pressure(run);

	run->schedule = schedule_create(&options->schedule, set);
	run->background = palloc(options->background * sizeof(Buffer));

	/* An owner's hash table never shrinks, so each run gets a new one. */
	run->base_owner = CurrentResourceOwner;
	CurrentResourceOwner = ResourceOwnerCreate(run->base_owner, "pin_bench");
	if (layer->needs == NEEDS_NUMBERS)
	{
		run->made_up_owner = ResourceOwnerCreate(NULL, "pin_bench entries");
		on_guard_exit(delete_made_up_owner, run);
	}

	for (int i = 0; i < options->background; i++)
	{
		Step step = step_to_pin(set, options->schedule.pages + i);

		CHECK_FOR_INTERRUPTS();
		run->background[i] = layer->pin(run, &step);
		run->nbackground++;
	}
	return run;
}

void
run_end(Run *run)
{
	const RunOptions *options = &run->options;
	int base_pages = options->schedule.pins + options->background;

	release_all(run);

	CurrentResourceOwner = run->base_owner;
	for (int i = 0; i < options->layer->base_pins; i++)
		for (int page = 0; page < base_pages; page++)
			ReleaseBuffer(run->set->pages[page].buffer);
	working_set_close(run->set);
}
