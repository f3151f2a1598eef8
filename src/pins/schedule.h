/*
 * schedule.h
 *		Which page to pin and which pin to release at each step.
 *
 * A schedule knows nothing of buffers: pages are numbered from 0, and each
 * held pin sits in a numbered slot.  It is made one sample at a time, before
 * the clock starts, and never repeats, so a branch predictor cannot learn a
 * random one.  The same arguments give the same steps on every server.
 */
#ifndef PIN_BENCH_SCHEDULE_H
#define PIN_BENCH_SCHEDULE_H

#include "miscadmin.h"
#include "storage/buf.h"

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

typedef struct Step
{
	int32 slot; /* the pin to release */
	int32 page; /* the page to pin */
} Step;

typedef struct Schedule
{
	int pins;
	int pages;
	Pattern pattern;
	Shape shape;

	int nsteps; /* ops in a sample */
	Step *steps;
	Buffer *held; /* by slot: what the pin returned, or InvalidBuffer */

	/* private to schedule.c */
	int32 *slot_page;
	uint64 *page_held;
	int next_page;
	int oldest_slot;
	uint32 random_state;
} Schedule;

/* A sample has "ops" steps, rounded up to whole batches. */
extern Schedule *schedule_create(int pins, int pages, Pattern pattern,
								 Shape shape, int ops, uint32 seed);

/* Replace the steps with those of the next sample. */
extern void schedule_advance(Schedule *schedule);

typedef Buffer (*PinFunction)(void *arg, int page);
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
static pg_attribute_always_inline void
schedule_play(const Schedule *schedule, PinFunction pin,
			  ReleaseFunction release, void *arg)
{
	const Step *step = schedule->steps;
	const Step *end = step + schedule->nsteps;
	Buffer *held = schedule->held;
	int pins = schedule->pins;

	if (schedule->shape == SHAPE_WINDOW)
	{
		for (; step < end; step++)
		{
			Buffer *slot = &held[step->slot];

			CHECK_FOR_INTERRUPTS();
			release(arg, *slot);
			*slot = InvalidBuffer;
			*slot = pin(arg, step->page);
		}
		return;
	}

	for (; step < end; step += pins)
	{
		for (int i = 0; i < pins; i++)
		{
			CHECK_FOR_INTERRUPTS();
			held[i] = pin(arg, step[i].page);
		}
		for (int i = 0; i < pins; i++)
		{
			Buffer *slot = &held[step[i].slot];

			CHECK_FOR_INTERRUPTS();
			release(arg, *slot);
			*slot = InvalidBuffer;
		}
	}
}

#endif /* PIN_BENCH_SCHEDULE_H */
