/*-------------------------------------------------------------------------
 *
 * test_buffer_hint.c
 *	  Lose the races of PinBufferByHint() on purpose.
 *
 * An injection point stops a read between its first look at a buffer and its
 * pin.  There this backend does what another might have done.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_buffer_hint/test_buffer_hint.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"
#include "utils/injection_point.h"
#include "utils/rel.h"

PG_MODULE_MAGIC;

#define BEFORE_PIN	"buffer-hint-before-pin"
#define AFTER_PIN	"buffer-hint-after-pin"

#ifdef SERIES_SINCE_18
extern PGDLLEXPORT void hint_race(const char *name, const void *data, void *arg);
#else
extern PGDLLEXPORT void hint_race(const char *name, const void *data);
#endif

/* The race to lose next, if race_rel is set */
static Relation race_rel;
static BufferAccessStrategy race_ring;
static Buffer race_buffer;
static bool race_reuses;

/* Has a hint led to a pin since then? */
static bool pinned_by_hint;

static void
evict_relation(Relation rel)
{
	SMgrRelation smgr = RelationGetSmgr(rel);

	FlushRelationBuffers(rel);
	DropRelationsAllBuffers(&smgr, 1);
}

static Buffer
load_block(Relation rel, BlockNumber block)
{
	Buffer		buffer;

	buffer = ReadBufferExtended(rel, MAIN_FORKNUM, block, RBM_NORMAL, race_ring);
	ReleaseBuffer(buffer);
	return buffer;
}

static void
reach_point(const char *name)
{
	Relation	rel = race_rel;

	if (strcmp(name, AFTER_PIN) == 0)
		pinned_by_hint = true;
	else if (rel != NULL)
	{
		race_rel = NULL;
		if (!race_reuses)
			evict_relation(rel);
		else if (load_block(rel, 1) != race_buffer)
			elog(ERROR, "the ring did not reuse its buffer");
		pinned_by_hint = false;
	}
}

#ifdef SERIES_SINCE_18
void
hint_race(const char *name, const void *data, void *arg)
{
	reach_point(name);
}
#else
void
hint_race(const char *name, const void *data)
{
	reach_point(name);
}
#endif

/*
 * Read block 0 while its buffer is emptied, or is given to block 1.
 */
PG_FUNCTION_INFO_V1(read_in_race);
Datum
read_in_race(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessExclusiveLock);
	Buffer		buffer;

	evict_relation(rel);
	race_ring = GetAccessStrategyWithSize(BAS_BULKREAD, BLCKSZ / 1024);
	race_buffer = load_block(rel, 0);
	race_reuses = PG_GETARG_BOOL(1);

	InjectionPointAttach(BEFORE_PIN, "test_buffer_hint", "hint_race", NULL, 0);
	InjectionPointAttach(AFTER_PIN, "test_buffer_hint", "hint_race", NULL, 0);
	PG_TRY();
	{
		race_rel = rel;
		buffer = ReadBuffer(rel, 0);
		if (race_rel != NULL)
			elog(ERROR, "the read did not use a hint");
	}
	PG_FINALLY();
	{
		race_rel = NULL;
		InjectionPointDetach(BEFORE_PIN);
		InjectionPointDetach(AFTER_PIN);
	}
	PG_END_TRY();

	elog(NOTICE, "got block %u; the stale buffer was %s",
		 BufferGetBlockNumber(buffer), pinned_by_hint ? "pinned" : "left alone");

	ReleaseBuffer(buffer);
	relation_close(rel, AccessExclusiveLock);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(read_block);
Datum
read_block(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);

	ReleaseBuffer(ReadBuffer(rel, PG_GETARG_INT32(1)));
	relation_close(rel, AccessShareLock);
	PG_RETURN_VOID();
}
