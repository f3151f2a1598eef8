/*
 * layout.c
 *		Which block of which relation each of a run's pages is.
 */
#include "postgres.h"

#include "access/xlogutils.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "common/layout.h"

/* An OID that no tablespace has.  Runs share it, being one at a time. */
#define SCRATCH_TABLESPACE 9
#define SCRATCH_PATH "pg_tblspc/" CppAsString2(SCRATCH_TABLESPACE) "/"

#define FRESH_RELATION 1

const char *const pool_names[] = {"fresh", "aged", NULL};

int64
layout_number(const PageLayout *layout, const BufferTag *tag)
{
	RelFileLocator locator = BufTagGetRelFileLocator(tag);
	RelFileLocator first = layout->rels[0]->rd_locator;
	uint32 relation = LOCATOR_RELATION(locator) - LOCATOR_RELATION(first);
	int64 block = (int64) tag->blockNum - layout->first_block;

	if (relation >> layout->relation_bits != 0 || block < 0 ||
		tag->forkNum != MAIN_FORKNUM ||
		!RelFileLocatorEquals(locator, layout->rels[relation]->rd_locator))
		return -1;

	return ((block / EXTENT_PAGES << layout->relation_bits) + relation) *
			   EXTENT_PAGES +
		   block % EXTENT_PAGES;
}

Relation
open_without_catalog(RelFileLocator locator)
{
	Relation rel = CreateFakeRelcacheEntry(locator);

	/* Counting a hit is part of a pin's cost. */
	rel->pgstat_info = palloc0(sizeof(*rel->pgstat_info));

	/* Have it opened on first use, for the backend that is set by then. */
	rel->rd_smgr = NULL;
	return rel;
}

static Relation
open_scratch_number(Oid number)
{
	return open_without_catalog(
		(RelFileLocator){SCRATCH_TABLESPACE, InvalidOid, number});
}

Relation
open_scratch(bool local)
{
	Relation rel = open_scratch_number(FRESH_RELATION);

	if (local)
	{
		rel->rd_rel->relpersistence = RELPERSISTENCE_TEMP;
		rel->rd_backend = MyProcNumber;
		rel->rd_islocaltemp = true;
	}
	return rel;
}

PageLayout
scratch_layout(PoolKind pool, uint32 seed, bool local)
{
	PageLayout layout = {.scratch = true};
	uint32 luck = hash_bytes_uint32(seed);

	if (pool == POOL_FRESH)
	{
		layout.first_block = luck / 4;
		layout.rels[0] = open_scratch(local);
		return layout;
	}

	/* The tags tell a later run which seed the pool was aged by. */
	layout.relation_bits = AGED_RELATION_BITS;
	for (int i = 0; i < (int) lengthof(layout.rels); i++)
		layout.rels[i] =
			open_scratch_number(FRESH_RELATION + 1 + luck / 2 + i);
	return layout;
}

/*
 * One pin at a time: holding many would grow the backend's refcount table,
 * which never shrinks, and so change what is measured.
 */
Buffer
touch_page(const PageLayout *layout, uint32 number)
{
	PageAddress page = layout_address(layout, number);
	Buffer buffer;

	CHECK_FOR_INTERRUPTS();
	buffer = ReadBufferExtended(
		page.rel, MAIN_FORKNUM, page.block,
		layout->scratch ? RBM_ZERO_AND_LOCK : RBM_NORMAL, NULL);

	if (layout->scratch)
		UnlockReleaseBuffer(buffer);
	else
		ReleaseBuffer(buffer);
	return buffer;
}

bool
is_scratch_tag(const BufferTag *tag)
{
	return LOCATOR_TABLESPACE(BufTagGetRelFileLocator(tag)) ==
		   SCRATCH_TABLESPACE;
}

bool
is_aged_tag(const BufferTag *tag)
{
	return is_scratch_tag(tag) &&
		   LOCATOR_RELATION(BufTagGetRelFileLocator(tag)) != FRESH_RELATION;
}

bool
is_scratch_page_lost(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_UNDEFINED_FILE &&
		   strstr(error->message, SCRATCH_PATH) != NULL;
}

void
report_pages_evicted(void)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
			errmsg("the run's pages keep being evicted from the buffer pool"),
			errhint("Ask for fewer pages, or run when the server is less "
					"busy."));
}
