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
#define REFCOUNT_BEFORE_ATOMICS

#include "lib/ilist.h"
#include "utils/resowner.h"

#include "parts/interface.h"

typedef struct PrivateRefCountEntry
{
	Buffer buffer;
	int32 refcount;
	struct PrivateRefCountEntry *next; /* in its bucket, or the free list */
	struct PrivateRefCountEntry **bucket;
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
	uint32 mask; /* one less than the number of buckets */
	uint32 held;

	MemoryContext parent;
	MemoryContext grown; /* all that is not static; NULL if nothing */
	PrivateRefCountEntry static_entries[STATIC_ENTRIES];
	PrivateRefCountEntry *static_buckets[STATIC_BUCKETS];
} PrivateRefCounts pg_attribute_aligned(64);

/*
 * Multiply by the golden ratio, in 32.32 fixed point.  Consecutive buffers
 * get buckets that differ but are close, and so share cache lines; and since
 * the ratio is irrational, few strides line up with the table's size.
 */
static inline PrivateRefCountEntry **
bucket_for(Buffer buffer)
{
	uint32 hash = (uint32) buffer * UINT64CONST(0x19E3779B9) >> 32;

	return &PrivateRefCounts.buckets[hash & PrivateRefCounts.mask];
}

static inline void
push_entry(PrivateRefCountEntry **list, PrivateRefCountEntry *entry)
{
	entry->next = *list;
	*list = entry;
}

static inline void
add_to_bucket(PrivateRefCountEntry *entry, PrivateRefCountEntry **bucket)
{
	entry->bucket = bucket;
	push_entry(bucket, entry);
}

static inline void
unlist_entry(PrivateRefCountEntry *entry)
{
	Assert(entry->owned == 0);
	if (entry->owner != NULL)
		dlist_delete(&entry->owner_link);
	entry->owner = NULL;
}

static void
use_buckets(PrivateRefCountEntry **buckets, Size count)
{
	PrivateRefCounts.buckets = buckets;
	PrivateRefCounts.mask = count - 1;
}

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
	Size old_count = (Size) PrivateRefCounts.mask + 1;

	use_buckets(allocate_zeroed(new_count * sizeof(PrivateRefCountEntry *)),
				new_count);
	for (Size i = 0; i < old_count; i++)
		while (old[i] != NULL)
		{
			PrivateRefCountEntry *entry = old[i];

			old[i] = entry->next;
			add_to_bucket(entry, bucket_for(entry->buffer));
		}
	if (old != PrivateRefCounts.static_buckets)
		pfree((void *) old);
}

/* Every entry is in use: double them.  The table is whole after each step. */
static pg_noinline pg_attribute_cold void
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
	PrivateRefCountEntry **bucket = bucket_for(buffer);
	PrivateRefCountEntry *entry = PrivateRefCounts.free;

	Assert(entry != NULL);
	PrivateRefCounts.free = entry->next;
	PrivateRefCounts.held++;
	add_to_bucket(entry, bucket);
	entry->buffer = buffer;
	entry->lockmode = 0;

	/* Both are zero already, but saying so spares the caller two loads. */
	entry->refcount = 0;
	entry->owned = 0;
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
	PrivateRefCountEntry **link = entry->bucket;

	Assert(entry->refcount == 0 && entry->lockmode == 0);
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
		for (PrivateRefCountEntry *entry = PrivateRefCounts.free; entry;
			 entry = entry->next)
			unlist_entry(entry);
		MemoryContextDelete(PrivateRefCounts.grown);
		InitPrivateRefCounts(PrivateRefCounts.parent);
	}
}

#ifdef REFCOUNT_SURVEY
static inline int
SurveyPrivateRefCounts(RefCountReporter report)
{
	int count = PrivateRefCounts.mask + 1;

	for (int i = 0; i < count; i++)
	{
		int probes = 0;

		for (PrivateRefCountEntry *entry = PrivateRefCounts.buckets[i]; entry;
			 entry = entry->next)
			report((RefCountPlace) {entry->buffer, false, i, i, ++probes});
	}
	return count;
}
#endif

#include "parts/owner_in_entry.h"
