/*
 * trace.h
 *		Recording what a run does, in place of timing it.
 */
#ifndef PIN_BENCH_TRACE_H
#define PIN_BENCH_TRACE_H

#include "pins/run.h"

typedef struct TraceEvent
{
	bool pin; /* else a release */
	int page;
	Buffer buffer;
	int held; /* the run's buffers that are pinned afterwards */
} TraceEvent;

typedef struct Trace
{
	int count;
	TraceEvent *events;
} Trace;

/* The pins that fill the window, if any, and then one sample. */
extern Trace run_trace(const RunOptions *options);

#endif /* PIN_BENCH_TRACE_H */
