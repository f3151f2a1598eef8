/*
 * subxact_end.c
 *		The time to abort a subtransaction that holds a pin, in ns, while its
 *		parent holds many.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "fmgr.h"

#include "common/compat.h"
#include "common/timing.h"

PG_FUNCTION_INFO_V1(subxact_end);

#define ABORTS 2001

Datum
subxact_end(PG_FUNCTION_ARGS)
{
	Relation rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	int count = PG_GETARG_INT32(1);
	Buffer *held = palloc(count * sizeof(Buffer));
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	double samples[ABORTS];

	for (int i = 0; i < count; i++)
		held[i] = ReadBuffer(rel, i + 1);

	for (int i = 0; i < ABORTS; i++)
	{
		int64 start;

		BeginInternalSubTransaction(NULL);
		ReadBuffer(rel, 0);
		start = now_ns();
		RollbackAndReleaseCurrentSubTransaction();
		samples[i] = now_ns() - start;
		MemoryContextSwitchTo(context);
		CurrentResourceOwner = owner;
	}

	for (int i = 0; i < count; i++)
		ReleaseBuffer(held[i]);
	relation_close(rel, AccessShareLock);
	PG_RETURN_FLOAT8(summarize(samples, ABORTS).median);
}
