/*
 * owner_resowner.h
 *		Ownership: every pin is an item in its ResourceOwner.
 */
#ifndef REFCOUNT_OWNER_RESOWNER_H
#define REFCOUNT_OWNER_RESOWNER_H
#ifndef REFCOUNT_TABLE_ALONE

#include "storage/buf_internals.h"
#include "utils/resowner.h"

#include "count.h"

static inline void
ReservePinOwner(void)
{
	ResourceOwnerEnlarge(CurrentResourceOwner);
}

static inline void
AddPrivatePin(PrivateRefCountEntry *entry)
{
	check_refcount_limit(entry);
	entry->refcount++;
	ResourceOwnerRememberBuffer(CurrentResourceOwner, entry->buffer);
}

static inline PrivateRefCountEntry *
ForgetPinOwner(Buffer buffer)
{
	ResourceOwnerForgetBuffer(CurrentResourceOwner, buffer);
	return GetPrivateRefCountEntry(buffer, false);
}

#endif /* REFCOUNT_TABLE_ALONE */
#endif /* REFCOUNT_OWNER_RESOWNER_H */
