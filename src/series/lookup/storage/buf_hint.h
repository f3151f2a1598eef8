/*-------------------------------------------------------------------------
 *
 * buf_hint.h
 *	  Guessing, without a lock, which buffer holds a page.
 *
 * This is for the buffer manager's use only.  See buf_hint.c.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/storage/buf_hint.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_HINT_H
#define BUF_HINT_H

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/buf_internals.h"

/*
 * The bits of a page's hash that are in BufHintMask choose its set.  A hint is
 * the other bits of the hash, with a Buffer in place of those; or else zero.
 */
typedef struct BufHintSet
{
	pg_atomic_uint32 newer;
	pg_atomic_uint32 older;
} BufHintSet;

extern PGDLLIMPORT BufHintSet *BufHints;
extern PGDLLIMPORT uint32 BufHintMask;

#ifdef SERIES_SINCE_19
extern void BufHintShmemRequest(void);
extern void BufHintShmemInit(void *arg);
#else
extern Size BufHintShmemSize(void);
extern void BufHintShmemInit(void);
#endif
extern void BufHintRemember(const BufferTag *tag, int buf_id);

/*
 * The block number is added last and not mixed, so that the pages of one fork
 * never compete with their neighbors for a set, and share cache lines.
 */
static inline uint32
BufHintHash(const BufferTag *tag)
{
	uint32		fork;

	/* Every hit waits for this, so the multiplications are independent. */
	fork = BufTagGetRelNumber(tag) * 0x9E3779B1U +
		(tag->dbOid ^ (tag->spcOid << 16)) * 0x85EBCA6BU +
		(uint32) BufTagGetForkNum(tag) * 0xC2B2AE35U;

	return (fork ^ (fork >> 15)) + tag->blockNum;
}

/*
 * Return the buffer ID in a hint, if that is a hint for the given hash, and
 * otherwise a number that is not less than NBuffers.
 */
static inline uint32
BufHintDecode(uint32 hint, uint32 hash)
{
	return (hint ^ (hash & ~BufHintMask)) - 1;
}

/*
 * Return the ID of a buffer that may hold the page, or -1.  Neither answer can
 * be trusted.
 */
static inline int
BufHintLookup(const BufferTag *tag)
{
	uint32		hash = BufHintHash(tag);
	BufHintSet *set = &BufHints[hash & BufHintMask];
	uint32		newer = BufHintDecode(pg_atomic_read_u32(&set->newer), hash);
	uint32		older = BufHintDecode(pg_atomic_read_u32(&set->older), hash);

	/* Which of the two matches is unpredictable, so avoid a branch. */
	uint32		buf_id = Min(newer, older);

	return likely(buf_id < (uint32) NBuffers) ? (int) buf_id : -1;
}

#endif							/* BUF_HINT_H */
