/*
 * count.h
 *		Reading and raising a refcount.
 */
#ifndef REFCOUNT_COUNT_H
#define REFCOUNT_COUNT_H

static inline int32
GetPrivateRefCount(Buffer buffer)
{
	PrivateRefCountEntry *entry = GetPrivateRefCountEntry(buffer, false);

	return entry != NULL ? entry->refcount : 0;
}

/* A count that wrapped would let a page be evicted while it is in use. */
static inline void
check_refcount_limit(const PrivateRefCountEntry *entry)
{
	if (unlikely(entry->refcount == REFCOUNT_MAX))
		elog(ERROR, "too many pins on buffer %d", entry->buffer);
}

#endif /* REFCOUNT_COUNT_H */
