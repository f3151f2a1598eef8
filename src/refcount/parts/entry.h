/*
 * entry.h
 *		The entry, and how many of them the table starts with room for.
 */
#ifndef REFCOUNT_ENTRY_H
#define REFCOUNT_ENTRY_H

#include "interface.h"

typedef struct PrivateRefCountEntry
{
	Buffer buffer;
#ifdef REFCOUNT_STATUS_FIELD
	char status; /* for simplehash */
#endif
#ifdef REFCOUNT_PACKED
	uint32 refcount : 30;
	uint32 lockmode : 2;
#else
	int32 refcount;
#ifndef REFCOUNT_NO_LOCKMODE
	uint32 lockmode;
#endif
#endif
} PrivateRefCountEntry;

#ifdef REFCOUNT_PACKED
#define REFCOUNT_MAX ((1 << 30) - 1)
#else
#define REFCOUNT_MAX PG_INT32_MAX
#endif

#ifndef REFCOUNT_INITIAL_ENTRIES
#define REFCOUNT_INITIAL_ENTRIES 100
#endif

#endif /* REFCOUNT_ENTRY_H */
