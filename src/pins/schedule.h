/*
 * schedule.h
 *		Which page to pin and which pin to release at each step.
 *
 * Pages are numbered from 0, and each held pin sits in a numbered slot.  Steps
 * are made one sample at a time, before the clock starts, and never repeat, so
 * a branch predictor cannot learn random ones.  Each has its page's address in
 * it, so the timed loop reads no memory that grows with the working set.  The
 * same arguments give the same steps on every server.
 */
#ifndef PIN_BENCH_SCHEDULE_H
#define PIN_BENCH_SCHEDULE_H

#include "miscadmin.h"

#include "common/page_order.h"
#include "common/working_set.h"

#define MAX_PINS 1000000
#define MAX_OPS 1000000

/*
 * Pages in the default working set beyond those held.  With none, each step
 * would pin the page it has just released, which flatters some designs.
 */
#define SPARE_PAGES 4096

typedef enum Pattern
{
	PATTERN_FIFO,
	PATTERN_LIFO,
	PATTERN_RANDOM,
} Pattern;

typedef enum Shape
{
	SHAPE_WINDOW, /* hold N pins; release one, pin another */
	SHAPE_BATCH,  /* pin N, then release N */
} Shape;

extern const char *const pattern_names[];
extern const char *const shape_names[];

typedef struct ScheduleOptions
{
	int pins;
	int pages;
	Pattern pattern;
	Shape shape;
	PageOrder page_order;
	int ops; /* in a sample, which is rounded up to whole batches */
	uint32 seed;
} ScheduleOptions;

typedef struct Step
{
	int32 slot; /* the pin to release */
	int32 page; /* the page to pin */
	PageAddress address;
} Step;

typedef struct StepRange
{
	int from;
	int to;
} StepRange;

typedef struct Schedule
{
	ScheduleOptions options;

	int nsteps; /* ops in a sample */
	Step *steps;
	Buffer *held; /* by slot: what the pin returned, or InvalidBuffer */

	/* What to play of each batch: all of it, unless it is timed in slices. */
	StepRange to_pin;
	StepRange to_release;

	/* private to schedule.c */
	const WorkingSet *set;
	int32 *slot_page;
	uint64 *page_held;
	int next_page;
	int oldest_slot;
	uint32 random_state;
	PageDraws draws;
} Schedule;

extern Schedule *schedule_create(const ScheduleOptions *options,
								 const WorkingSet *set);

/* Replace the steps with the next, in the schedule's order or in scan order. */
extern void schedule_advance(Schedule *schedule, PageOrder order);

/* For a pin that is no part of a sample. */
static inline Step
step_to_pin(const WorkingSet *set, int page)
{
	return (Step) {.page = page, .address = working_set_page(set, page)};
}

typedef Buffer (*PinFunction)(void *arg, const Step *step);
typedef void (*ReleaseFunction)(void *arg, Buffer buffer);

/* Take the pins that are held between samples; release whatever is held. */
extern void schedule_begin(Schedule *schedule, PinFunction pin, void *arg);
extern void schedule_end(Schedule *schedule, ReleaseFunction release,
						 void *arg);

/*
 * The one timed loop.  Each caller passes constant functions, and so gets a
 * copy of its own with direct calls.  "held" is exact wherever an error can
 * strike.
 */
static pg_always_inline void
schedule_play(const Schedule *schedule, PinFunction pin,
			  ReleaseFunction release, void *arg)
{
	const Step *step = schedule->steps;
	const Step *end = step + schedule->nsteps;
	Buffer *held = schedule->held;
	int pins = schedule->options.pins;
	StepRange to_pin = schedule->to_pin;
	StepRange to_release = schedule->to_release;

	if (schedule->options.shape == SHAPE_WINDOW)
	{
		for (; step < end; step++)
		{
			Buffer *slot = &held[step->slot];

			CHECK_FOR_INTERRUPTS();
			release(arg, *slot);
			*slot = InvalidBuffer;
			*slot = pin(arg, step);
		}
		return;
	}

	for (; step < end; step += pins)
	{
		for (int i = to_pin.from; i < to_pin.to; i++)
		{
			CHECK_FOR_INTERRUPTS();
			held[i] = pin(arg, &step[i]);
		}
		for (int i = to_release.from; i < to_release.to; i++)
		{
			Buffer *slot = &held[step[i].slot];

			CHECK_FOR_INTERRUPTS();
			release(arg, *slot);
			*slot = InvalidBuffer;
		}
	}
}

#endif /* PIN_BENCH_SCHEDULE_H */
