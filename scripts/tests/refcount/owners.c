/*
 * owners.c
 *		Functions that misuse pins, to see what a server's owners do about it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/buffers.h"

PG_FUNCTION_INFO_V1(take_pins);
PG_FUNCTION_INFO_V1(pinned_buffers);
PG_FUNCTION_INFO_V1(owner_script);

#if PG_VERSION_NUM >= 190000
#define buffer_pin_resowner_desc buffer_resowner_desc
#endif

static Buffer watched;
static StringInfoData seen;

/* Pin a relation's first blocks, and leave them pinned. */
Datum
take_pins(PG_FUNCTION_ARGS)
{
	Relation rel = relation_open(PG_GETARG_OID(0), AccessShareLock);

	for (int block = 0; block < PG_GETARG_INT32(1); block++)
		for (int i = 0; i < PG_GETARG_INT32(2); i++)
			ReadBuffer(rel, block);
	relation_close(rel, AccessShareLock);
	PG_RETURN_VOID();
}

Datum
pinned_buffers(PG_FUNCTION_ARGS)
{
	Relation rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	int count = 0;

	for (int i = 0; i < NBuffers; i++)
		count += shared_refcount(i + 1) > 0 &&
				 BufTagMatchesRelFileLocator(&GetBufferDescriptor(i)->tag,
											 &rel->rd_locator);
	relation_close(rel, AccessShareLock);
	PG_RETURN_INT32(count);
}

static void
note_pinned(Datum unused)
{
	appendStringInfo(&seen, "%d", shared_refcount(watched));
}

/* Released just before the pins, and just after. */
static const ResourceOwnerDesc witnesses[] = {
	{"before", RESOURCE_RELEASE_BEFORE_LOCKS, RELEASE_PRIO_BUFFER_PINS - 1,
	 note_pinned},
	{"after", RESOURCE_RELEASE_BEFORE_LOCKS, RELEASE_PRIO_BUFFER_PINS + 1,
	 note_pinned},
};

static void
release_owner(ResourceOwner owner, bool commit)
{
	for (ResourceReleasePhase phase = RESOURCE_RELEASE_BEFORE_LOCKS;
		 phase <= RESOURCE_RELEASE_AFTER_LOCKS; phase++)
		ResourceOwnerRelease(owner, phase, commit, false);
}

/*
 * Act on block 0, a character at a time.  Returns a digit for each time that
 * a "?" or a witness looked whether it was pinned.
 */
Datum
owner_script(PG_FUNCTION_ARGS)
{
	Relation rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	ResourceOwner caller = CurrentResourceOwner;
	ResourceOwner owners[3];

	for (int i = 0; i < lengthof(owners); i++)
		owners[i] = ResourceOwnerCreate(caller, "script");
	initStringInfo(&seen);
	watched = ReadBuffer(rel, 0);
	ReleaseBuffer(watched);

	for (const char *step = text_to_cstring(PG_GETARG_TEXT_PP(1)); *step;
		 step++)
	{
		if (*step >= 'A' && *step <= 'C')
			CurrentResourceOwner = owners[*step - 'A'];
		else if (*step == '+')
			ReadBuffer(rel, 0);
		else if (*step == 'i')
			IncrBufferRefCount(watched);
		else if (*step == '-')
			ReleaseBuffer(watched);
		else if (*step == 'a' || *step == 'c')
			release_owner(CurrentResourceOwner, *step == 'c');
		else if (*step == 'k')
			ResourceOwnerReleaseAllOfKind(CurrentResourceOwner,
										  &buffer_pin_resowner_desc);
		else if (*step == 'm')
		{
			/* Move a pin to C. */
			ResourceOwnerEnlarge(owners[2]);
			ResourceOwnerForgetBuffer(CurrentResourceOwner, watched);
			ResourceOwnerRememberBuffer(owners[2], watched);
		}
		else if (*step == 'n')
			ResourceOwnerNewParent(owners[1], owners[0]); /* nest B in A */
		else if (*step == '?')
			note_pinned(0);
		else if (*step == 'w')
			for (int i = 0; i < lengthof(witnesses); i++)
			{
				ResourceOwnerEnlarge(CurrentResourceOwner);
				ResourceOwnerRemember(CurrentResourceOwner, 0, &witnesses[i]);
			}
	}

	CurrentResourceOwner = caller;
	for (int i = lengthof(owners) - 1; i >= 0; i--)
	{
		release_owner(owners[i], false);
		ResourceOwnerDelete(owners[i]);
	}
	relation_close(rel, AccessShareLock);
	PG_RETURN_TEXT_P(cstring_to_text(seen.data));
}
