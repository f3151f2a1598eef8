/*
 * timing.c
 *		The summary of a list of samples.
 */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"

#include "common/timing.h"

static int
compare_samples(const void *a, const void *b)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

/*
 * The interval runs between two order statistics, so it assumes no
 * distribution.  It knows nothing of what varies between backends.
 */
Summary
summarize(double *samples, int count)
{
	int outside = Max(0, (int) ((count - 1.96 * sqrt(count)) / 2) - 1);

	qsort(samples, count, sizeof(double), compare_samples);

	return (Summary){
		.median = (samples[(count - 1) / 2] + samples[count / 2]) / 2,
		.low = samples[outside],
		.high = samples[count - 1 - outside],
	};
}
