/*
 * hits.c
 *		Functions that read pages, to see what a server returns and counts.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "common/pg_prng.h"
#include "executor/instrument.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"
#include "utils/rel.h"

PG_FUNCTION_INFO_V1(widen_races);
PG_FUNCTION_INFO_V1(check_pages);
PG_FUNCTION_INFO_V1(check_block);
PG_FUNCTION_INFO_V1(replay_reads);

#define HELD 3

#if PG_VERSION_NUM >= 190000
#define read_state(desc) pg_atomic_read_u64(&(desc)->state)
#else
#define read_state(desc) pg_atomic_read_u32(&(desc)->state)
#endif

PGDLLEXPORT void nap_in_race(const char *name, const void *data, void *arg);

static pg_prng_state random_state;
static bool napping;

static uint32
random_below(uint32 limit)
{
	return pg_prng_uint64_range(&random_state, 0, limit - 1);
}

void
nap_in_race(const char *name, const void *data, void *arg)
{
	if (napping && random_below(12) == 0)
		pg_usleep(random_below(3000));
}

/* From now on, check_pages() stops for a while on either side of a pin. */
Datum
widen_races(PG_FUNCTION_ARGS)
{
	const char *points[] = {"buffer-hint-before-pin", "buffer-hint-after-pin"};

	for (int i = 0; i < lengthof(points); i++)
		InjectionPointAttach(points[i], "pin_bench", "nap_in_race", NULL, 0);
	PG_RETURN_VOID();
}

/* A page's first row starts with a bigint: the table's OID, and the block. */
static void
check_page(Relation rel, BlockNumber block, Buffer buffer)
{
	BufferDesc *desc = GetBufferDescriptor(buffer - 1);
	Page page = BufferGetPage(buffer);
	bool right = (read_state(desc) & BM_VALID) != 0 &&
				 BufTagMatchesRelFileLocator(&desc->tag, &rel->rd_locator) &&
				 desc->tag.blockNum == block;

	if (right)
	{
		HeapTupleHeader row;
		int64 mark;

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		row = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, 1));
		memcpy(&mark, (char *) row + row->t_hoff, sizeof(mark));
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		right = mark == ((int64) RelationGetRelid(rel) << 32 | block);
	}
	if (!right)
		elog(ERROR, "wrong page for block %u", block);
}

/* Read at random, with and without a ring, holding the last few pages. */
static void
read_at_random(Relation rel, int reads, bool check)
{
	BufferAccessStrategy ring = GetAccessStrategyWithSize(BAS_BULKREAD, 32);
	BlockNumber blocks = RelationGetNumberOfBlocks(rel);
	Buffer held[HELD] = {0};
	BlockNumber held_blocks[HELD] = {0};

	for (int i = 0; i < reads + HELD; i++)
	{
		int turn = i % HELD;

		CHECK_FOR_INTERRUPTS();
		if (i >= HELD)
		{
			if (check)
				check_page(rel, held_blocks[turn], held[turn]);
			ReleaseBuffer(held[turn]);
		}
		if (i >= reads)
			continue;

		/* Favour the first blocks, so that backends meet on them. */
		held_blocks[turn] = random_below(1 + random_below(blocks));
		held[turn] =
			ReadBufferExtended(rel, MAIN_FORKNUM, held_blocks[turn],
							   RBM_NORMAL, random_below(4) ? NULL : ring);
		if (check)
			check_page(rel, held_blocks[turn], held[turn]);
	}
}

Datum
check_pages(PG_FUNCTION_ARGS)
{
	Relation rel = relation_open(PG_GETARG_OID(0), AccessShareLock);

	pg_prng_seed(&random_state, PG_GETARG_INT32(2));
	napping = true;
	read_at_random(rel, PG_GETARG_INT32(1), true);
	relation_close(rel, AccessShareLock);
	PG_RETURN_VOID();
}

Datum
check_block(PG_FUNCTION_ARGS)
{
	Relation rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer buffer = ReadBuffer(rel, PG_GETARG_INT32(1));

	check_page(rel, PG_GETARG_INT32(1), buffer);
	ReleaseBuffer(buffer);
	relation_close(rel, AccessShareLock);
	PG_RETURN_VOID();
}

/* Read from a cold start.  Returns the counters, and each page's usage. */
Datum
replay_reads(PG_FUNCTION_ARGS)
{
	Relation rel = relation_open(PG_GETARG_OID(0), AccessExclusiveLock);
	SMgrRelation smgr = RelationGetSmgr(rel);
	char *usage = palloc0(RelationGetNumberOfBlocks(rel) + 1);
	BufferUsage before;

	FlushRelationBuffers(rel);
	DropRelationsAllBuffers(&smgr, 1);
	pg_prng_seed(&random_state, PG_GETARG_INT32(2));
	before = pgBufferUsage;
	VacuumCostActive = true;
	VacuumCostBalance = 0;
	read_at_random(rel, PG_GETARG_INT32(1), false);
	VacuumCostActive = false;

	memset(usage, '-', RelationGetNumberOfBlocks(rel));
	for (int i = 0; i < NBuffers; i++)
	{
		BufferDesc *desc = GetBufferDescriptor(i);

		if (BufTagMatchesRelFileLocator(&desc->tag, &rel->rd_locator))
			usage[desc->tag.blockNum] =
				"012345"[BUF_STATE_GET_USAGECOUNT(read_state(desc))];
	}
	relation_close(rel, AccessExclusiveLock);
	PG_RETURN_TEXT_P(cstring_to_text(psprintf(
		"%d hits, %d reads, cost %d, usage %s",
		(int) (pgBufferUsage.shared_blks_hit - before.shared_blks_hit),
		(int) (pgBufferUsage.shared_blks_read - before.shared_blks_read),
		VacuumCostBalance, usage)));
}
