/*-------------------------------------------------------------------------
 *
 * buf_refcount.h
 *	  This backend's pins on shared buffers.
 *
 * A backend counts its own pins, so that only its first pin on a buffer and
 * its last unpin have to change the shared reference count.  There is one
 * entry for each shared buffer that it has pinned.
 *
 * What a lookup costs is mostly its mispredicted branches, so the entries are
 * chained from eight times as many buckets, and a chain is nearly always empty
 * or one long.  Entries never move.
 *
 * Call ReservePrivateRefCountEntry() before NewPrivateRefCountEntry(), which
 * may run under a spinlock and so cannot allocate.
 *
 * This is for the buffer manager's use only.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/storage/buf_refcount.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_REFCOUNT_H
#define BUF_REFCOUNT_H

#include "lib/ilist.h"
#include "storage/bufmgr.h"
#ifdef SERIES_OWNER
#include "utils/resowner.h"
#endif

typedef struct PrivateRefCountEntry
{
	Buffer		buffer;
	int32		refcount;
	struct PrivateRefCountEntry *next;	/* in its bucket, or the free list */
	struct PrivateRefCountEntry **bucket;
#ifdef SERIES_SINCE_19
	BufferLockMode lockmode;	/* how this backend has the buffer locked */
#endif
#ifdef SERIES_OWNER

	/* These outlive the entry's use for one buffer; see buf_owner.c. */
	int32		owned;			/* how many of the pins are owner's */
	ResourceOwner owner;		/* NULL if on no owner's list */
	dlist_node	owner_link;
#endif

#ifdef USE_ASSERT_CHECKING
	dlist_node	held_link;
#endif
} PrivateRefCountEntry;

#define REFCOUNT_STATIC_ENTRIES		32
#define REFCOUNT_BUCKETS_PER_ENTRY	8
#define REFCOUNT_STATIC_BUCKETS \
	(REFCOUNT_STATIC_ENTRIES * REFCOUNT_BUCKETS_PER_ENTRY)

typedef struct PrivateRefCountTable
{
	/* What every pin uses comes first. */
	PrivateRefCountEntry **buckets;
	PrivateRefCountEntry *free;
	uint32		mask;			/* one less than the number of buckets */
	uint32		held;			/* entries in use */

	MemoryContext parent;
	MemoryContext grown;		/* all that is not static, or NULL */
	int			xacts_since_growth;

#ifdef USE_ASSERT_CHECKING
	/* The checks are frequent, and must not take longer in a larger table. */
	dlist_head	held_list;
#endif

	PrivateRefCountEntry static_entries[REFCOUNT_STATIC_ENTRIES];
	PrivateRefCountEntry *static_buckets[REFCOUNT_STATIC_BUCKETS];
} PrivateRefCountTable;

#ifdef SERIES_TABLE
extern PGDLLIMPORT PrivateRefCountTable PrivateRefCounts;
#else
static PrivateRefCountTable PrivateRefCounts;
#endif

extern void InitPrivateRefCounts(MemoryContext context);
extern void GrowPrivateRefCounts(void);
extern void TrimPrivateRefCounts(void);

#ifdef USE_ASSERT_CHECKING
extern void VisitPrivateRefCountEntries(void (*visit) (PrivateRefCountEntry *entry));
#endif

/*
 * Multiply by the golden ratio, in 32.32 fixed point.  Consecutive buffers
 * get buckets that differ but are close, and so share cache lines; and since
 * the ratio is irrational, few strides line up with the table's size.
 */
static inline PrivateRefCountEntry **
PrivateRefCountBucket(Buffer buffer)
{
	uint32		hash = (uint32) buffer * UINT64CONST(0x19E3779B9) >> 32;

	return &PrivateRefCounts.buckets[hash & PrivateRefCounts.mask];
}

/*
 * Make room for one more entry.  The room need not be used.
 */
static inline void
ReservePrivateRefCountEntry(void)
{
	if (unlikely(PrivateRefCounts.free == NULL))
		GrowPrivateRefCounts();
}

/*
 * Use the reserved room for a buffer that has no entry.
 */
static inline PrivateRefCountEntry *
NewPrivateRefCountEntry(Buffer buffer)
{
	PrivateRefCountEntry **bucket = PrivateRefCountBucket(buffer);
	PrivateRefCountEntry *entry = PrivateRefCounts.free;

	Assert(entry != NULL);
	PrivateRefCounts.free = entry->next;
	PrivateRefCounts.held++;

	entry->buffer = buffer;
	entry->refcount = 0;
	entry->bucket = bucket;
	entry->next = *bucket;
	*bucket = entry;
#ifdef SERIES_SINCE_19
	entry->lockmode = BUFFER_LOCK_UNLOCK;
#endif
#ifdef SERIES_OWNER

	/* It is zero already, but saying so spares the caller a load. */
	Assert(entry->owned == 0);
	entry->owned = 0;
#endif

#ifdef USE_ASSERT_CHECKING
	dlist_push_head(&PrivateRefCounts.held_list, &entry->held_link);
#endif

	return entry;
}

/*
 * Return a shared buffer's entry, or NULL if we have not pinned it.
 */
static inline PrivateRefCountEntry *
GetPrivateRefCountEntry(Buffer buffer)
{
	PrivateRefCountEntry *entry = *PrivateRefCountBucket(buffer);

	Assert(buffer > InvalidBuffer);

	while (entry != NULL && unlikely(entry->buffer != buffer))
		entry = entry->next;
	return entry;
}

#ifdef SERIES_TABLE
/*
 * How many pins do we hold on a shared buffer?
 */
static inline int32
GetPrivateRefCount(Buffer buffer)
{
	PrivateRefCountEntry *entry = GetPrivateRefCountEntry(buffer);

	return entry != NULL ? entry->refcount : 0;
}

#endif
/*
 * Remove an entry that has no pins left.  That reserves room for another.
 */
static inline void
ForgetPrivateRefCountEntry(PrivateRefCountEntry *entry)
{
	PrivateRefCountEntry **link = entry->bucket;

	Assert(entry->refcount == 0);

	while (unlikely(*link != entry))
		link = &(*link)->next;
	*link = entry->next;

	entry->next = PrivateRefCounts.free;
	PrivateRefCounts.free = entry;
	PrivateRefCounts.held--;

#ifdef USE_ASSERT_CHECKING
	dlist_delete(&entry->held_link);
#endif
}

/*
 * How many buffers to charge to this backend's share of the pool: those that
 * it has pinned, but no fewer than the handful that any query may need.
 */
static inline uint32
CountPrivateRefCountEntries(void)
{
	return Max(PrivateRefCounts.held, 8);
}
#ifdef SERIES_OWNER

/*
 * Take an entry off its owner's list, if it is on one.
 */
static inline void
UnlistPrivateRefCountEntry(PrivateRefCountEntry *entry)
{
	Assert(entry->owned == 0);

	if (entry->owner != NULL)
		dlist_delete(&entry->owner_link);
	entry->owner = NULL;
}
#endif

#endif							/* BUF_REFCOUNT_H */
