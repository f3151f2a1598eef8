/*
 * timing.c
 *		The clock, and the summary of a list of samples.
 */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"

#include "common/timing.h"

#define TICKS_TO_WATCH 8

/* The range of five samples holds the true median only 94% of the time. */
#define FEWEST_FOR_INTERVAL 6

/* Watched, since clock_getres() can promise more than the hardware gives. */
int64
clock_tick_ns(void)
{
	static int64 tick;
	int64 smallest = PG_INT64_MAX;
	bool stood_still = false;

	if (tick != 0)
		return tick;

	for (int i = 0; i < TICKS_TO_WATCH; i++)
	{
		int64 before = now_ns();
		int64 after;

		while ((after = now_ns()) == before)
			stood_still = true;
		smallest = Min(smallest, after - before);
	}
	tick = stood_still ? smallest : 1;
	return tick;
}

static int
compare_samples(const void *a, const void *b)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

void
sort_samples(double *samples, int count)
{
	qsort(samples, count, sizeof(double), compare_samples);
}

/*
 * The interval runs between two order statistics, so it assumes no
 * distribution.  It knows nothing of what varies between backends.
 */
Summary
summarize(double *samples, int count)
{
	int outside = Max(0, (int) ((count - 1.96 * sqrt(count)) / 2) - 1);
	Summary summary = {0};

	sort_samples(samples, count);
	summary.median = (samples[(count - 1) / 2] + samples[count / 2]) / 2;

	/* Samples tie because the clock ticks, not because the figure is exact. */
	for (; count >= FEWEST_FOR_INTERVAL && outside >= 0; outside--)
	{
		summary.low = rounded(samples[outside], NS_DECIMALS);
		summary.high = rounded(samples[count - 1 - outside], NS_DECIMALS);
		summary.has_interval = summary.low < summary.high;
		if (summary.has_interval)
			break;
	}
	return summary;
}

void
row_summary(Row *row, Summary summary)
{
	row_float(row, summary.median, NS_DECIMALS);
	row_float(row, summary.low, NS_DECIMALS);
	row_null_if(row, !summary.has_interval);
	row_float(row, summary.high, NS_DECIMALS);
	row_null_if(row, !summary.has_interval);
}
