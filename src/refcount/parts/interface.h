/*
 * interface.h
 *		What the buffer manager asks of its private refcounts.
 *
 * There is one PrivateRefCountEntry for each shared buffer that this backend
 * has pinned.  Callers use its "buffer", "refcount" and "lockmode".  A pointer
 * to an entry lasts until an entry is next reserved, made, moved or forgotten.
 * All other state is in the variable PrivateRefCounts.
 *
 * InitPrivateRefCounts(context)
 *		Start empty; take all memory from "context".
 * ReservePrivateRefCountEntry()
 *		Make room for one entry.  Only this may allocate, and if that fails
 *		nothing is lost.
 * NewPrivateRefCountEntry(buffer)
 *		Use the room for a buffer that has no entry: unlocked, with no pins.
 * GetPrivateRefCountEntry(buffer, do_move)
 *		The buffer's entry, or NULL.  "do_move" says that it will be wanted
 *		again soon, and lets a successful lookup use up the room.
 * ForgetPrivateRefCountEntry(entry)
 *		Remove an entry with no pins.  Removing the newest gives its room back.
 * CountPrivateRefCountEntries()
 *		How many entries there are, or up to eight more.
 * VisitPrivateRefCountEntries(visit)
 *		Call a function, which changes nothing, on each entry.
 * TrimPrivateRefCounts()
 *		A transaction has ended: a chance to give memory back.
 *
 * Each pin also belongs to the ResourceOwner that was current when it was
 * taken.
 *
 * ReservePinOwner()
 *		Prepare the current owner for one more pin.
 * AddPrivatePin(entry)
 *		Count a pin, and record its owner.  This cannot fail for a first pin.
 * ForgetPinOwner(buffer)
 *		Take a pin from the current owner, or fail if it has none.  Returns the
 *		entry, whose refcount the caller then lowers.
 */
#ifndef REFCOUNT_INTERFACE_H
#define REFCOUNT_INTERFACE_H

#include "storage/buf.h"
#include "utils/memutils.h"

#ifdef REFCOUNT_BEHIND_CALLS
/* Callers may know no more of these functions than of another file's. */
#ifdef __clang__
#define REFCOUNT_API static __attribute__((noinline, used))
#else
#define REFCOUNT_API static __attribute__((noipa, used))
#endif
#define REFCOUNT_INLINE_API REFCOUNT_API
#else
#define REFCOUNT_API static pg_attribute_unused()
#define REFCOUNT_INLINE_API static inline
#endif

struct PrivateRefCountEntry;
typedef void (*RefCountVisitor)(struct PrivateRefCountEntry *entry);

#ifdef REFCOUNT_SURVEY
/*
 * Outside a server there is one more function, SurveyPrivateRefCounts(report),
 * which reports where each entry is and returns the table's number of slots.
 */
#include "place.h"
#endif

#endif /* REFCOUNT_INTERFACE_H */
