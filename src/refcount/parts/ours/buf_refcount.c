/*-------------------------------------------------------------------------
 *
 * buf_refcount.c
 *	  Memory for the table of this backend's pins.
 *
 * The first entries and buckets are static, and most backends need no more.
 * See buf_refcount.h for the table itself.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_refcount.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/buf_refcount.h"
#include "utils/memutils.h"

/*
 * A table that has grown is kept for this many transactions, so that a
 * backend that needs it in each one seldom pays for growing it again.
 */
#define REFCOUNT_KEEP_XACTS 64

#ifdef SERIES_TABLE
PrivateRefCountTable PrivateRefCounts;

#endif
static void
add_free_entries(PrivateRefCountEntry *entries, Size count)
{
	while (count > 0)
	{
		PrivateRefCountEntry *entry = &entries[--count];

		entry->next = PrivateRefCounts.free;
		PrivateRefCounts.free = entry;
	}
}

static void *
allocate_zeroed(Size size)
{
	if (PrivateRefCounts.grown == NULL)
		PrivateRefCounts.grown = AllocSetContextCreate(PrivateRefCounts.parent,
													   "PrivateRefCount",
													   ALLOCSET_SMALL_SIZES);

	return MemoryContextAllocExtended(PrivateRefCounts.grown, size,
									  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static void
rehash_entries(Size new_count)
{
	PrivateRefCountEntry **old = PrivateRefCounts.buckets;
	Size		old_count = (Size) PrivateRefCounts.mask + 1;

	PrivateRefCounts.buckets =
		allocate_zeroed(new_count * sizeof(PrivateRefCountEntry *));
	PrivateRefCounts.mask = new_count - 1;

	for (Size i = 0; i < old_count; i++)
	{
		while (old[i] != NULL)
		{
			PrivateRefCountEntry *entry = old[i];

			old[i] = entry->next;
			entry->bucket = PrivateRefCountBucket(entry->buffer);
			entry->next = *entry->bucket;
			*entry->bucket = entry;
		}
	}

	if (old != PrivateRefCounts.static_buckets)
		pfree((void *) old);
}

/*
 * Start with an empty table, which will grow in a child of the given context.
 */
void
InitPrivateRefCounts(MemoryContext context)
{
	memset(&PrivateRefCounts, 0, sizeof(PrivateRefCounts));
	PrivateRefCounts.parent = context;
	PrivateRefCounts.buckets = PrivateRefCounts.static_buckets;
	PrivateRefCounts.mask = REFCOUNT_STATIC_BUCKETS - 1;
	add_free_entries(PrivateRefCounts.static_entries, REFCOUNT_STATIC_ENTRIES);

#ifdef USE_ASSERT_CHECKING
	dlist_init(&PrivateRefCounts.held_list);
#endif
}

/*
 * Every entry is in use, so double them.  The table is whole after each step,
 * in case the next runs out of memory.
 */
pg_noinline void
GrowPrivateRefCounts(void)
{
	Size		count = PrivateRefCounts.held;

	PrivateRefCounts.xacts_since_growth = 0;
	rehash_entries(2 * count * REFCOUNT_BUCKETS_PER_ENTRY);
	add_free_entries(allocate_zeroed(count * sizeof(PrivateRefCountEntry)),
					 count);
}

/*
 * At the end of a transaction, consider going back to the static table.
 */
void
TrimPrivateRefCounts(void)
{
	if (PrivateRefCounts.grown == NULL || PrivateRefCounts.held > 0)
		return;
	if (++PrivateRefCounts.xacts_since_growth < REFCOUNT_KEEP_XACTS)
		return;

#ifdef SERIES_OWNER
	/* Some owners outlive the transaction. */
	for (PrivateRefCountEntry *entry = PrivateRefCounts.free; entry != NULL;
		 entry = entry->next)
		UnlistPrivateRefCountEntry(entry);

#endif
	MemoryContextDelete(PrivateRefCounts.grown);
	InitPrivateRefCounts(PrivateRefCounts.parent);
}

#ifdef USE_ASSERT_CHECKING
/*
 * Call a function, which must not pin or unpin, on each entry in use.
 */
void
VisitPrivateRefCountEntries(void (*visit) (PrivateRefCountEntry *entry))
{
	dlist_iter	iter;

	dlist_foreach(iter, &PrivateRefCounts.held_list)
	{
		visit(dlist_container(PrivateRefCountEntry, held_link, iter.cur));
	}
}
#endif
