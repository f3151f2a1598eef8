/*
 * probes.c
 *		Finding out by experiment what a pin does on this server.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/guard.h"
#include "common/probes.h"
#include "common/working_set.h"

/*
 * More than any version's ResourceOwner keeps in its array, and fewer than
 * would grow the refcount table and so disturb later runs.
 */
#define PROBE_PINS 72

/* More than a backend may hold. */
#define PROBE_LOCKS 1024

/* A patch may find a page quickly only once it has found it slowly. */
#define PROBE_TOUCHES 3

typedef struct LockProbe
{
	LWLock locks[PROBE_LOCKS];
	int wanted;
	int held;
	Relation rel; /* to read once they are held, or NULL */
} LockProbe;

static int64
top_memory_used(void)
{
	MemoryContextCounters totals = {0};

	TopMemoryContext->methods->stats(TopMemoryContext, NULL, NULL, &totals,
									 false);
	return totals.totalspace - totals.freespace;
}

/* The size that a ResourceOwner has after it has held so many pages. */
static int64
owner_size_after(const WorkingSet *set, int count)
{
	ResourceOwner parent = CurrentResourceOwner;
	ResourceOwner owner = ResourceOwnerCreate(parent, "pin_bench probe");
	Buffer held[PROBE_PINS];
	int64 before;

	CurrentResourceOwner = owner;
	for (int i = 0; i < count; i++)
	{
		PageAddress page = working_set_page(set, i);

		held[i] = ReadBuffer(page.rel, page.block);
	}
	for (int i = 0; i < count; i++)
		ReleaseBuffer(held[i]);
	CurrentResourceOwner = parent;

	before = top_memory_used();
	ResourceOwnerDelete(owner);
	return before - top_memory_used();
}

/*
 * A patch can keep a pin's owner somewhere else, and then the ResourceOwner's
 * cost is no part of a pin's.  An owner is opaque, but it grows when used.
 */
static void
watch_owner_grow(void *result)
{
	WorkingSet *set = working_set_open(&(PageSource){0});

	working_set_load(set, PROBE_PINS, 1);
	*(bool *) result =
		owner_size_after(set, PROBE_PINS) > owner_size_after(set, 0);
	working_set_close(set);
}

bool
probe_pins_use_resowner(bool *result)
{
	if (pool_share(false) < PROBE_PINS)
		return false;
	run_guarded(watch_owner_grow, result);
	return true;
}

static void
take_locks_and_read(void *arg)
{
	LockProbe *probe = arg;

	for (int i = 0; probe->rel != NULL && i < PROBE_TOUCHES; i++)
		ReleaseBuffer(ReadBuffer(probe->rel, 0));

	for (probe->held = 0; probe->held < probe->wanted; probe->held++)
	{
		LWLockInitialize(&probe->locks[probe->held], BORROWED_TRANCHE);
		LWLockAcquire(&probe->locks[probe->held], LW_SHARED);
	}
	if (probe->rel != NULL)
		ReleaseBuffer(ReadBuffer(probe->rel, 0));
	for (int i = probe->held - 1; i >= 0; i--)
		LWLockRelease(&probe->locks[i]);
}

static bool
takes_too_many_locks(LockProbe *probe)
{
	ErrorData *error =
		try_in_subtransaction(take_locks_and_read, probe, false);

	if (error != NULL && error->sqlerrcode != ERRCODE_INTERNAL_ERROR)
		ReThrowError(error);
	return error != NULL;
}

/* With as many LWLocks held as a backend may, a hit that takes one fails. */
bool
probe_pins_lock_mapping(void)
{
	LockProbe *probe = palloc0(sizeof(LockProbe));
	bool locks = true;

	probe->wanted = PROBE_LOCKS;
	if (takes_too_many_locks(probe))
	{
		probe->wanted = probe->held;
		probe->rel = relation_open(RelationRelationId, AccessShareLock);
		locks = takes_too_many_locks(probe);
		relation_close(probe->rel, AccessShareLock);
	}
	pfree(probe);
	return locks;
}
