/*
 * trace.c
 *		Recording what a run does, in place of timing it.
 *
 * The steps go through the same loop and the same layer as timed ones.  What
 * is held is read from the server's buffer headers, not from our bookkeeping.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "common/buffers.h"
#include "common/guard.h"
#include "pins/trace.h"

typedef struct PageOfBuffer
{
	Buffer buffer;
	int page;
} PageOfBuffer;

typedef struct Tracer
{
	const RunOptions *options;
	Trace trace;
	Run *run;
	int held;
	HTAB *page_of; /* of PageOfBuffer */
} Tracer;

static int
is_pinned(const Run *run, Buffer buffer)
{
	if (buffer == InvalidBuffer ||
		(run->set->layout.scratch &&
		 run->options.layer->needs == NEEDS_NUMBERS))
		return 0;
	if (BufferIsLocal(buffer))
		return LocalRefCount[-buffer - 1] > 0;
	return shared_refcount(buffer) > 0;
}

static void
record(Tracer *tracer, bool pin, const PageOfBuffer *entry, int was_pinned)
{
	tracer->held += is_pinned(tracer->run, entry->buffer) - was_pinned;
	tracer->trace.events[tracer->trace.count++] =
		(TraceEvent){pin, entry->page, entry->buffer, tracer->held};
}

static Buffer
traced_pin(void *arg, const Step *step)
{
	Tracer *tracer = arg;
	Run *run = tracer->run;
	int was_pinned = is_pinned(run, step->address.buffer);
	Buffer buffer = run->options.layer->pin(run, step);
	PageOfBuffer *entry =
		hash_search(tracer->page_of, &buffer, HASH_ENTER, NULL);

	if (buffer != step->address.buffer && !run->set->exceeds_pool)
		report_pages_evicted();
	entry->page = step->page;
	record(tracer, true, entry, was_pinned);
	return buffer;
}

static void
traced_release(void *arg, Buffer buffer)
{
	Tracer *tracer = arg;
	int was_pinned = is_pinned(tracer->run, buffer);

	tracer->run->options.layer->release(tracer->run, buffer);
	record(tracer, false,
		   hash_search(tracer->page_of, &buffer, HASH_FIND, NULL), was_pinned);
}

static void
trace_one_sample(void *arg)
{
	Tracer *tracer = arg;
	Run *run = run_begin(tracer->options);
	int npages = run->options.schedule.pages + run->options.background;
	HASHCTL table = {
		.keysize = sizeof(Buffer),
		.entrysize = sizeof(PageOfBuffer),
		.hcxt = CurrentMemoryContext,
	};

	tracer->run = run;
	tracer->trace.count = 0;
	tracer->held = 0;
	tracer->page_of =
		hash_create("pin_bench trace", run->options.schedule.pins, &table,
					HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	for (int i = 0; run->set->exceeds_pool && i < run->nbackground; i++)
		tracer->held += is_pinned(run, run->background[i]);
	for (int page = 0; page < npages; page++)
		tracer->held += is_pinned(run, run->set->pages[page].buffer);

	schedule_begin(run->schedule, traced_pin, tracer);
	schedule_advance(run->schedule, run->options.schedule.page_order);
	schedule_play(run->schedule, traced_pin, traced_release, tracer);
	run_end(run);
}

Trace
run_trace(const RunOptions *options)
{
	Tracer tracer = {.options = options};

	/* Room for a window's first pins, or for rounding up to a batch. */
	tracer.trace.events =
		palloc(2 * (options->schedule.pins + options->schedule.ops) *
			   sizeof(TraceEvent));

	run_guarded(trace_one_sample, &tracer);
	return tracer.trace;
}
