/*
 * schedule.c
 *		Which page to pin and which pin to release at each step.
 *
 * The pattern decides only the order of release, and the page order only which
 * page is pinned: never one that is held.  So patterns differ in nothing else,
 * and the last sample does the same kind of work as the first.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "common/random.h"
#include "pins/schedule.h"

const char *const pattern_names[] = {"fifo", "lifo", "random", NULL};
const char *const shape_names[] = {"window", "batch", NULL};

#define PAGE_WORD(page) ((page) / 64)
#define PAGE_BIT(page) (UINT64CONST(1) << ((page) % 64))

/* Draws that may all find a held page, before a neighbour is taken. */
#define MAX_DRAWS 16

static bool
is_held(const Schedule *schedule, int page)
{
	return schedule->page_held[PAGE_WORD(page)] & PAGE_BIT(page);
}

static void
toggle_held(Schedule *schedule, int page)
{
	schedule->page_held[PAGE_WORD(page)] ^= PAGE_BIT(page);
}

/* The first page that is not held, going round from the given one. */
static int
unheld_from(const Schedule *schedule, int page)
{
	for (;;)
	{
		uint64 unheld = ~schedule->page_held[PAGE_WORD(page)] >> (page % 64);

		page += unheld ? pg_rightmost_one_pos64(unheld) : 64 - page % 64;
		if (page >= schedule->options.pages)
			page = 0;
		else if (unheld)
			return page;
	}
}

static int
take_page(Schedule *schedule, PageOrder order)
{
	int page;

	CHECK_FOR_INTERRUPTS();
	if (order == ORDER_SEQUENTIAL)
	{
		page = unheld_from(schedule, schedule->next_page);
		schedule->next_page = page + 1;
	}
	else
	{
		page = draw_page(&schedule->draws);
		for (int i = 1; i < MAX_DRAWS && is_held(schedule, page); i++)
			page = draw_page(&schedule->draws);
		page = unheld_from(schedule, page);
	}
	toggle_held(schedule, page);
	return page;
}

static int
slot_to_release(Schedule *schedule)
{
	int slot = schedule->oldest_slot;

	if (schedule->options.pattern == PATTERN_LIFO)
		return schedule->options.pins - 1;
	if (schedule->options.pattern == PATTERN_RANDOM)
		return random_below(&schedule->random_state, schedule->options.pins);

	schedule->oldest_slot = (slot + 1 < schedule->options.pins) ? slot + 1 : 0;
	return slot;
}

static void
advance_window(Schedule *schedule, PageOrder order)
{
	for (int i = 0; i < schedule->nsteps; i++)
	{
		int slot = slot_to_release(schedule);
		int page = schedule->slot_page[slot];

		/* With no spare page there is no choice, and so no need to search. */
		if (schedule->options.pages > schedule->options.pins)
		{
			int released = page;

			page = take_page(schedule, order);
			toggle_held(schedule, released);
			schedule->slot_page[slot] = page;
		}
		schedule->steps[i] = (Step){.slot = slot, .page = page};
	}
}

static void
advance_batch(Schedule *schedule, PageOrder order, Step *batch)
{
	int pins = schedule->options.pins;

	for (int i = 0; i < pins; i++)
	{
		batch[i].page = take_page(schedule, order);
		batch[i].slot =
			schedule->options.pattern == PATTERN_LIFO ? pins - 1 - i : i;

		if (schedule->options.pattern == PATTERN_RANDOM)
		{
			int other = random_below(&schedule->random_state, i + 1);

			batch[i].slot = batch[other].slot;
			batch[other].slot = i;
		}
	}
	for (int i = 0; i < pins; i++)
		toggle_held(schedule, batch[i].page);
}

void
schedule_advance(Schedule *schedule, PageOrder order)
{
	Step *steps = schedule->steps;

	if (schedule->options.shape == SHAPE_WINDOW)
		advance_window(schedule, order);
	else
		for (int i = 0; i < schedule->nsteps; i += schedule->options.pins)
			advance_batch(schedule, order, &steps[i]);

	for (int i = 0; i < schedule->nsteps; i++)
		steps[i].address = working_set_page(schedule->set, steps[i].page);
}

Schedule *
schedule_create(const ScheduleOptions *options, const WorkingSet *set)
{
	Schedule *schedule = palloc0(sizeof(Schedule));
	int pins = options->pins;
	int pages = options->pages;

	Assert(pins >= 1 && pages >= pins);

	schedule->options = *options;
	schedule->set = set;
	schedule->nsteps = options->shape == SHAPE_BATCH ?
						   (options->ops + pins - 1) / pins * pins :
						   options->ops;
	schedule->to_pin = schedule->to_release = (StepRange){0, pins};
	schedule->steps = palloc(schedule->nsteps * sizeof(Step));
	schedule->held = palloc0(pins * sizeof(Buffer));
	schedule->page_held = palloc0((PAGE_WORD(pages) + 1) * sizeof(uint64));
	schedule->random_state = murmurhash32(options->seed);
	schedule->draws = page_draws(options->page_order, pages, options->seed, 0);

	if (options->shape == SHAPE_WINDOW)
	{
		schedule->slot_page = palloc(pins * sizeof(int32));
		for (int page = 0; page < pins; page++)
		{
			schedule->slot_page[page] = page;
			toggle_held(schedule, page);
		}
		schedule->next_page = pins;
	}
	return schedule;
}

void
schedule_begin(Schedule *schedule, PinFunction pin, void *arg)
{
	if (schedule->options.shape == SHAPE_BATCH)
		return;

	for (int slot = 0; slot < schedule->options.pins; slot++)
	{
		Step step = step_to_pin(schedule->set, schedule->slot_page[slot]);

		CHECK_FOR_INTERRUPTS();
		schedule->held[slot] = pin(arg, &step);
	}
}

/* Takes no interrupt, so that error clean-up can call it. */
void
schedule_end(Schedule *schedule, ReleaseFunction release, void *arg)
{
	for (int slot = 0; slot < schedule->options.pins; slot++)
	{
		if (schedule->held[slot] != InvalidBuffer)
			release(arg, schedule->held[slot]);
		schedule->held[slot] = InvalidBuffer;
	}
}
