/*
 * pool.h
 *		Putting the whole of shared buffers in the state that a run asks for.
 *
 * Call these inside run_guarded().
 */
#ifndef PIN_BENCH_POOL_H
#define PIN_BENCH_POOL_H

#include "common/layout.h"

/* Loading one page can evict another, so it may take several passes. */
#define MAX_LOAD_PASSES 10

/* The most buffers of a pool of our own that are left to the catalogs. */
#define MAX_RESERVE 2048

typedef struct CachedPage
{
	uint32 number; /* in its layout */
	Buffer buffer; /* where it was when last seen; not pinned */
} CachedPage;

/* The most buffers that a run may use. */
extern int pool_share(bool local);

/* Drop all scratch pages but a layout's first "count", which may be 0. */
extern void pool_drop_scratch(const PageLayout *layout, int count);

/*
 * The rest are only for a pool of our own.  This one evicts all but a
 * layout's first "count" pages, and returns how many of those are there.
 */
extern int pool_make_room(const PageLayout *layout, int count);

/*
 * Load a scratch layout's first "count" pages, and note their buffers in
 * "pages".  An aged pool gets further pages, until it is full.  Those that an
 * earlier run kept stay where they are.
 */
extern void pool_fill(const PageLayout *layout, PoolKind kind, uint32 seed,
					  CachedPage *pages, int count);

#endif /* PIN_BENCH_POOL_H */
