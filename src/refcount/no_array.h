/*
 * no_array.h
 *		Simplehash alone, with 8-byte entries and no mixing.
 */
#define REFCOUNT_BEHIND_CALLS
#define REFCOUNT_PACKED
#define REFCOUNT_HASH(buffer) (buffer)

#include "parts/table_simplehash.h"

static RefCountTable *PrivateRefCounts;

REFCOUNT_API void
InitPrivateRefCounts(MemoryContext context)
{
	PrivateRefCounts = table_create(context);
}

REFCOUNT_API void
ReservePrivateRefCountEntry(void)
{
	table_make_room(PrivateRefCounts);
}

REFCOUNT_API PrivateRefCountEntry *
NewPrivateRefCountEntry(Buffer buffer)
{
	return table_add(PrivateRefCounts,
					 (PrivateRefCountEntry) {.buffer = buffer});
}

REFCOUNT_API PrivateRefCountEntry *
GetPrivateRefCountEntry(Buffer buffer, bool do_move)
{
	return table_find(PrivateRefCounts, buffer);
}

REFCOUNT_API void
ForgetPrivateRefCountEntry(PrivateRefCountEntry *entry)
{
	Assert(entry->refcount == 0);
	table_remove(PrivateRefCounts, entry);
}

REFCOUNT_API uint32
CountPrivateRefCountEntries(void)
{
	return PrivateRefCounts->members;
}

REFCOUNT_API void
VisitPrivateRefCountEntries(RefCountVisitor visit)
{
	table_visit(PrivateRefCounts, visit);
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
	return table_survey(PrivateRefCounts, 0, report);
}
#endif

#include "parts/owner_resowner.h"
