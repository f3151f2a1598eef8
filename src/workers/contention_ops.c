/*
 * contention_ops.c
 *		What a worker of pin_bench_contention() does, for each op.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/snapshot.h"

#include "workers/contention.h"
#include "workers/header_model.h"
#include "common/pages.h"
#include "workers/team.h"

#define MEMORY_PAGE 4096

/* A worker's private state. */
typedef struct Player
{
	Worker *worker;
	Relation rel;
	uint32 random;

	int ntargets;
	Target *targets;
	BlockNumber blocks[FEW_TARGETS]; /* copied out of the contended lines */
	Buffer held[FEW_TARGETS];		 /* by a model, throughout */

	bool lsn_needs_lock;
	SnapshotData snapshot;
	uint64 next_block;
} Player;

static inline void
pin_once(Player *player, int target)
{
	ReleaseBuffer(ReadBuffer(player->rel, player->blocks[target]));
}

static inline void
lock_once(Player *player, int target)
{
	Buffer buffer = ReadBuffer(player->rel, player->blocks[target]);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	ReleaseBuffer(buffer);
}

static inline void
lsn_once(Player *player, int target)
{
	Buffer buffer = ReadBuffer(player->rel, player->blocks[target]);

	(void) BufferGetLSNAtomic(buffer);
	ReleaseBuffer(buffer);
}

static inline void
lsn_atomic_once(Player *player, int target)
{
	Buffer buffer = ReadBuffer(player->rel, player->blocks[target]);

	(void) pg_atomic_read_u64(&player->targets[target].lsn_copy);
	ReleaseBuffer(buffer);
}

static inline void
mapping_once(Player *player, int target)
{
	if (unlikely(!is_page_mapped(player->rel, player->blocks[target])))
		report_pages_evicted();
}

static inline void
snapshot_once(Player *player, int target)
{
	(void) GetSnapshotData(&player->snapshot);
}

/* As if a transaction had ended since the last snapshot. */
static inline void
snapshot_rebuilt_once(Player *player, int target)
{
	player->snapshot.snapXactCompletionCount = 0;
	snapshot_once(player, target);
}

static inline void
lwlock_once(Player *player, int target)
{
	LWLockAcquire(&player->targets[target].lock, LW_SHARED);
	LWLockRelease(&player->targets[target].lock);
}

static inline void
lwlock_exclusive_once(Player *player, int target)
{
	LWLockAcquire(&player->targets[target].lock, LW_EXCLUSIVE);
	LWLockRelease(&player->targets[target].lock);
}

/* Each page is new, and zeroed rather than read, so there is no I/O. */
static inline void
evict_once(Player *player, int target)
{
	int64 hits = pgBufferUsage.shared_blks_hit;
	BlockNumber block = player->next_block % MaxBlockNumber;

	player->next_block += player->worker->workers;
	UnlockReleaseBuffer(ReadBufferExtended(player->rel, MAIN_FORKNUM, block,
										   RBM_ZERO_AND_LOCK, NULL));
	player->worker->counters[COUNT_MISSES] +=
		pgBufferUsage.shared_blks_hit == hits;
}

/*
 * How often two workers meet in a header depends on the work between their
 * visits, so that work is real: the lookup, whose lock is held across the pin,
 * and the private bookkeeping, by way of one more pin on a held buffer.  The
 * bare reads stand for fetching the buffer's number from the same cache line.
 */
static inline void
model_once(Player *player, int target, bool lock_header)
{
	AtomicBufferState *word = &player->targets[target].model_state;
	int64 *counters = player->worker->counters;
	bool found;
	LWLock *partition =
		lock_mapping(player->rel, player->blocks[target], &found);

	(void) state_atomic(read, word);
	IncrBufferRefCount(player->held[target]);
	model_pin(word, counters);
	LWLockRelease(partition);

	if (lock_header)
		model_lock(word, counters);

	(void) state_atomic(read, word);
	ReleaseBuffer(player->held[target]);
	model_release(word, counters);
}

static inline void
pin_model_once(Player *player, int target)
{
	model_once(player, target, false);
}

static inline void
lsn_model_once(Player *player, int target)
{
	model_once(player, target, player->lsn_needs_lock);
}

/* At random: workers that went round in order would fall into step. */
static inline int
pick_target(Player *player)
{
	player->random = player->random * 1664525 + 1013904223;
	return (uint64) player->random * player->ntargets >> 32;
}

#define OPS(X)                                                                \
	X(pin, OP_ON_TARGET)                                                      \
	X(lock, OP_ON_TARGET)                                                     \
	X(lsn, OP_ON_TARGET)                                                      \
	X(lsn_atomic, OP_ON_TARGET)                                               \
	X(mapping, OP_ON_TARGET)                                                  \
	X(snapshot, OP_SNAPSHOT)                                                  \
	X(snapshot_rebuilt, OP_SNAPSHOT)                                          \
	X(lwlock, OP_ON_TARGET)                                                   \
	X(lwlock_exclusive, OP_ON_TARGET)                                         \
	X(evict, OP_EVICT)                                                        \
	X(pin_model, OP_MODEL)                                                    \
	X(lsn_model, OP_MODEL)

#define DEFINE_PLAY(name, kind)                                               \
	static void play_##name(void *player, int count)                          \
	{                                                                         \
		while (count-- > 0)                                                   \
			name##_once(player, pick_target(player));                         \
	}
#define OP_NAME(name, kind) #name,
#define OP_ENTRY(name, kind) {kind, play_##name},

OPS(DEFINE_PLAY)

const char *const contention_op_names[] = {OPS(OP_NAME) NULL};
const Op contention_ops[] = {OPS(OP_ENTRY)};

/*
 * Use up the free buffers, so that the clock sweep runs.  Then map all of the
 * pool into this new process, or the samples would be of page faults.
 */
static void
fill_pool(Player *player)
{
	const volatile char *pool = BufferBlocks;

	for (int i = 0; i < NBuffers; i += player->worker->workers)
	{
		CHECK_FOR_INTERRUPTS();
		evict_once(player, 0);
	}
	for (Size at = 0; at < (Size) NBuffers * BLCKSZ; at += MEMORY_PAGE)
	{
		CHECK_FOR_INTERRUPTS();
		(void) pool[at];
	}
}

static void
work(Worker *worker)
{
	ContentionJob *job = worker->job;
	const Op *op = &contention_ops[job->op];
	Player player = {
		.worker = worker,
		.rel = open_scratch(false),
		.random = hash_combine(job->seed, murmurhash32(worker->index)),
		.lsn_needs_lock = LSN_NEEDS_HEADER_LOCK(),
		.snapshot = {.snapshot_type = SNAPSHOT_MVCC},
		.next_block = worker->index,
	};
	int nheld;

	if (op->kind == OP_EVICT)
		fill_pool(&player);
	else
	{
		player.ntargets = job->sharing == SHARING_FEW ? FEW_TARGETS : 1;
		player.targets =
			&job->targets[job->sharing == SHARING_OWN ? worker->index : 0];
		for (int i = 0; i < player.ntargets; i++)
			player.blocks[i] = player.targets[i].block;
	}

	nheld = op->kind == OP_MODEL ? player.ntargets : 0;
	for (int i = 0; i < nheld; i++)
		player.held[i] = ReadBuffer(player.rel, player.blocks[i]);

	worker_play(worker, op->play, &player);

	for (int i = 0; i < nheld; i++)
		ReleaseBuffer(player.held[i]);
}

void
pin_bench_contention_main(Datum argument)
{
	worker_main(argument, work);
}
