/*
 * ours.h
 *		A sparse chained table, with each pin's owner in its entry.
 *
 * What a lookup costs is mostly its mispredicted branches, so there are eight
 * buckets for each entry and a chain is nearly always empty or one long.
 * Chaining makes that affordable, since an empty bucket is only a pointer.  It
 * also means that entries never move, so they can be on their owner's list.
 *
 * The first entries and buckets are static.  More are allocated as pins are
 * taken, and given back at the end of the transaction.
 */
#include "lib/ilist.h"
#include "port/pg_bitutils.h"
#include "utils/resowner.h"

#include "parts/interface.h"

typedef struct PrivateRefCountEntry
{
	Buffer buffer;
	int32 refcount;
	struct PrivateRefCountEntry *next; /* in its bucket, or the free list */
	uint32 lockmode;

	int32 owned; /* how many of the pins are "owner"'s */
	ResourceOwner owner;
	dlist_node owner_link;
} PrivateRefCountEntry;

#define REFCOUNT_MAX PG_INT32_MAX

#define STATIC_ENTRIES 32
#define BUCKETS_PER_ENTRY 8
#define STATIC_BUCKETS (STATIC_ENTRIES * BUCKETS_PER_ENTRY)

static struct
{
	/* what every pin uses comes first, in one cache line */
	PrivateRefCountEntry **buckets;
	PrivateRefCountEntry *free;
	uint32 shift; /* takes a 64-bit hash to a bucket number */
	uint32 held;

	MemoryContext parent;
	MemoryContext grown; /* all that is not static; NULL if nothing */
	PrivateRefCountEntry static_entries[STATIC_ENTRIES];
	PrivateRefCountEntry *static_buckets[STATIC_BUCKETS];
} PrivateRefCounts pg_attribute_aligned(64);

static inline Size
bucket_count(void)
{
	return (Size) 1 << (64 - PrivateRefCounts.shift);
}

/*
 * Fibonacci hashing.  It spreads a run of buffer numbers evenly, where a
 * better mixer would spread them at random and so make some collide.
 */
static inline PrivateRefCountEntry **
bucket_for(Buffer buffer)
{
	uint64 hash = (uint32) buffer * UINT64CONST(0x9E3779B97F4A7C15);

	return &PrivateRefCounts.buckets[hash >> PrivateRefCounts.shift];
}

static inline void
push_entry(PrivateRefCountEntry **list, PrivateRefCountEntry *entry)
{
	entry->next = *list;
	*list = entry;
}

static void
use_buckets(PrivateRefCountEntry **buckets, Size count)
{
	PrivateRefCounts.buckets = buckets;
	PrivateRefCounts.shift = 64 - pg_leftmost_one_pos64(count);
}

/* A free entry is zero but for "buffer" and the links, as a new one is. */
static void
add_free_entries(PrivateRefCountEntry *entries, Size count)
{
	while (count > 0)
		push_entry(&PrivateRefCounts.free, &entries[--count]);
}

static void
InitPrivateRefCounts(MemoryContext context)
{
	memset(&PrivateRefCounts, 0, sizeof(PrivateRefCounts));
	PrivateRefCounts.parent = context;
	use_buckets(PrivateRefCounts.static_buckets, STATIC_BUCKETS);
	add_free_entries(PrivateRefCounts.static_entries, STATIC_ENTRIES);
}

static void *
allocate_zeroed(Size size)
{
	if (PrivateRefCounts.grown == NULL)
		PrivateRefCounts.grown = AllocSetContextCreate(
			PrivateRefCounts.parent, "PrivateRefCount", ALLOCSET_SMALL_SIZES);
	return MemoryContextAllocExtended(PrivateRefCounts.grown, size,
									  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static void
rehash_entries(Size new_count)
{
	PrivateRefCountEntry **old = PrivateRefCounts.buckets;
	Size old_count = bucket_count();

	use_buckets(allocate_zeroed(new_count * sizeof(PrivateRefCountEntry *)),
				new_count);
	for (Size i = 0; i < old_count; i++)
		while (old[i] != NULL)
		{
			PrivateRefCountEntry *entry = old[i];

			old[i] = entry->next;
			push_entry(bucket_for(entry->buffer), entry);
		}
	if (old != PrivateRefCounts.static_buckets)
		pfree((void *) old);
}

/* Every entry is in use: double them.  The table is whole after each step. */
static pg_noinline void
grow_entries(void)
{
	Size count = PrivateRefCounts.held;

	rehash_entries(2 * count * BUCKETS_PER_ENTRY);
	add_free_entries(allocate_zeroed(count * sizeof(PrivateRefCountEntry)),
					 count);
}

static inline void
ReservePrivateRefCountEntry(void)
{
	if (unlikely(PrivateRefCounts.free == NULL))
		grow_entries();
}

static inline PrivateRefCountEntry *
NewPrivateRefCountEntry(Buffer buffer)
{
	PrivateRefCountEntry *entry = PrivateRefCounts.free;

	Assert(entry != NULL);
	PrivateRefCounts.free = entry->next;
	PrivateRefCounts.held++;
	push_entry(bucket_for(buffer), entry);
	entry->buffer = buffer;
	return entry;
}

static inline PrivateRefCountEntry *
GetPrivateRefCountEntry(Buffer buffer, bool do_move)
{
	PrivateRefCountEntry *entry = *bucket_for(buffer);

	while (entry != NULL && unlikely(entry->buffer != buffer))
		entry = entry->next;
	return entry;
}

static inline void
ForgetPrivateRefCountEntry(PrivateRefCountEntry *entry)
{
	PrivateRefCountEntry **link = bucket_for(entry->buffer);

	Assert(entry->refcount == 0 && entry->lockmode == 0);
	Assert(entry->owner == NULL);
	while (unlikely(*link != entry))
		link = &(*link)->next;
	*link = entry->next;
	push_entry(&PrivateRefCounts.free, entry);
	PrivateRefCounts.held--;
}

static inline uint32
CountPrivateRefCountEntries(void)
{
	return PrivateRefCounts.held;
}

static inline void
VisitPrivateRefCountEntries(RefCountVisitor visit)
{
	uint32 left = PrivateRefCounts.held;

	for (PrivateRefCountEntry **bucket = PrivateRefCounts.buckets; left > 0;
		 bucket++)
		for (PrivateRefCountEntry *entry = *bucket; entry; entry = entry->next)
		{
			visit(entry);
			left--;
		}
}

static inline void
TrimPrivateRefCounts(void)
{
	if (unlikely(PrivateRefCounts.grown != NULL) && PrivateRefCounts.held == 0)
	{
		MemoryContextDelete(PrivateRefCounts.grown);
		InitPrivateRefCounts(PrivateRefCounts.parent);
	}
}

#ifdef REFCOUNT_SURVEY
static inline int
SurveyPrivateRefCounts(RefCountReporter report)
{
	int count = bucket_count();

	for (int i = 0; i < count; i++)
	{
		int probes = 0;

		for (PrivateRefCountEntry *entry = PrivateRefCounts.buckets[i]; entry;
			 entry = entry->next)
			report((RefCountPlace){entry->buffer, false, i, i, ++probes});
	}
	return count;
}
#endif

#include "parts/owner_in_entry.h"
