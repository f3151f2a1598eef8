/*
 * schedule.c
 *		Which page to pin and which pin to release at each step.
 *
 * The pattern decides only the order of release.  Pages are always pinned as
 * a scan would pin them, round and round the working set, passing over any
 * that is held.  So patterns differ in nothing else, and the last sample does
 * the same kind of work as the first.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_bitutils.h"

#include "pins/schedule.h"

const char *const pattern_names[] = {"fifo", "lifo", "random", NULL};
const char *const shape_names[] = {"window", "batch", NULL};

#define PAGE_WORD(page) ((page) / 64)
#define PAGE_BIT(page) (UINT64CONST(1) << ((page) % 64))

/* Not pg_prng, which 14 lacks: compared servers must get the same steps. */
static int
random_below(Schedule *schedule, int limit)
{
	schedule->random_state += 0x9E3779B9;
	return ((uint64) murmurhash32(schedule->random_state) * limit) >> 32;
}

/* The next page that is not held, going round from the last one taken. */
static int
take_page(Schedule *schedule)
{
	int page = schedule->next_page;

	for (;;)
	{
		uint64 unheld = ~schedule->page_held[PAGE_WORD(page)] >> (page % 64);

		page += unheld ? pg_rightmost_one_pos64(unheld) : 64 - page % 64;
		if (page >= schedule->pages)
			page = 0;
		else if (unheld)
			break;
	}
	schedule->next_page = page + 1;
	return page;
}

static int
slot_to_release(Schedule *schedule)
{
	int slot = schedule->oldest_slot;

	if (schedule->pattern == PATTERN_LIFO)
		return schedule->pins - 1;
	if (schedule->pattern == PATTERN_RANDOM)
		return random_below(schedule, schedule->pins);

	schedule->oldest_slot = (slot + 1 < schedule->pins) ? slot + 1 : 0;
	return slot;
}

static void
advance_window(Schedule *schedule)
{
	for (int i = 0; i < schedule->nsteps; i++)
	{
		int slot = slot_to_release(schedule);
		int page = schedule->slot_page[slot];

		/* With no spare page there is no choice, and so no need to search. */
		if (schedule->pages > schedule->pins)
		{
			int released = page;

			CHECK_FOR_INTERRUPTS();
			page = take_page(schedule);
			schedule->page_held[PAGE_WORD(released)] &= ~PAGE_BIT(released);
			schedule->page_held[PAGE_WORD(page)] |= PAGE_BIT(page);
			schedule->slot_page[slot] = page;
		}
		schedule->steps[i] = (Step){.slot = slot, .page = page};
	}
}

static void
advance_batch(Schedule *schedule, Step *batch)
{
	int pins = schedule->pins;

	for (int i = 0; i < pins; i++)
	{
		batch[i].page = take_page(schedule);
		batch[i].slot = schedule->pattern == PATTERN_LIFO ? pins - 1 - i : i;

		if (schedule->pattern == PATTERN_RANDOM)
		{
			int other = random_below(schedule, i + 1);

			batch[i].slot = batch[other].slot;
			batch[other].slot = i;
		}
	}
}

void
schedule_advance(Schedule *schedule)
{
	if (schedule->shape == SHAPE_WINDOW)
		advance_window(schedule);
	else
		for (int i = 0; i < schedule->nsteps; i += schedule->pins)
			advance_batch(schedule, &schedule->steps[i]);
}

Schedule *
schedule_create(int pins, int pages, Pattern pattern, Shape shape, int ops,
				uint32 seed)
{
	Schedule *schedule = palloc0(sizeof(Schedule));

	Assert(pins >= 1 && pages >= pins);

	schedule->pins = pins;
	schedule->pages = pages;
	schedule->pattern = pattern;
	schedule->shape = shape;
	schedule->nsteps =
		shape == SHAPE_BATCH ? (ops + pins - 1) / pins * pins : ops;
	schedule->steps = palloc(schedule->nsteps * sizeof(Step));
	schedule->held = palloc0(pins * sizeof(Buffer));
	schedule->page_held = palloc0((PAGE_WORD(pages) + 1) * sizeof(uint64));
	schedule->random_state = murmurhash32(seed);

	if (shape == SHAPE_WINDOW)
	{
		schedule->slot_page = palloc(pins * sizeof(int32));
		for (int page = 0; page < pins; page++)
		{
			schedule->slot_page[page] = page;
			schedule->page_held[PAGE_WORD(page)] |= PAGE_BIT(page);
		}
		schedule->next_page = pins;
	}
	return schedule;
}

void
schedule_begin(Schedule *schedule, PinFunction pin, void *arg)
{
	if (schedule->shape == SHAPE_BATCH)
		return;

	for (int slot = 0; slot < schedule->pins; slot++)
	{
		CHECK_FOR_INTERRUPTS();
		schedule->held[slot] = pin(arg, schedule->slot_page[slot]);
	}
}

/* Takes no interrupt, so that error clean-up can call it. */
void
schedule_end(Schedule *schedule, ReleaseFunction release, void *arg)
{
	for (int slot = 0; slot < schedule->pins; slot++)
	{
		if (schedule->held[slot] != InvalidBuffer)
			release(arg, schedule->held[slot]);
		schedule->held[slot] = InvalidBuffer;
	}
}
