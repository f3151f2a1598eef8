/*
 * layout.h
 *		Which block of which relation each of a run's pages is.
 *
 * Pages are numbered from 0, and dealt out to the relations in extents.
 *
 * Scratch pages belong to relations that have no catalog entry and no file.
 * They are never dirtied, so they need no write access and work on a standby.
 * One that is evicted cannot be read back, and the run starts again.
 */
#ifndef PIN_BENCH_LAYOUT_H
#define PIN_BENCH_LAYOUT_H

#include "common/compat.h"

#define EXTENT_PAGES 128
#define AGED_RELATION_BITS 5

typedef enum PoolKind
{
	POOL_FRESH, /* only the run's pages, loaded in order */
	POOL_AGED,	/* full, and filled in no order */
} PoolKind;

extern const char *const pool_names[];

typedef struct PageLayout
{
	bool scratch;
	BlockNumber first_block;
	int relation_bits; /* there are 2 to this power */
	Relation rels[1 << AGED_RELATION_BITS];
} PageLayout;

typedef struct PageAddress
{
	Relation rel;
	BlockNumber block;
	Buffer buffer; /* where it was when last seen, if that is known */
} PageAddress;

static inline PageAddress
layout_address(const PageLayout *layout, uint32 number)
{
	uint32 extent = number / EXTENT_PAGES;

	return (PageAddress) {
		.rel = layout->rels[extent & ((1 << layout->relation_bits) - 1)],
		.block = layout->first_block +
				 (extent >> layout->relation_bits) * EXTENT_PAGES +
				 number % EXTENT_PAGES,
	};
}

/* The reverse: the number of the page with this tag, or else -1. */
extern int64 layout_number(const PageLayout *layout, const BufferTag *tag);

/* A relation that can be read with no catalog, and is counted in no view. */
extern Relation open_without_catalog(RelFileLocator locator);

/* The one scratch relation of a fresh pool, or of temporary buffers. */
extern Relation open_scratch(bool local);

/* A seed gives the same tags on every server. */
extern PageLayout scratch_layout(PoolKind pool, uint32 seed, bool local);

/* Bring a page into a buffer by the server's ordinary path; not pinned. */
extern Buffer touch_page(const PageLayout *layout, uint32 number);

extern bool is_scratch_tag(const BufferTag *tag);
extern bool is_aged_tag(const BufferTag *tag);

/* Is this the server failing to find a scratch relation's file? */
extern bool is_scratch_page_lost(const ErrorData *error);
extern void report_pages_evicted(void);

#endif /* PIN_BENCH_LAYOUT_H */
