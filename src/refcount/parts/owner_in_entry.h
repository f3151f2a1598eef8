/*
 * owner_in_entry.h
 *		Ownership: an entry records the pins of one ResourceOwner.
 *
 * A buffer is nearly always pinned under one owner at a time.  The entry names
 * that "owner", counts its pins in "owned", and is on its list by "owner_link",
 * so releasing an owner costs nothing for the pins that others hold.  Any
 * other owner's pins are ordinary items in that owner.
 *
 * An entry stays on the list when "owned" drops to zero, and even when it is
 * forgotten, since its next pin will probably be the same owner's.  So the
 * table must leave these fields alone, and unlist_entry() what it frees.
 */
#ifndef REFCOUNT_OWNER_IN_ENTRY_H
#define REFCOUNT_OWNER_IN_ENTRY_H
#ifndef REFCOUNT_TABLE_ALONE

#include "storage/buf_internals.h"
#include "utils/resowner_head.h"

#include "count.h"

#ifdef BM_LOCK_MASK
#define BUFFER_PIN_KIND (&buffer_resowner_desc)
#else
#define BUFFER_PIN_KIND (&buffer_pin_resowner_desc)
#endif

static inline bool
owner_is_releasing(ResourceOwner owner)
{
	return ResourceOwnerGetHead(owner)->releasing;
}

/* Make an entry's one listed pin an ordinary item of its owner. */
static void
hand_pin_to_owner(PrivateRefCountEntry *entry)
{
	ResourceOwnerEnlarge(entry->owner);
	ResourceOwnerRememberBuffer(entry->owner, entry->buffer);
	entry->owned = 0;

	/* Someone else may have been counting on the room that we took. */
	ResourceOwnerEnlarge(entry->owner);
}

/*
 * The newcomer is likelier than the entry's owner to want another pin, so it
 * takes the entry over, unless that means moving several pins.
 */
static pg_noinline void
add_pin_of_other_owner(PrivateRefCountEntry *entry, ResourceOwner owner)
{
	if (entry->owned == 1 && !owner_is_releasing(entry->owner))
		hand_pin_to_owner(entry);

	if (entry->owned == 0)
	{
		unlist_entry(entry);
		dlist_push_head(&ResourceOwnerGetHead(owner)->pins,
						&entry->owner_link);
		entry->owner = owner;
		entry->owned = 1;
	}
	else
	{
		ResourceOwnerEnlarge(owner);
		ResourceOwnerRememberBuffer(owner, entry->buffer);
	}
}

static inline void
ReservePinOwner(void)
{
	/* No room is needed, but this raises the usual error. */
	if (unlikely(owner_is_releasing(CurrentResourceOwner)))
		ResourceOwnerEnlarge(CurrentResourceOwner);
}

static inline void
AddPrivatePin(PrivateRefCountEntry *entry)
{
	ResourceOwner owner = CurrentResourceOwner;

	check_refcount_limit(entry);
	if (likely(entry->owner == owner))
		entry->owned++;
	else
		add_pin_of_other_owner(entry, owner);
	entry->refcount++;
}

static inline bool
has_listed_pin(PrivateRefCountEntry *entry, ResourceOwner owner)
{
	return likely(entry != NULL) && likely(entry->owner == owner) &&
		   likely(entry->owned > 0);
}

static inline PrivateRefCountEntry *
ForgetPinOwner(Buffer buffer)
{
	PrivateRefCountEntry *entry = GetPrivateRefCountEntry(buffer, false);
	ResourceOwner owner = CurrentResourceOwner;

	if (likely(has_listed_pin(entry, owner)) &&
		likely(!owner_is_releasing(owner)))
		entry->owned--;
	else
		ResourceOwnerForgetBuffer(owner, buffer); /* or fails, as it should */
	return entry;
}

/* For code outside the buffer manager that moves a pin to another owner. */
bool
ForgetListedPin(ResourceOwner owner, Buffer buffer)
{
	PrivateRefCountEntry *entry = GetPrivateRefCountEntry(buffer, false);

	if (!has_listed_pin(entry, owner))
		return false;
	entry->owned--;
	return true;
}

/* Release an owner's listed pins just as resowner.c releases its items. */
void
ReleaseListedPins(ResourceOwner owner, bool warn)
{
	dlist_head *pins = &ResourceOwnerGetHead(owner)->pins;

	while (!dlist_is_empty(pins))
	{
		PrivateRefCountEntry *entry =
			dlist_head_element(PrivateRefCountEntry, owner_link, pins);
		Datum pin = Int32GetDatum(entry->buffer);

		if (entry->owned == 0)
		{
			unlist_entry(entry);
			continue;
		}
		if (warn)
		{
			char *description = BUFFER_PIN_KIND->DebugPrint(pin);

			elog(WARNING, "resource was not closed: %s", description);
			pfree(description);
		}
		entry->owned--;
		BUFFER_PIN_KIND->ReleaseResource(pin);
	}
}

/* An owner deleted too soon leaks its pins; it must not leave us pointers. */
void
AbandonListedPins(ResourceOwner owner)
{
	dlist_head *pins = &ResourceOwnerGetHead(owner)->pins;

	while (!dlist_is_empty(pins))
	{
		PrivateRefCountEntry *entry =
			dlist_head_element(PrivateRefCountEntry, owner_link, pins);

		Assert(entry->owned == 0);
		entry->owned = 0;
		unlist_entry(entry);
	}
}

bool
IsBufferPinKind(const ResourceOwnerDesc *kind)
{
	return kind == BUFFER_PIN_KIND;
}

#endif /* REFCOUNT_TABLE_ALONE */
#endif /* REFCOUNT_OWNER_IN_ENTRY_H */
