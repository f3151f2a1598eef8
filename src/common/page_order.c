/*
 * page_order.c
 *		Drawing pages of a working set, in scan order or at random.
 */
#include "postgres.h"

#include <math.h>

#include "common/page_order.h"
#include "common/random.h"

#define GOLDEN_SECTION 0.6180339887

const char *const page_order_names[] = {"sequential", "random", "zipf", NULL};

static int
common_divisor(int a, int b)
{
	return b == 0 ? a : common_divisor(b, a % b);
}

PageDraws
page_draws(PageOrder order, int pages, uint32 seed, int stream)
{
	PageDraws draws = {
		.order = order,
		.pages = pages,
		.random_state =
			hash_combine(hash_bytes_uint32(seed), hash_bytes_uint32(stream)),
		.hottest = hash_bytes_uint32(~seed) % pages,
		.hot_spacing = (int) (pages * GOLDEN_SECTION),
		.log_range = log1p(pages),
	};

	/* Steps of this length reach every page, and keep the first far apart. */
	while (common_divisor(draws.hot_spacing, pages) != 1)
		draws.hot_spacing++;

	draws.next = random_below(&draws.random_state, pages);
	return draws;
}

/*
 * A log-uniform number has the whole part k in proportion to log(1 + 1/k).
 * Turning some down makes that exactly 1/k, with no table to fill the cache.
 */
static int
zipf_rank(PageDraws *draws)
{
	for (;;)
	{
		int k = exp(random_fraction(&draws->random_state) * draws->log_range);

		if (k <= draws->pages &&
			random_fraction(&draws->random_state) * k * log1p(1.0 / k) < M_LN2)
			return k - 1;
	}
}

int
draw_page(PageDraws *draws)
{
	if (draws->order == ORDER_RANDOM)
		return random_below(&draws->random_state, draws->pages);

	if (draws->order == ORDER_ZIPF)
		return (draws->hottest +
				(int64) zipf_rank(draws) * draws->hot_spacing) %
			   draws->pages;

	draws->next = (draws->next + 1) % draws->pages;
	return draws->next;
}
