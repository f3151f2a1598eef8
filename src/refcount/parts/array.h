/*
 * array.h
 *		A small array in front of the table.
 *
 * New entries go in the array.  When it is full, a clock hand picks the one
 * that spills to the table.
 */
#ifndef REFCOUNT_ARRAY_H
#define REFCOUNT_ARRAY_H

#include "entry.h"

#define REFCOUNT_ARRAY_SLOTS 8

static struct
{
	PrivateRefCountEntry array[REFCOUNT_ARRAY_SLOTS];
#ifdef REFCOUNT_CACHED
	Buffer keys[REFCOUNT_ARRAY_SLOTS]; /* a dense copy, to scan */
	PrivateRefCountEntry *last;		   /* the slot used last */
#endif
	PrivateRefCountEntry *room; /* a slot known to be empty, or NULL */
	uint32 hand;
	uint32 spilled; /* entries in the table */
	RefCountTable *table;
} PrivateRefCounts pg_attribute_aligned(64);

/* The slot that holds a buffer, or NULL.  InvalidBuffer finds an empty one. */
static inline PrivateRefCountEntry *
array_find(Buffer buffer)
{
#ifdef REFCOUNT_CACHED
	int found = -1;

	/* No early exit, so that the compiler may vectorise the loop. */
	for (int i = 0; i < REFCOUNT_ARRAY_SLOTS; i++)
		if (PrivateRefCounts.keys[i] == buffer)
			found = i;
	return found < 0 ? NULL : &PrivateRefCounts.array[found];
#else
	for (int i = 0; i < REFCOUNT_ARRAY_SLOTS; i++)
		if (PrivateRefCounts.array[i].buffer == buffer)
			return &PrivateRefCounts.array[i];
	return NULL;
#endif
}

static inline void
array_set_key(PrivateRefCountEntry *slot, Buffer buffer)
{
	slot->buffer = buffer;
#ifdef REFCOUNT_CACHED
	PrivateRefCounts.keys[slot - PrivateRefCounts.array] = buffer;
#endif
}

static inline void
array_vacate(PrivateRefCountEntry *slot)
{
	array_set_key(slot, InvalidBuffer);
	PrivateRefCounts.room = slot;
}

static inline PrivateRefCountEntry *
array_occupy(PrivateRefCountEntry entry)
{
	PrivateRefCountEntry *slot = PrivateRefCounts.room;

	Assert(slot != NULL && slot->buffer == InvalidBuffer);
	*slot = entry;
	array_set_key(slot, entry.buffer);
	PrivateRefCounts.room = NULL;
#ifdef REFCOUNT_CACHED
	PrivateRefCounts.last = slot;
#endif
	return slot;
}

static void
array_make_room(bool table_has_room)
{
	PrivateRefCountEntry *victim;

	PrivateRefCounts.room = array_find(InvalidBuffer);
	if (PrivateRefCounts.room != NULL)
		return;

	if (!table_has_room)
		table_make_room(PrivateRefCounts.table);
	victim = PrivateRefCounts.array +
			 PrivateRefCounts.hand++ % REFCOUNT_ARRAY_SLOTS;
	table_add(PrivateRefCounts.table, *victim);
	PrivateRefCounts.spilled++;
	array_vacate(victim);
}

static inline void
remove_spilled(PrivateRefCountEntry *entry)
{
	table_remove(PrivateRefCounts.table, entry);
	PrivateRefCounts.spilled--;
}

/* Bring an entry back.  The one it displaces gets its room in the table. */
static inline PrivateRefCountEntry *
recall_spilled(PrivateRefCountEntry *entry)
{
	PrivateRefCountEntry copy = *entry;

	remove_spilled(entry);
	if (PrivateRefCounts.room == NULL)
		array_make_room(true);
	return array_occupy(copy);
}

/* Stock servers reach this through a call, so we do too. */
static pg_noinline PrivateRefCountEntry *
search_array_and_table(Buffer buffer, bool do_move)
{
	PrivateRefCountEntry *entry = array_find(buffer);

	if (entry != NULL)
	{
#ifdef REFCOUNT_CACHED
		PrivateRefCounts.last = entry;
#endif
		return entry;
	}
	if (PrivateRefCounts.spilled == 0)
		return NULL;

	entry = table_find(PrivateRefCounts.table, buffer);
	return entry != NULL && do_move ? recall_spilled(entry) : entry;
}

REFCOUNT_API void
InitPrivateRefCounts(MemoryContext context)
{
	memset(&PrivateRefCounts, 0, sizeof(PrivateRefCounts));
#ifdef REFCOUNT_CACHED
	PrivateRefCounts.last = PrivateRefCounts.array;
#endif
	PrivateRefCounts.table = table_create(context);
}

REFCOUNT_API void
ReservePrivateRefCountEntry(void)
{
	if (PrivateRefCounts.room == NULL)
		array_make_room(false);
}

REFCOUNT_API PrivateRefCountEntry *
NewPrivateRefCountEntry(Buffer buffer)
{
	return array_occupy((PrivateRefCountEntry) {.buffer = buffer});
}

REFCOUNT_INLINE_API PrivateRefCountEntry *
GetPrivateRefCountEntry(Buffer buffer, bool do_move)
{
#ifdef REFCOUNT_CACHED
	if (likely(PrivateRefCounts.last->buffer == buffer))
		return PrivateRefCounts.last;
#endif
	return search_array_and_table(buffer, do_move);
}

REFCOUNT_API void
ForgetPrivateRefCountEntry(PrivateRefCountEntry *entry)
{
	uintptr_t offset = (uintptr_t) entry - (uintptr_t) PrivateRefCounts.array;

	Assert(entry->refcount == 0);
	if (offset < sizeof(PrivateRefCounts.array))
		array_vacate(entry);
	else
		remove_spilled(entry);
}

REFCOUNT_API uint32
CountPrivateRefCountEntries(void)
{
	return PrivateRefCounts.spilled + REFCOUNT_ARRAY_SLOTS;
}

REFCOUNT_API void
VisitPrivateRefCountEntries(RefCountVisitor visit)
{
	for (int i = 0; i < REFCOUNT_ARRAY_SLOTS; i++)
		if (PrivateRefCounts.array[i].buffer != InvalidBuffer)
			visit(&PrivateRefCounts.array[i]);
	if (PrivateRefCounts.spilled > 0)
		table_visit(PrivateRefCounts.table, visit);
}

/* The table keeps its size. */
static inline void
TrimPrivateRefCounts(void)
{
}

#ifdef REFCOUNT_SURVEY
static inline int
SurveyPrivateRefCounts(RefCountReporter report)
{
	for (int i = 0; i < REFCOUNT_ARRAY_SLOTS; i++)
	{
		RefCountPlace place = {PrivateRefCounts.array[i].buffer, true, 0, i};

#ifdef REFCOUNT_CACHED
		place.probes = REFCOUNT_ARRAY_SLOTS;
#else
		place.probes = i + 1;
#endif
		if (place.buffer != InvalidBuffer)
			report(place);
	}
	return table_survey(PrivateRefCounts.table, REFCOUNT_ARRAY_SLOTS, report);
}
#endif

#endif /* REFCOUNT_ARRAY_H */
