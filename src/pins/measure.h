/*
 * measure.h
 *		Taking a run's samples, in a fresh backend where that can be.
 */
#ifndef PIN_BENCH_MEASURE_H
#define PIN_BENCH_MEASURE_H

#include "fmgr.h"

#include "pins/samples.h"

typedef struct Measurement
{
	RunOptions options; /* afterwards, with the pages really used */
	bool wants_empty;
	int count;

	/* set by measure_pins() */
	Sample *samples;
	double empty_ns; /* the loop's own part, reported and not subtracted */
	bool in_fresh_backend;
} Measurement;

extern void measure_pins(Measurement *measurement);

extern PGDLLEXPORT void pin_bench_fresh_main(Datum argument);

#endif /* PIN_BENCH_MEASURE_H */
