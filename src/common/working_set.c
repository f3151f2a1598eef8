/*
 * working_set.c
 *		The pages that a benchmark pins: scratch ones, or a relation's.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/instrument.h"
#include "miscadmin.h"

#include "common/buffers.h"
#include "common/guard.h"
#include "common/settings.h"
#include "common/working_set.h"

/* More pages than these would delay a cancel, if they were dropped first. */
#define MAX_QUICK_DROP 65536

#define MADE_UP_OFFSETS 4096

static void
clean_up(void *arg)
{
	WorkingSet *set = arg;
	ForkNumber fork = MAIN_FORKNUM;
	BlockNumber first = 0;

	if (set->drop_on_exit)
		DropRelationBuffers(RelationGetSmgr(set->layout.rels[0]), &fork, 1,
							&first);
	for (int i = 0; i < 1 << set->layout.relation_bits; i++)
		RelationCloseSmgr(set->layout.rels[i]);
}

/* If not, the next run drops them. */
static bool
drops_after_error(const PageSource *source, int most_pages)
{
	return source->pool == POOL_FRESH && !source->keep &&
		   (!pin_bench_own_pool || most_pages <= MAX_QUICK_DROP);
}

static void
check_aging(const PageSource *source)
{
	if (OidIsValid(source->relid) || source->local)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("an aged pool is made of scratch pages in shared "
					   "buffers"),
				errhint("Name no relation, and a layer other than "
						"\"local\"."));
	if (!pin_bench_own_pool)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("aging the pool would evict the server's cached pages"),
				errhint(OWN_POOL_HINT));
}

WorkingSet *
working_set_open(const PageSource *source)
{
	WorkingSet *set = palloc0(sizeof(WorkingSet));

	set->source = *source;
	if (source->pool == POOL_AGED)
		check_aging(source);

	if (!OidIsValid(source->relid))
	{
		set->layout =
			scratch_layout(source->pool, source->seed, source->local);
		set->size = MaxBlockNumber;
		set->drop_on_exit =
			source->local || drops_after_error(source, NBuffers);
		on_guard_exit(clean_up, set);
	}
	else if (source->lent.valid)
	{
		set->layout.rels[0] = open_lent_relation(&source->lent);
		set->size = source->lent.size;
		on_guard_exit(clean_up, set);
	}
	else
	{
		set->layout.rels[0] = open_relation(source->relid, source->local);
		set->size = RelationGetNumberOfBlocks(set->layout.rels[0]);
	}
	set->capacity = Min(pool_share(source->local), set->size);
	return set;
}

static void
require_size(const WorkingSet *set, int64 count)
{
	if (count > set->size)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("run needs %lld pages, but \"%s\" has only %lld",
					   (long long) count,
					   RelationGetRelationName(set->layout.rels[0]),
					   (long long) set->size),
				errhint("Ask for fewer pins or pages, or name a larger "
						"relation."));
}

static char *
hint_for_larger_run(bool local, long long count)
{
	long long bytes = count * BLCKSZ;

	if (local)
		return psprintf("Ask for a smaller run, or raise temp_buffers to "
						"%lldMB.",
						(2 * bytes - 1) / 1048576 + 1);
	if (!pin_bench_own_pool)
		return psprintf("Ask for a smaller run, or raise shared_buffers to "
						"%lldMB.  " OWN_POOL_HINT,
						(2 * bytes - 1) / 1048576 + 1);

	return psprintf(
		"Ask for a smaller run, or raise shared_buffers to %lldMB.  To make "
		"pins miss, use layer \"read\" or \"lock\" of pin_bench() with "
		"relation => 't', after CREATE TABLE t WITH (fillfactor = 10) AS "
		"SELECT repeat('x', 600) FROM generate_series(1, %lld).",
		(bytes + (long long) MAX_RESERVE * BLCKSZ - 1) / 1048576 + 1, count);
}

void
working_set_require(const WorkingSet *set, int64 count)
{
	bool local = set->source.local;

	if (count > pool_share(local))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("run needs %lld buffers, but the pool can spare only "
					   "%d",
					   (long long) count, pool_share(local)),
				pin_bench_own_pool && !local ?
					errdetail("The rest are left to the catalogs.") :
					errdetail("A run may use half of %s.",
							  local ? "temp_buffers" : "shared_buffers"),
				errhint("%s", hint_for_larger_run(local, count)));
	require_size(set, count);
}

static void
number_pages(WorkingSet *set, int count)
{
	set->count = count;
	set->pages = palloc_extended(count * sizeof(CachedPage), MCXT_ALLOC_HUGE);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		set->pages[i] = (CachedPage){.number = i};
	}
}

void
working_set_reload(WorkingSet *set)
{
	for (int pass = 0; pass < MAX_LOAD_PASSES; pass++)
	{
		bool moved = false;

		for (int i = 0; i < set->count; i++)
		{
			Buffer buffer = touch_page(&set->layout, set->pages[i].number);

			moved |= buffer != set->pages[i].buffer;
			set->pages[i].buffer = buffer;
		}
		if (!moved)
			return;
	}
	report_pages_evicted();
}

static int
compare_buffers(const void *a, const void *b)
{
	CHECK_FOR_INTERRUPTS();
	return abs(((const CachedPage *) a)->buffer) -
		   abs(((const CachedPage *) b)->buffer);
}

/* The commonest remainder of the buffer numbers modulo "stride". */
static int
commonest_residue(const WorkingSet *set, int stride)
{
	int *seen = palloc0(stride * sizeof(int));
	int best = 0;

	for (int i = 0; i < set->count; i++)
	{
		int residue = abs(set->pages[i].buffer) % stride;

		if (++seen[residue] > seen[best])
			best = residue;
	}
	return best;
}

/* Keep one page in "stride", starting at a place that the seed picks. */
static void
choose_pages(WorkingSet *set, int count, int stride)
{
	CachedPage *chosen = palloc(count * sizeof(CachedPage));
	int residue = commonest_residue(set, stride);
	int first = hash_bytes_uint32(set->source.seed) % count;
	int nchosen = 0;

	for (int i = 0; nchosen < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (abs(set->pages[i].buffer) % stride == residue)
			chosen[(first + nchosen++) % count] = set->pages[i];
	}
	pfree(set->pages);
	set->pages = chosen;
	set->count = count;
}

void
working_set_load(WorkingSet *set, int count, int stride)
{
	const PageSource *source = &set->source;
	bool own_pool = pin_bench_own_pool && !source->local;

	if (source->pool == POOL_AGED && stride > 1)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the buffers of an aged pool are at no fixed stride"),
				errhint("Leave stride at 1, or use a fresh pool."));
	working_set_require(set, (int64) count * stride);
	number_pages(set, count * stride);

	if (own_pool && set->layout.scratch)
	{
		pool_fill(&set->layout, source->pool, source->seed, set->pages,
				  set->count);
		set->drop_on_exit = drops_after_error(source, set->count);
	}
	else
	{
		/* Pages kept beyond those wanted would lengthen the mapping's chains. */
		if (own_pool && set->count > NBuffers / 2)
			(void) pool_make_room(&set->layout, set->count);
		else if (!source->local)
			pool_drop_scratch(&set->layout, set->count);
		working_set_reload(set);
	}
	if (source->pool == POOL_AGED)
		return;

	/* The free list hands buffers out in an order that earlier runs set. */
	if (set->layout.scratch)
		qsort(set->pages, set->count, sizeof(CachedPage), compare_buffers);
	choose_pages(set, count, stride);
}

void
working_set_overflow(WorkingSet *set, int count)
{
	int64 reads_to_fill;

	require_size(set, count);
	number_pages(set, count);
	set->exceeds_pool = true;

	map_all_buffers();
	reads_to_fill = NBuffers - pool_make_room(&set->layout, count);
	reads_to_fill += pgBufferUsage.shared_blks_read;
	for (int i = 0;
		 i < count && pgBufferUsage.shared_blks_read < reads_to_fill; i++)
		(void) touch_page(&set->layout, i);
}

void
working_set_make_up(WorkingSet *set, int count, int stride)
{
	Buffer first = 1 + hash_bytes_uint32(set->source.seed) % MADE_UP_OFFSETS;

	number_pages(set, count);
	for (int i = 0; i < count; i++)
		set->pages[i].buffer = first + i * stride;
}

void
working_set_close(WorkingSet *set)
{
	/* Elsewhere clean_up() does it, and gives the buffers to the free list. */
	if (pin_bench_own_pool && set->layout.scratch && !set->source.local &&
		!set->source.keep)
	{
		pool_drop_scratch(&set->layout, 0);
		set->drop_on_exit = false;
	}
}
