/*
 * samples.h
 *		Warming a run up, and timing it.
 */
#ifndef PIN_BENCH_SAMPLES_H
#define PIN_BENCH_SAMPLES_H

#include "common/timing.h"
#include "pins/run.h"

typedef struct Sample
{
	double ns_per_op;
	int ops;
	int reads; /* ops that missed */
} Sample;

extern void take_samples(Run *run, Sample *samples, int count);

extern Summary summarize_samples(const Sample *samples, int count);
extern double hit_ratio(const Sample *samples, int count);

/* Add the columns sample, ops and ns_per_op. */
extern void row_sample(Row *row, const Sample *samples, int index);

#endif /* PIN_BENCH_SAMPLES_H */
