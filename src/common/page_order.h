/*
 * page_order.h
 *		Drawing pages of a working set, in scan order or at random.
 */
#ifndef PIN_BENCH_PAGE_ORDER_H
#define PIN_BENCH_PAGE_ORDER_H

typedef enum PageOrder
{
	ORDER_SEQUENTIAL,
	ORDER_RANDOM,
	ORDER_ZIPF, /* the k-th hottest page is drawn in proportion to 1/k */
} PageOrder;

extern const char *const page_order_names[];

typedef struct PageDraws
{
	PageOrder order;
	int pages;
	int next; /* in scan order */
	uint32 random_state;

	/* where the hot pages are */
	int hottest;
	int hot_spacing;
	double log_range;
} PageDraws;

/* All streams of one seed have the same hot pages, and draws of their own. */
extern PageDraws page_draws(PageOrder order, int pages, uint32 seed,
							int stream);

/* From 0 to pages - 1. */
extern int draw_page(PageDraws *draws);

#endif /* PIN_BENCH_PAGE_ORDER_H */
