/*
 * timing.h
 *		The clock, and the summary of a list of samples.
 */
#ifndef PIN_BENCH_TIMING_H
#define PIN_BENCH_TIMING_H

#include <time.h>

#include "common/call.h"

/* On macOS, CLOCK_MONOTONIC ticks in microseconds. */
#ifdef __APPLE__
#define CLOCK_ID CLOCK_MONOTONIC_RAW
#define CLOCK_NAME "CLOCK_MONOTONIC_RAW"
#else
#define CLOCK_ID CLOCK_MONOTONIC
#define CLOCK_NAME "CLOCK_MONOTONIC"
#endif

#define NS_IN_MS INT64CONST(1000000)
#define NS_DECIMALS 3

#define MAX_SAMPLES 100000

/* Not instr_time: servers that are compared must be timed by one clock. */
static inline int64
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_ID, &now);
	return now.tv_sec * INT64CONST(1000000000) + now.tv_nsec;
}

/* The clock's step; 1 if it moves on whenever it is read. */
extern int64 clock_tick_ns(void);

/* The least time that the clock measures well. */
#define SHORTEST_SAMPLE_NS (64 * clock_tick_ns())

typedef struct Summary
{
	double median;
	bool has_interval;
	double low; /* 95% interval of the median */
	double high;
} Summary;

extern void sort_samples(double *samples, int count);

/* Sorts "samples" in place. */
extern Summary summarize(double *samples, int count);

/* Add the columns ns_per_op, ns_low and ns_high. */
extern void row_summary(Row *row, Summary summary);

#endif /* PIN_BENCH_TIMING_H */
