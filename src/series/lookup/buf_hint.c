/*-------------------------------------------------------------------------
 *
 * buf_hint.c
 *	  Guessing, without a lock, which buffer holds a page.
 *
 * The hints are a two-way set-associative cache of the buffer mapping table.
 * buf_table.c leaves one whenever it enters or finds a page, and nothing ever
 * removes one, except to make room.
 *
 * Hints are read and written with no lock and no barrier, so they can be
 * stale, lost or duplicated.  That costs only time: PinBufferByHint() in
 * bufmgr.c is correct whatever this memory contains.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_hint.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/buf_hint.h"
#include "storage/shmem.h"

BufHintSet *BufHints;
uint32		BufHintMask;

/*
 * There are more sets than buffers, so any Buffer fits in BufHintMask; but at
 * most twice as many, which is 16 bytes for each buffer.
 */
static uint32
BufHintSetCount(void)
{
	return pg_prevpower2_32(2 * (uint32) NBuffers);
}

static void
BufHintClear(void)
{
	for (uint32 i = 0; i <= BufHintMask; i++)
	{
		pg_atomic_init_u32(&BufHints[i].newer, 0);
		pg_atomic_init_u32(&BufHints[i].older, 0);
	}
}

#ifdef SERIES_SINCE_19
/*
 * Register the hints' shared memory.  Under EXEC_BACKEND, every process does.
 */
void
BufHintShmemRequest(void)
{
	BufHintMask = BufHintSetCount() - 1;

	ShmemRequestStruct(.name = "Shared Buffer Lookup Hints",
					   .size = mul_size(BufHintSetCount(), sizeof(BufHintSet)),
					   .ptr = (void **) &BufHints,
		);
}

void
BufHintShmemInit(void *arg)
{
	BufHintClear();
}
#else
Size
BufHintShmemSize(void)
{
	return mul_size(BufHintSetCount(), sizeof(BufHintSet));
}

/*
 * Create the hints, or attach to them.
 */
void
BufHintShmemInit(void)
{
	bool		found;

	BufHintMask = BufHintSetCount() - 1;
	BufHints = (BufHintSet *)
		ShmemInitStruct("Shared Buffer Lookup Hints", BufHintShmemSize(),
						&found);
	if (!found)
		BufHintClear();
}
#endif

/*
 * Note that a page is in the given buffer, or is about to be.
 */
void
BufHintRemember(const BufferTag *tag, int buf_id)
{
	uint32		hash = BufHintHash(tag);
	BufHintSet *set = &BufHints[hash & BufHintMask];
	uint32		newer = pg_atomic_read_u32(&set->newer);
	uint32		older = pg_atomic_read_u32(&set->older);

	/* Don't take the cache line from its readers for nothing. */
	if (Min(BufHintDecode(newer, hash), BufHintDecode(older, hash)) ==
		(uint32) buf_id)
		return;

	/* Keep one hint for another page, but none for this, as it might win. */
	if (BufHintDecode(newer, hash) >= (uint32) NBuffers)
		pg_atomic_write_u32(&set->older, newer);
	else if (BufHintDecode(older, hash) < (uint32) NBuffers)
		pg_atomic_write_u32(&set->older, 0);

	pg_atomic_write_u32(&set->newer, (hash & ~BufHintMask) | (buf_id + 1));
}
