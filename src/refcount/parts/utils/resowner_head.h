/*
 * resowner_head.h
 *		The part of a ResourceOwner that the buffer manager uses directly.
 *
 * Pins come and go too often to be worth a call and a search each, so an
 * owner keeps most of its pins as a list of private refcount entries.
 */
#ifndef RESOWNER_HEAD_H
#define RESOWNER_HEAD_H

#include "lib/ilist.h"
#include "storage/buf.h"
#include "utils/resowner.h"

/* The first member of struct ResourceOwnerData. */
typedef struct ResourceOwnerHead
{
	dlist_head pins;
	bool releasing; /* nothing may be remembered or forgotten */
} ResourceOwnerHead;

static inline ResourceOwnerHead *
ResourceOwnerGetHead(ResourceOwner owner)
{
	return (ResourceOwnerHead *) owner;
}

/* in the buffer manager */
extern bool ForgetListedPin(ResourceOwner owner, Buffer buffer);
extern void ReleaseListedPins(ResourceOwner owner, bool warn);
extern void AbandonListedPins(ResourceOwner owner);
extern bool IsBufferPinKind(const ResourceOwnerDesc *kind);

#endif /* RESOWNER_HEAD_H */
