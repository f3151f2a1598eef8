/*
 * timing.h
 *		The clock, and the summary of a list of samples.
 */
#ifndef PIN_BENCH_TIMING_H
#define PIN_BENCH_TIMING_H

#include <time.h>

#define CLOCK_NAME "CLOCK_MONOTONIC"

#define MAX_SAMPLES 100000

/* Not instr_time: servers that are compared must be timed by one clock. */
static inline int64
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64CONST(1000000000) + now.tv_nsec;
}

typedef struct Summary
{
	double median;
	double low; /* 95% interval of the median */
	double high;
} Summary;

/* Sorts "samples" in place. */
extern Summary summarize(double *samples, int count);

#endif /* PIN_BENCH_TIMING_H */
