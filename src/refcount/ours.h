/*
 * ours.h
 *		A sparse chained table, with room for each pin's owner in its entry.
 *
 * This fits the table of the patch series to parts/interface.h.  In a server,
 * "ours" is the whole series, and this file plays no part.
 */
#define SERIES_OWNER
#if PG_VERSION_NUM >= 190000
#define SERIES_SINCE_19
#else
#define REFCOUNT_NO_LOCKMODE
#endif

#define REFCOUNT_MAX PG_INT32_MAX

#include "parts/interface.h"

/* Declared static first, they cannot be mistaken for a patched server's. */
REFCOUNT_API void InitPrivateRefCounts(MemoryContext context);
REFCOUNT_API void GrowPrivateRefCounts(void);
REFCOUNT_API void TrimPrivateRefCounts(void);
#ifdef USE_ASSERT_CHECKING
REFCOUNT_API void VisitPrivateRefCountEntries(RefCountVisitor visit);
#endif

#include "parts/ours/buf_refcount.c" /* NOLINT(bugprone-suspicious-include) */

#define GetPrivateRefCountEntry(buffer, ...) GetPrivateRefCountEntry(buffer)

#ifdef REFCOUNT_SURVEY
static inline int
SurveyPrivateRefCounts(RefCountReporter report)
{
	int count = PrivateRefCounts.mask + 1;

	for (int i = 0; i < count; i++)
	{
		int probes = 0;

		for (PrivateRefCountEntry *entry = PrivateRefCounts.buckets[i]; entry;
			 entry = entry->next)
			report((RefCountPlace) {entry->buffer, false, i, i, ++probes});
	}
	return count;
}
#endif

#include "parts/owner_resowner.h"
