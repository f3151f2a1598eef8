/*-------------------------------------------------------------------------
 *
 * buf_owner.c
 *	  Which ResourceOwner each of this backend's shared pins belongs to.
 *
 * A buffer is nearly always pinned under one owner at a time.  Its private
 * refcount entry names that owner, counts the owner's pins, and is on the
 * owner's list.  We call those pins "listed".  Taking or dropping one needs no
 * search of the owner, and releasing an owner costs nothing for the pins that
 * others hold.  Any other owner's pins on the buffer are ordinary items in
 * that owner.
 *
 * An entry stays on the list when its count drops to zero, and even while it
 * is free, since its next pin will probably be the same owner's.
 *
 * No pin may be taken or dropped once its owner's release has started.  To
 * check that without a call, we remember the last owner that passed the check
 * in OpenPinOwner, which resowner.c resets when it starts to release or delete
 * any owner.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_owner.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/buf_owner.h"

ResourceOwner OpenPinOwner = NULL;

/*
 * The slow path of ReservePinOwner().
 */
void
OpenCurrentPinOwner(void)
{
	/* No room is needed, but this raises the usual error. */
	if (ResourceOwnerGetListedPins(CurrentResourceOwner) == NULL)
		ResourceOwnerEnlarge(CurrentResourceOwner);

	OpenPinOwner = CurrentResourceOwner;
}

/*
 * The slow path of AddPrivatePin(): the entry is not the current owner's.
 *
 * The newcomer is likelier than the entry's owner to want another pin, so it
 * takes the entry over, unless that means moving several pins.
 */
void
AddPinOfOtherOwner(PrivateRefCountEntry *entry)
{
	ResourceOwner owner = CurrentResourceOwner;

	if (entry->owned == 1 && ResourceOwnerGetListedPins(entry->owner) != NULL)
	{
		ResourceOwnerEnlarge(entry->owner);
		ResourceOwnerRememberBuffer(entry->owner, entry->buffer);
		entry->owned = 0;

		/* Someone may have been counting on the room that we just took. */
		ResourceOwnerEnlarge(entry->owner);
	}

	if (entry->owned == 0)
	{
		UnlistPrivateRefCountEntry(entry);
		dlist_push_head(ResourceOwnerGetListedPins(owner), &entry->owner_link);
		entry->owner = owner;
		entry->owned = 1;
	}
	else
	{
		ResourceOwnerEnlarge(owner);
		ResourceOwnerRememberBuffer(owner, entry->buffer);
	}
}

/*
 * Take a listed pin from an owner.  Returns false if it has none.
 */
bool
ForgetListedPin(ResourceOwner owner, Buffer buffer)
{
	PrivateRefCountEntry *entry;

	if (buffer <= InvalidBuffer)
		return false;			/* only shared buffers are listed */

	entry = GetPrivateRefCountEntry(buffer);
	if (entry == NULL || entry->owner != owner || entry->owned == 0)
		return false;

	entry->owned--;
	return true;
}

/*
 * Release an owner's listed pins, just as resowner.c releases its items.
 */
void
ReleaseListedPins(dlist_head *pins, bool printLeakWarnings)
{
#ifdef SERIES_SINCE_19
	const ResourceOwnerDesc *kind = &buffer_resowner_desc;
#else
	const ResourceOwnerDesc *kind = &buffer_pin_resowner_desc;
#endif

	while (!dlist_is_empty(pins))
	{
		PrivateRefCountEntry *entry;

		entry = dlist_head_element(PrivateRefCountEntry, owner_link, pins);
		if (entry->owned == 0)
		{
			UnlistPrivateRefCountEntry(entry);
			continue;
		}

		if (printLeakWarnings)
		{
			char	   *description;

			description = kind->DebugPrint(Int32GetDatum(entry->buffer));
			elog(WARNING, "resource was not closed: %s", description);
			pfree(description);
		}

		/* Forget it first, in case releasing it fails. */
		entry->owned--;
		kind->ReleaseResource(Int32GetDatum(entry->buffer));
	}
}

/*
 * Empty the list of an owner that is being deleted.  If it was never
 * released its pins are leaked, but no entry may go on pointing to it.
 */
void
AbandonListedPins(dlist_head *pins)
{
	while (!dlist_is_empty(pins))
	{
		PrivateRefCountEntry *entry;

		entry = dlist_head_element(PrivateRefCountEntry, owner_link, pins);
		Assert(entry->owned == 0);
		entry->owned = 0;
		UnlistPrivateRefCountEntry(entry);
	}
}
