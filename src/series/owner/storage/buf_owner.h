/*-------------------------------------------------------------------------
 *
 * buf_owner.h
 *	  Which ResourceOwner each of this backend's shared pins belongs to.
 *
 * This is for bufmgr.c and resowner.c only.  See buf_owner.c.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/storage/buf_owner.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_OWNER_H
#define BUF_OWNER_H

#include "storage/buf_internals.h"
#include "storage/buf_refcount.h"
#include "utils/resowner.h"

/* An owner whose release is known not to have started, or NULL */
extern PGDLLIMPORT ResourceOwner OpenPinOwner;

extern void OpenCurrentPinOwner(void);
extern void AddPinOfOtherOwner(PrivateRefCountEntry *entry);

/* for resowner.c */
extern bool ForgetListedPin(ResourceOwner owner, Buffer buffer);
extern void ReleaseListedPins(dlist_head *pins, bool printLeakWarnings);
extern void AbandonListedPins(dlist_head *pins);

/* in resowner.c */
extern dlist_head *ResourceOwnerGetListedPins(ResourceOwner owner);

/*
 * Check that the current owner may take a pin on a shared buffer.
 * ResourceOwnerEnlarge() serves too, at the cost of a call.
 */
static inline void
ReservePinOwner(void)
{
	Assert(CurrentResourceOwner != NULL);

	if (unlikely(CurrentResourceOwner != OpenPinOwner))
		OpenCurrentPinOwner();
}

/*
 * Count one more pin, as the current owner's.  For the first pin on a buffer,
 * this neither allocates nor fails.
 */
static inline void
AddPrivatePin(PrivateRefCountEntry *entry)
{
	/* A count that wrapped would let the page be evicted while in use. */
	if (unlikely(entry->refcount == PG_INT32_MAX))
		elog(ERROR, "too many pins on buffer %d", entry->buffer);

	if (likely(entry->owner == CurrentResourceOwner))
		entry->owned++;
	else
		AddPinOfOtherOwner(entry);
	entry->refcount++;
}

/*
 * Take a pin from the current owner, or fail if it has none to give.  Returns
 * the buffer's entry, whose refcount the caller must lower.
 */
static inline PrivateRefCountEntry *
ForgetPinOwner(Buffer buffer)
{
	PrivateRefCountEntry *entry = GetPrivateRefCountEntry(buffer);
	ResourceOwner owner = CurrentResourceOwner;

	if (likely(entry != NULL) && likely(entry->owner == owner) &&
		likely(entry->owned > 0) && likely(owner == OpenPinOwner))
		entry->owned--;
	else
		ResourceOwnerForgetBuffer(owner, buffer);

	return entry;
}

#endif							/* BUF_OWNER_H */
