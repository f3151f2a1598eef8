/*
 * For bufmgr.c: the checks of a build with assertions, for any table.
 */

#ifdef USE_ASSERT_CHECKING
static int	BuffersLeaked;

static void
ReportBufferLeak(PrivateRefCountEntry *entry)
{
	char	   *description = DebugPrintBufferRefcount(entry->buffer);

	elog(WARNING, "buffer refcount leak: %s", description);
	pfree(description);
	BuffersLeaked++;
}
#endif

static void
CheckForBufferLeaks(void)
{
#ifdef USE_ASSERT_CHECKING
	BuffersLeaked = 0;
	VisitPrivateRefCountEntries(ReportBufferLeak);
	Assert(BuffersLeaked == 0);
#endif
}

static void
AssertEntryPermitsCatalogRead(PrivateRefCountEntry *entry)
{
	AssertNotCatalogBufferLock(entry->buffer, entry->lockmode);
}

void
AssertBufferLocksPermitCatalogRead(void)
{
	VisitPrivateRefCountEntries(AssertEntryPermitsCatalogRead);
}
