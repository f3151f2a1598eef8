/*
 * owner_in_entry.h
 *		Ownership: an entry records the pins of one ResourceOwner.
 *
 * A buffer is nearly always pinned under one owner at a time.  The entry names
 * that "owner", counts its pins in "owned", and is on its list by "owner_link",
 * so releasing an owner costs nothing for the pins that others hold.  Any
 * other owner's pins are ordinary items in that owner.
 *
 * An entry that is not on a list has no owner, and "owned" is zero.
 */
#ifndef REFCOUNT_OWNER_IN_ENTRY_H
#define REFCOUNT_OWNER_IN_ENTRY_H
#ifndef REFCOUNT_TABLE_ALONE

#include "storage/buf_internals.h"
#include "utils/resowner_head.h"

#include "count.h"

#if PG_VERSION_NUM >= 190000
#define BUFFER_PIN_KIND (&buffer_resowner_desc)
#else
#define BUFFER_PIN_KIND (&buffer_pin_resowner_desc)
#endif

static inline bool
owner_is_releasing(ResourceOwner owner)
{
	return ResourceOwnerGetHead(owner)->releasing;
}

static inline void
list_first_pin(PrivateRefCountEntry *entry, ResourceOwner owner)
{
	entry->owner = owner;
	entry->owned = 1;
	dlist_push_head(&ResourceOwnerGetHead(owner)->pins, &entry->owner_link);
}

static inline void
unlist_pin(PrivateRefCountEntry *entry)
{
	if (likely(--entry->owned == 0))
	{
		entry->owner = NULL;
		dlist_delete(&entry->owner_link);
	}
}

/*
 * A second owner wants a pin.  It is likelier than the first to want another,
 * so it takes the entry over if that means moving just one pin.
 */
static pg_noinline void
add_second_owner(PrivateRefCountEntry *entry, ResourceOwner owner)
{
	ResourceOwner first = entry->owner;

	if (entry->owned > 1 || owner_is_releasing(first))
	{
		ResourceOwnerEnlarge(owner);
		ResourceOwnerRememberBuffer(owner, entry->buffer);
		return;
	}

	ResourceOwnerEnlarge(first);
	ResourceOwnerRememberBuffer(first, entry->buffer);
	unlist_pin(entry);

	/* Someone else may have been counting on the room that we took. */
	ResourceOwnerEnlarge(first);
	list_first_pin(entry, owner);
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
	if (likely(entry->owner == NULL))
		list_first_pin(entry, owner);
	else if (likely(entry->owner == owner))
		entry->owned++;
	else
		add_second_owner(entry, owner);
	entry->refcount++;
}

static inline PrivateRefCountEntry *
ForgetPinOwner(Buffer buffer)
{
	PrivateRefCountEntry *entry = GetPrivateRefCountEntry(buffer, false);
	ResourceOwner owner = CurrentResourceOwner;

	if (likely(entry != NULL && entry->owner == owner &&
			   !owner_is_releasing(owner)))
		unlist_pin(entry);
	else
		ResourceOwnerForgetBuffer(owner, buffer); /* or fails, as it should */
	return entry;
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

		if (warn)
		{
			char *description = BUFFER_PIN_KIND->DebugPrint(pin);

			elog(WARNING, "resource was not closed: %s", description);
			pfree(description);
		}
		unlist_pin(entry);
		BUFFER_PIN_KIND->ReleaseResource(pin);
	}
}

/* An owner deleted too soon leaks its pins; it must not leave us pointers. */
void
AbandonListedPins(ResourceOwner owner)
{
	dlist_head *pins = &ResourceOwnerGetHead(owner)->pins;

	Assert(dlist_is_empty(pins));
	while (!dlist_is_empty(pins))
		unlist_pin(dlist_head_element(PrivateRefCountEntry, owner_link, pins));
}

bool
IsBufferPinKind(const ResourceOwnerDesc *kind)
{
	return kind == BUFFER_PIN_KIND;
}

#endif /* REFCOUNT_TABLE_ALONE */
#endif /* REFCOUNT_OWNER_IN_ENTRY_H */
