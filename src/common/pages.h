/*
 * pages.h
 *		The pages that a benchmark pins: scratch ones, or a relation's.
 *
 * Use these inside run_guarded(), which closes and drops what they open.
 */
#ifndef PIN_BENCH_PAGES_H
#define PIN_BENCH_PAGES_H

#include "common/compat.h"

typedef struct CachedPage
{
	BlockNumber block;
	Buffer buffer; /* where it was when last seen; not pinned */
} CachedPage;

typedef struct PageSource
{
	Relation rel;
	bool scratch;
	bool local;	  /* in temporary buffers */
	int capacity; /* the most pages that a run may use */

	/*
	 * Set this to leave shared scratch pages in the pool.  The next run that
	 * sets it, if it has the same seed, need not make them again.
	 */
	bool keep;
} PageSource;

/* InvalidOid asks for scratch pages, which must never be dirtied. */
extern PageSource *pages_open(Oid relid, bool local);

/* For a worker, which has no guard: its leader's drops the shared pages. */
extern Relation open_scratch(bool local);

/* Raises an error if the source cannot supply so many pages. */
extern void pages_require(const PageSource *source, int64 count);

/*
 * Bring "count" pages into buffers whose numbers are a multiple of "stride"
 * apart.  That uses count * stride of the capacity.
 */
extern CachedPage *pages_load(const PageSource *source, int count, int stride,
							  uint32 seed);

/* Bring back any of them that was evicted. */
extern void pages_reload(const PageSource *source, CachedPage *pages,
						 int count);

/* Look a page up as ReadBuffer() does, and return the lock that is held. */
static inline LWLock *
lock_mapping(Relation rel, BlockNumber block, bool *found)
{
	BufferTag tag;
	uint32 hash;
	LWLock *partition;

	InitBufferTag(&tag, &rel->rd_locator, MAIN_FORKNUM, block);
	hash = BufTableHashCode(&tag);
	partition = BufMappingPartitionLock(hash);

	LWLockAcquire(partition, LW_SHARED);
	*found = BufTableLookup(&tag, hash) >= 0;
	return partition;
}

static inline bool
is_page_mapped(Relation rel, BlockNumber block)
{
	bool found;

	LWLockRelease(lock_mapping(rel, block, &found));
	return found;
}

extern bool is_scratch_page_lost(const ErrorData *error);
extern void report_pages_evicted(void);

#endif /* PIN_BENCH_PAGES_H */
