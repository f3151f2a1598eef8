/*
 * actions.c
 *		What a worker of pin_bench_contention() does, for each op.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/snapshot.h"

#include "common/buffers.h"
#include "workers/contention.h"
#include "workers/header_model.h"
#include "workers/team.h"

/*
 * A worker's draws come round again only after more than a CPU could learn,
 * and after they have reached nearly every page.
 */
#define MIN_DRAWS (256 * 1024)
#define MAX_DRAWS (16 * 1024 * 1024)
#define DRAWS_PER_PAGE 4

/* A worker's private state. */
typedef struct Contender
{
	Worker *worker;
	PageLayout layout;
	uint32 random;

	int nitems;
	SharedItem *items;
	PageAddress pages[FEW_ITEMS]; /* copied out of the contended lines */
	Buffer held[FEW_ITEMS];		  /* by a model, throughout */

	/* for SHARING_MANY; read in order, so the CPU fetches them ahead */
	int32 *draws;
	int ndraws;
	int next_draw;

	bool lsn_needs_lock;
	SnapshotData snapshot;
	uint64 next_block;
} Contender;

static inline void
pin_once(Contender *contender, PageAddress page, int item)
{
	ReleaseBuffer(ReadBuffer(page.rel, page.block));
}

static inline void
lock_once(Contender *contender, PageAddress page, int item)
{
	Buffer buffer = ReadBuffer(page.rel, page.block);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	ReleaseBuffer(buffer);
}

static inline void
lsn_once(Contender *contender, PageAddress page, int item)
{
	Buffer buffer = ReadBuffer(page.rel, page.block);

	(void) BufferGetLSNAtomic(buffer);
	ReleaseBuffer(buffer);
}

static inline void
lsn_atomic_once(Contender *contender, PageAddress page, int item)
{
	Buffer buffer = ReadBuffer(page.rel, page.block);

	(void) pg_atomic_read_u64(&contender->items[item].lsn_copy);
	ReleaseBuffer(buffer);
}

static inline void
mapping_once(Contender *contender, PageAddress page, int item)
{
	if (unlikely(!is_page_mapped(page.rel, page.block)))
		report_pages_evicted();
}

static inline void
snapshot_once(Contender *contender, PageAddress page, int item)
{
	(void) GetSnapshotData(&contender->snapshot);
}

/* As if a transaction had ended since the last snapshot. */
static inline void
snapshot_rebuilt_once(Contender *contender, PageAddress page, int item)
{
	contender->snapshot.snapXactCompletionCount = 0;
	snapshot_once(contender, page, item);
}

static inline void
lwlock_once(Contender *contender, PageAddress page, int item)
{
	LWLockAcquire(&contender->items[item].lock, LW_SHARED);
	LWLockRelease(&contender->items[item].lock);
}

static inline void
lwlock_exclusive_once(Contender *contender, PageAddress page, int item)
{
	LWLockAcquire(&contender->items[item].lock, LW_EXCLUSIVE);
	LWLockRelease(&contender->items[item].lock);
}

/* Each page is new, and zeroed rather than read, so there is no I/O. */
static inline void
evict_once(Contender *contender, PageAddress page, int item)
{
	int64 hits = pgBufferUsage.shared_blks_hit;
	BlockNumber block = contender->next_block % MaxBlockNumber;

	contender->next_block += contender->worker->workers;
	UnlockReleaseBuffer(ReadBufferExtended(contender->layout.rels[0],
										   MAIN_FORKNUM, block,
										   RBM_ZERO_AND_LOCK, NULL));
	contender->worker->counters[COUNT_MISSES] +=
		pgBufferUsage.shared_blks_hit == hits;
}

/*
 * How often two workers meet in a header depends on the work between their
 * visits, so that work is real: the lookup, whose lock is held across the pin,
 * and the private bookkeeping, by way of one more pin on a held buffer.  The
 * bare reads stand for fetching the buffer's number from the same cache line.
 */
static inline void
model_once(Contender *contender, PageAddress page, int item, bool lock_header)
{
	AtomicBufferState *word = &contender->items[item].model_state;
	int64 *counters = contender->worker->counters;
	bool found;
	LWLock *partition = lock_mapping(page.rel, page.block, &found);

	(void) state_atomic(read, word);
	IncrBufferRefCount(contender->held[item]);
	model_pin(word, counters);
	LWLockRelease(partition);

	if (lock_header)
		model_lock(word, counters);

	(void) state_atomic(read, word);
	ReleaseBuffer(contender->held[item]);
	model_release(word, counters);
}

static inline void
pin_model_once(Contender *contender, PageAddress page, int item)
{
	model_once(contender, page, item, false);
}

static inline void
lsn_model_once(Contender *contender, PageAddress page, int item)
{
	model_once(contender, page, item, contender->lsn_needs_lock);
}

/* At random: workers that went round in order would fall into step. */
static inline int
pick_item(Contender *contender)
{
	contender->random = contender->random * 1664525 + 1013904223;
	return (uint64) contender->random * contender->nitems >> 32;
}

static inline PageAddress
next_drawn_page(Contender *contender)
{
	if (unlikely(contender->next_draw == contender->ndraws))
		contender->next_draw = 0;
	return layout_address(&contender->layout,
						  contender->draws[contender->next_draw++]);
}

/* Columns: name, kind, and whether it can use many buffers. */
#define ACTIONS(X)                                                            \
	X(pin, ON_ITEM, true)                                                     \
	X(lock, ON_ITEM, true)                                                    \
	X(lsn, ON_ITEM, true)                                                     \
	X(lsn_atomic, ON_ITEM, false)                                             \
	X(mapping, ON_ITEM, true)                                                 \
	X(snapshot, ON_PROC_ARRAY, false)                                         \
	X(snapshot_rebuilt, ON_PROC_ARRAY, false)                                 \
	X(lwlock, ON_ITEM, false)                                                 \
	X(lwlock_exclusive, ON_ITEM, false)                                       \
	X(evict, ON_NEW_PAGES, false)                                             \
	X(pin_model, ON_MODEL, false)                                             \
	X(lsn_model, ON_MODEL, false)

#define DEFINE_PLAY(name, kind, many)                                         \
	static void play_##name(void *arg, int count)                             \
	{                                                                         \
		Contender *contender = arg;                                           \
		while (count-- > 0)                                                   \
		{                                                                     \
			int item = pick_item(contender);                                  \
			name##_once(contender, contender->pages[item], item);             \
		}                                                                     \
	}                                                                         \
	static inline void play_many_##name(void *contender, int count)           \
	{                                                                         \
		while (count-- > 0)                                                   \
			name##_once(contender, next_drawn_page(contender), 0);            \
	}
#define ACTION_NAME(name, kind, many) #name,
#define ACTION_ENTRY(name, kind, many)                                        \
	{kind, play_##name, (many) ? play_many_##name : NULL},

ACTIONS(DEFINE_PLAY)

const char *const action_names[] = {ACTIONS(ACTION_NAME) NULL};
const Action actions[] = {ACTIONS(ACTION_ENTRY)};

/*
 * Use up the free buffers, so that the clock sweep runs.  Then map all of the
 * pool into this new process, or the samples would be of page faults.
 */
static void
fill_pool(Contender *contender)
{
	for (int i = 0; i < NBuffers; i += contender->worker->workers)
	{
		CHECK_FOR_INTERRUPTS();
		evict_once(contender, (PageAddress){0}, 0);
	}
	map_all_buffers();
}

/* Do the op on each page, to take the page faults; then draw the order. */
static void
draw_pages(Contender *contender, const ContentionJob *job)
{
	PageDraws draws = page_draws(job->page_order, job->pages, job->source.seed,
								 contender->worker->index);
	int32 page;

	contender->draws = &page;
	contender->ndraws = 1;
	for (page = 0; page < job->pages; page++)
	{
		CHECK_FOR_INTERRUPTS();
		actions[job->op].play_many(contender, 1);
	}

	/* Whole laps, so that a scan goes on where it left off. */
	contender->ndraws =
		Max(MIN_DRAWS, Min(DRAWS_PER_PAGE * job->pages, MAX_DRAWS));
	contender->ndraws =
		(contender->ndraws + job->pages - 1) / job->pages * job->pages;
	contender->draws = palloc(contender->ndraws * sizeof(int32));
	contender->next_draw = 0;
	for (int i = 0; i < contender->ndraws; i++)
	{
		CHECK_FOR_INTERRUPTS();
		contender->draws[i] = draw_page(&draws);
	}
}

static void
work(Worker *worker)
{
	ContentionJob *job = worker->job;
	const Action *action = &actions[job->op];
	Contender contender = {
		.worker = worker,
		.layout = scratch_layout(job->source.pool, job->source.seed, false),
		.random = hash_combine(job->source.seed, murmurhash32(worker->index)),
		.lsn_needs_lock = LSN_NEEDS_HEADER_LOCK(),
		.snapshot = {.snapshot_type = SNAPSHOT_MVCC},
		.next_block = worker->index,
	};
	int nheld;

	if (action->kind == ON_NEW_PAGES)
		fill_pool(&contender);
	else if (job->sharing == SHARING_MANY)
		draw_pages(&contender, job);
	else
	{
		contender.nitems = job->sharing == SHARING_FEW ? FEW_ITEMS : 1;
		contender.items =
			&job->items[job->sharing == SHARING_OWN ? worker->index : 0];
		for (int i = 0; i < contender.nitems; i++)
			contender.pages[i] =
				layout_address(&contender.layout, contender.items[i].page);
	}

	nheld = action->kind == ON_MODEL ? contender.nitems : 0;
	for (int i = 0; i < nheld; i++)
		contender.held[i] =
			ReadBuffer(contender.pages[i].rel, contender.pages[i].block);

	worker_play(worker,
				job->sharing == SHARING_MANY ? action->play_many :
											   action->play,
				&contender);

	for (int i = 0; i < nheld; i++)
		ReleaseBuffer(contender.held[i]);
}

void
pin_bench_contention_main(Datum argument)
{
	worker_main(argument, work);
}
