/*
 * pages.c
 *		The pages that a benchmark pins: scratch ones, or a relation's.
 *
 * Scratch pages belong to a relation that has no catalog entry and no file.
 * They are zeroed in their buffers, never dirtied, and dropped at the end, so
 * they need no write access and work on a standby.  One that is evicted cannot
 * be read back, and the run starts again.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogutils.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/guc.h"

#include "common/compat.h"
#include "common/guard.h"
#include "common/pages.h"

/*
 * An OID that no tablespace has.  All runs share the one scratch relation,
 * since they take turns; so a seed gives the same tags on every server.
 */
#define SCRATCH_TABLESPACE 9
#define SCRATCH_PATH "pg_tblspc/" CppAsString2(SCRATCH_TABLESPACE) "/"

#define MAX_LOAD_PASSES 10

static void
drop_scratch_from(Relation rel, BlockNumber first)
{
	ForkNumber fork = MAIN_FORKNUM;

	DropRelationBuffers(RelationGetSmgr(rel), &fork, 1, &first);
}

static void
close_scratch(void *arg)
{
	PageSource *source = arg;

	if (!source->keep)
		drop_scratch_from(source->rel, 0);
	RelationCloseSmgr(source->rel);
}

Relation
open_scratch(bool local)
{
	RelFileLocator locator = {SCRATCH_TABLESPACE, InvalidOid, 1};
	Relation rel = CreateFakeRelcacheEntry(locator);

	/* Count hits as a table would, but where no view will show them. */
	rel->pgstat_info = palloc0(sizeof(*rel->pgstat_info));

	if (local)
	{
		rel->rd_rel->relpersistence = RELPERSISTENCE_TEMP;
		rel->rd_backend = MyProcNumber;
		rel->rd_islocaltemp = true;
	}

	/* Have it opened on first use, for the backend just set. */
	rel->rd_smgr = NULL;
	return rel;
}

/* After an abort the server has closed it already. */
static void
close_relation(void *rel)
{
	if (IsTransactionState())
		relation_close(rel, AccessShareLock);
}

static void
refuse_relation(Relation rel, int sqlstate, const char *why, const char *hint)
{
	ereport(ERROR, errcode(sqlstate),
			errmsg("cannot pin pages of \"%s\": %s",
				   RelationGetRelationName(rel), why),
			errhint("%s", hint));
}

static Relation
open_relation(Oid relid, bool local)
{
	const char *use_scratch = "Name another relation, or none to use scratch "
							  "pages.";
	Relation rel = try_relation_open(relid, AccessShareLock);
	Oid table;

	if (rel == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid),
				errhint("%s", use_scratch));
	on_guard_exit(close_relation, rel);

	table = rel->rd_index ? rel->rd_index->indrelid : relid;
	if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		refuse_relation(rel, ERRCODE_INSUFFICIENT_PRIVILEGE,
						"permission denied",
						"You need SELECT on the table, or on an index's "
						"table.");

	if (!RELKIND_HAS_STORAGE(rel->rd_rel->relkind))
		refuse_relation(rel, ERRCODE_WRONG_OBJECT_TYPE, "it has no storage",
						"Name a table, an index or one partition.");

	if (RELATION_IS_OTHER_TEMP(rel))
		refuse_relation(rel, ERRCODE_FEATURE_NOT_SUPPORTED,
						"it is another session's temporary relation",
						use_scratch);

	if (!RelationIsPermanent(rel) && RecoveryInProgress())
		refuse_relation(rel, ERRCODE_FEATURE_NOT_SUPPORTED,
						"it is unlogged, and this server is a standby",
						use_scratch);

	if (RelationUsesLocalBuffers(rel) != local)
		refuse_relation(rel, ERRCODE_WRONG_OBJECT_TYPE,
						local ? "it is not temporary" : "it is temporary",
						"Layer \"local\" is for temporary relations, and "
						"the other layers are for the rest.");
	return rel;
}

/* Half, so that others always find a buffer that is not pinned. */
static int
pool_share(bool local)
{
	return (local ? num_temp_buffers : NBuffers) / 2;
}

PageSource *
pages_open(Oid relid, bool local)
{
	PageSource *source = palloc0(sizeof(PageSource));

	source->local = local;
	source->scratch = !OidIsValid(relid);
	source->capacity = pool_share(local);

	if (source->scratch)
	{
		source->rel = open_scratch(local);
		on_guard_exit(close_scratch, source);
	}
	else
	{
		BlockNumber size;

		source->rel = open_relation(relid, local);
		size = RelationGetNumberOfBlocks(source->rel);
		source->capacity = Min((BlockNumber) source->capacity, size);
	}
	return source;
}

void
pages_require(const PageSource *source, int64 count)
{
	const char *setting = source->local ? "temp_buffers" : "shared_buffers";

	if (count > pool_share(source->local))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("run needs %lld buffers, but the pool can spare only "
					   "%d",
					   (long long) count, pool_share(source->local)),
				errdetail("A run may use half of %s.", setting),
				errhint("Ask for a smaller run, or raise %s to %lldMB.",
						setting,
						(long long) (2 * count * BLCKSZ - 1) / 1048576 + 1));

	if (count > source->capacity)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("run needs %lld pages, but \"%s\" has only %d",
					   (long long) count, RelationGetRelationName(source->rel),
					   source->capacity),
				errhint("Ask for fewer pins or pages, or name a larger "
						"relation."));
}

/*
 * One pin at a time: holding them all would grow the backend's refcount table,
 * which never shrinks, and so change what is measured.
 */
static Buffer
touch_page(const PageSource *source, BlockNumber block)
{
	Buffer buffer;

	CHECK_FOR_INTERRUPTS();
	buffer = ReadBufferExtended(
		source->rel, MAIN_FORKNUM, block,
		source->scratch ? RBM_ZERO_AND_LOCK : RBM_NORMAL, NULL);

	if (source->scratch)
		UnlockReleaseBuffer(buffer);
	else
		ReleaseBuffer(buffer);
	return buffer;
}

/* Loading one page can evict another, so go on until none has moved. */
void
pages_reload(const PageSource *source, CachedPage *pages, int count)
{
	for (int pass = 0; pass < MAX_LOAD_PASSES; pass++)
	{
		bool moved = false;

		for (int i = 0; i < count; i++)
		{
			Buffer buffer = touch_page(source, pages[i].block);

			moved |= buffer != pages[i].buffer;
			pages[i].buffer = buffer;
		}
		if (!moved)
			return;
	}
	report_pages_evicted();
}

static int
compare_buffers(const void *a, const void *b)
{
	return abs(((const CachedPage *) a)->buffer) -
		   abs(((const CachedPage *) b)->buffer);
}

/* The commonest remainder of the buffer numbers modulo "stride". */
static int
commonest_residue(const CachedPage *pages, int count, int stride)
{
	int *seen = palloc0(stride * sizeof(int));
	int best = 0;

	for (int i = 0; i < count; i++)
	{
		int residue = abs(pages[i].buffer) % stride;

		if (++seen[residue] > seen[best])
			best = residue;
	}
	return best;
}

CachedPage *
pages_load(const PageSource *source, int count, int stride, uint32 seed)
{
	int nloaded = count * stride;
	CachedPage *loaded = palloc0(nloaded * sizeof(CachedPage));
	CachedPage *chosen = palloc(count * sizeof(CachedPage));
	uint32 luck = hash_bytes_uint32(seed);
	BlockNumber first = source->scratch ? luck / 4 : 0;
	int residue;
	int nchosen = 0;

	/* Pages kept beyond those wanted would lengthen the mapping's chains. */
	if (source->keep)
		drop_scratch_from(source->rel, is_page_mapped(source->rel, first) ?
										   first + nloaded :
										   0);

	for (int i = 0; i < nloaded; i++)
		loaded[i].block = first + i;
	pages_reload(source, loaded, nloaded);

	/* The free list hands buffers out in an order that earlier runs set. */
	if (source->scratch)
		qsort(loaded, nloaded, sizeof(CachedPage), compare_buffers);

	/* Rotate the list, so that the seed varies which buffers come first. */
	residue = commonest_residue(loaded, nloaded, stride);
	for (int i = 0; nchosen < count; i++)
		if (abs(loaded[i].buffer) % stride == residue)
			chosen[(luck % count + nchosen++) % count] = loaded[i];

	pfree(loaded);
	return chosen;
}

/* Is this the server failing to find the scratch relation's file? */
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
