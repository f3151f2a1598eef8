/*
 * buffers.h
 *		Looking into shared buffers, and filling or emptying a chosen one.
 */
#ifndef PIN_BENCH_BUFFERS_H
#define PIN_BENCH_BUFFERS_H

#include "common/compat.h"

/* The number of backends that have a shared buffer pinned. */
static inline int
shared_refcount(Buffer buffer)
{
	BufferDesc *header = GetBufferDescriptor(buffer - 1);

	return BUF_STATE_GET_REFCOUNT(state_atomic(read, &header->state));
}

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

/* Has this backend pinned a shared buffer? */
extern bool backend_has_pin(Buffer buffer);

/*
 * Give an empty buffer to a scratch page, leaving its contents as they are.
 * Returns false if the buffer is in use, or the page has one already.
 */
extern bool place_page(Relation rel, BlockNumber block, Buffer buffer);

/* Undo that, unless the buffer is pinned or dirty. */
extern void unplace_page(Buffer buffer);

/* Write a buffer if it is dirty, and empty it, unless it is pinned. */
extern void evict_buffer(Buffer buffer);

/* Take now the page faults of this process's first touch of each buffer. */
extern void map_all_buffers(void);

#endif /* PIN_BENCH_BUFFERS_H */
