/*
 * working_set.h
 *		The pages that a benchmark pins: scratch ones, or a relation's.
 *
 * Use these inside run_guarded(), which cleans up after an error.
 */
#ifndef PIN_BENCH_WORKING_SET_H
#define PIN_BENCH_WORKING_SET_H

#include "common/pool.h"
#include "common/relation.h"

#define MAX_PAGES (64 * 1024 * 1024)

typedef struct PageSource
{
	Oid relid; /* InvalidOid asks for scratch pages: never dirty those */
	LentRelation lent;
	bool local; /* in temporary buffers */
	PoolKind pool;
	uint32 seed;

	/*
	 * Leave shared scratch pages in the pool.  The next run, if it has the
	 * same seed, need not make them again.
	 */
	bool keep;
} PageSource;

typedef struct WorkingSet
{
	PageSource source;
	PageLayout layout;
	int64 size;	  /* of the relation */
	int capacity; /* the most pages that a run may have in buffers */

	int count;
	CachedPage *pages;
	bool exceeds_pool; /* then no page's buffer is known */

	bool drop_on_exit; /* private */
} WorkingSet;

/* It has no pages until one of the three functions below is called. */
extern WorkingSet *working_set_open(const PageSource *source);

/*
 * Bring "count" pages into buffers whose numbers are a multiple of "stride"
 * apart.  That uses count * stride of the capacity.
 */
extern void working_set_load(WorkingSet *set, int count, int stride);

/* Take more of a relation's pages than fit, and fill the pool with some. */
extern void working_set_overflow(WorkingSet *set, int count);

/* Buffer numbers, "stride" apart, with no pages behind them. */
extern void working_set_make_up(WorkingSet *set, int count, int stride);

/* Raises an error if so many pages cannot be in buffers at once. */
extern void working_set_require(const WorkingSet *set, int64 count);

/* Bring back any page that was evicted. */
extern void working_set_reload(WorkingSet *set);

/* Drop scratch pages, unless they are to be kept.  None may be pinned. */
extern void working_set_close(WorkingSet *set);

static inline PageAddress
working_set_page(const WorkingSet *set, int page)
{
	PageAddress address =
		layout_address(&set->layout, set->pages[page].number);

	address.buffer = set->pages[page].buffer;
	return address;
}

#endif /* PIN_BENCH_WORKING_SET_H */
