/*
 * buffers.c
 *		Looking into shared buffers, and filling or emptying a chosen one.
 *
 * These follow the server's rule: a buffer's tag changes only under both its
 * header lock and the exclusive lock of the tag's mapping partition.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/buffers.h"

#define SMALLEST_MEMORY_PAGE 4096

/* Unlock a header, and add to its state, in a way that suits every version. */
static void
unlock_header(BufferDesc *header, BufferState add, BufferState subtract)
{
	(void) state_atomic(fetch_add, &header->state, add - subtract - BM_LOCKED);
}

/*
 * Lock the partition of a buffer's page, so that it keeps the tag that is
 * returned.  NULL, with nothing locked, if it has no page or just changed it.
 */
static LWLock *
lock_tag(BufferDesc *header, LWLockMode mode, BufferTag *tag)
{
	LWLock *partition;
	bool same;

	*tag = header->tag;
	partition = BufMappingPartitionLock(BufTableHashCode(tag));
	LWLockAcquire(partition, mode);

	same = (LockBufHdr(header) & BM_TAG_VALID) &&
		   BufferTagsEqual(tag, &header->tag);
	unlock_header(header, 0, 0);
	if (same)
		return partition;

	LWLockRelease(partition);
	return NULL;
}

/* No server says so directly. */
bool
backend_has_pin(Buffer buffer)
{
	BufferDesc *header = GetBufferDescriptor(buffer - 1);
	BufferTag tag;
	bool pinned;

#if PG_VERSION_NUM >= 170000
	/* Describing a buffer that has no tag would read out of bounds. */
	LWLock *partition = lock_tag(header, LW_SHARED, &tag);
	char *description;

	if (partition == NULL)
		return false;
	description = DebugPrintBufferRefcount(buffer);
	LWLockRelease(partition);

	/* It ends with the private refcount. */
	pinned = strcmp(strrchr(description, ' '), " 0)") != 0;
	pfree(description);
#else
	/* Only a backend's first pin raises the shared refcount. */
	int before = shared_refcount(buffer);

	tag = header->tag;
	if (!ReadRecentBuffer(BufTagGetRelFileLocator(&tag), tag.forkNum,
						  tag.blockNum, buffer))
		return false;
	pinned = shared_refcount(buffer) == before;
	ReleaseBuffer(buffer);
#endif
	return pinned;
}

/*
 * The page gets the highest usage count, as any that a run has pinned has.
 * That also makes the free list, which may still name the buffer, pass it by.
 */
bool
place_page(Relation rel, BlockNumber block, Buffer buffer)
{
	BufferDesc *header = GetBufferDescriptor(buffer - 1);
	BufferTag tag;
	uint32 hash;
	LWLock *partition;
	bool empty, placed = false;

	InitBufferTag(&tag, &rel->rd_locator, MAIN_FORKNUM, block);
	hash = BufTableHashCode(&tag);
	partition = BufMappingPartitionLock(hash);
	LWLockAcquire(partition, LW_EXCLUSIVE);

	/* A share of the refcount keeps the clock sweep off it meanwhile. */
	empty = (LockBufHdr(header) & (BM_TAG_VALID | BUF_REFCOUNT_MASK)) == 0;
	unlock_header(header, empty ? BUF_REFCOUNT_ONE : 0, 0);

	if (empty)
	{
		BufferState in_use = BM_TAG_VALID | BM_VALID | BM_PERMANENT |
							 BM_MAX_USAGE_COUNT * BUF_USAGECOUNT_ONE;
		BufferState old;

		placed = BufTableInsert(&tag, hash, buffer - 1) < 0;
		old = LockBufHdr(header) & (in_use | BUF_USAGECOUNT_MASK);
		if (placed)
			header->tag = tag;
		unlock_header(header, placed ? in_use : old, old + BUF_REFCOUNT_ONE);
	}
	LWLockRelease(partition);
	return placed;
}

void
unplace_page(Buffer buffer)
{
	BufferDesc *header = GetBufferDescriptor(buffer - 1);
	BufferTag tag;
	LWLock *partition = lock_tag(header, LW_EXCLUSIVE, &tag);
	BufferState state;

	if (partition == NULL)
		return;

	state = LockBufHdr(header);
	if (state & (BUF_REFCOUNT_MASK | BM_DIRTY))
		unlock_header(header, 0, 0);
	else
	{
		ClearBufferTag(&header->tag);
		unlock_header(header, 0,
					  state & (BUF_FLAG_MASK | BUF_USAGECOUNT_MASK) &
						  ~BM_LOCKED);
		BufTableDelete(&tag, BufTableHashCode(&tag));
	}
	LWLockRelease(partition);
}

/* By the server's own function if it has one: a patch may have more to undo. */
void
evict_buffer(Buffer buffer)
{
#if PG_VERSION_NUM >= 180000
	bool flushed;

	if (EvictUnpinnedBuffer(buffer, &flushed))
		return;
#elif PG_VERSION_NUM >= 170000
	if (EvictUnpinnedBuffer(buffer))
		return;
#else
	BufferDesc *header = GetBufferDescriptor(buffer - 1);
	BufferTag tag = header->tag;

	if ((state_atomic(read, &header->state) & BM_DIRTY) &&
		ReadRecentBuffer(BufTagGetRelFileLocator(&tag), tag.forkNum,
						 tag.blockNum, buffer))
	{
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		FlushOneBuffer(buffer);
		UnlockReleaseBuffer(buffer);
	}
#endif

	/* That function passes over the buffer that a failed read leaves. */
	unplace_page(buffer);
}

void
map_all_buffers(void)
{
	const volatile char *pool = BufferBlocks;

	for (Size at = 0; at < (Size) NBuffers * BLCKSZ;
		 at += SMALLEST_MEMORY_PAGE)
	{
		(void) pool[at];
		CHECK_FOR_INTERRUPTS();
	}
}
