/*
 * guard.c
 *		Running a benchmark so that, however it ends, it leaves nothing.
 *
 * The server's own subtransaction abort releases pins and locks.  What it
 * does not know of, such as scratch pages, is undone by callbacks on a memory
 * context below the subtransaction's.  Those run on backend exit too, which a
 * PG_FINALLY block would not.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lock.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "common/guard.h"
#include "common/layout.h"

#define MAX_ATTEMPTS 5

/* "pinb", "ench" */
#define LOCK_KEY_1 0x70696E62
#define LOCK_KEY_2 0x656E6368

typedef struct GuardedCall
{
	void (*body)(void *arg);
	void *arg;
} GuardedCall;

static MemoryContext guard_context;
static bool leader_has_lock;

void
on_guard_exit(void (*cleanup)(void *arg), void *arg)
{
	MemoryContextCallback *callback =
		MemoryContextAlloc(guard_context, sizeof(MemoryContextCallback));

	callback->func = cleanup;
	callback->arg = arg;
	MemoryContextRegisterResetCallback(guard_context, callback);
}

static void
release_run_lock(void *tag)
{
	LockRelease(tag, ExclusiveLock, true);
}

/*
 * Runs go one at a time, so that together they hold no more of the pool than
 * one may, and do not disturb each other's figures.  The tag names no
 * database, so it is the same in all.  It is a session lock because it must
 * outlast the abort, until the scratch pages are dropped.
 */
static void
take_run_lock(void)
{
	LOCKTAG *tag = palloc(sizeof(LOCKTAG));

	SET_LOCKTAG_ADVISORY(*tag, InvalidOid, LOCK_KEY_1, LOCK_KEY_2, 2);
	(void) LockAcquire(tag, ExclusiveLock, true, false);
	on_guard_exit(release_run_lock, tag);
}

ErrorData *
try_in_subtransaction(void (*body)(void *arg), void *arg, bool commit)
{
	MemoryContext caller_context = CurrentMemoryContext;
	ResourceOwner caller_owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		body(arg);
		if (commit)
			ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller_context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	if (error != NULL || !commit)
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller_context);
	CurrentResourceOwner = caller_owner;
	return error;
}

static void
attempt(void *arg)
{
	const GuardedCall *call = arg;

	guard_context = AllocSetContextCreate(CurTransactionContext, "pin_bench",
										  ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(guard_context);

	if (!leader_has_lock)
		take_run_lock();
	call->body(call->arg);

	MemoryContextSwitchTo(CurTransactionContext);
	MemoryContextDelete(guard_context);
}

void
run_guarded(void (*body)(void *arg), void *arg)
{
	for (int i = 0; i < MAX_ATTEMPTS; i++)
	{
		/* Committing makes the server warn of any pin that the body leaked. */
		ErrorData *error =
			try_in_subtransaction(attempt, &(GuardedCall){body, arg}, true);

		if (error == NULL)
			return;
		if (!is_scratch_page_lost(error))
			ReThrowError(error);
	}
	report_pages_evicted();
}

void
guard_under_leader(void)
{
	leader_has_lock = true;
}
