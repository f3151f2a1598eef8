/*
 * contention.h
 *		The job that pin_bench_contention() gives its workers.
 */
#ifndef PIN_BENCH_CONTENTION_H
#define PIN_BENCH_CONTENTION_H

#include "storage/lwlock.h"

#include "common/compat.h"

typedef enum Sharing
{
	SHARING_HOT, /* all workers use one target */
	SHARING_FEW, /* each op picks one of FEW_TARGETS */
	SHARING_OWN, /* each worker has its own */
} Sharing;

#define FEW_TARGETS 4

typedef enum Counter
{
	COUNT_PIN_RETRIES,
	COUNT_RELEASE_RETRIES,
	COUNT_HEADER_WAITS,
	COUNT_MISSES,
} Counter;

/* What an op works on.  No op uses more than one of the last three. */
typedef struct pg_attribute_aligned(PG_CACHE_LINE_SIZE) Target
{
	BlockNumber block; /* of a scratch page, which the leader keeps pinned */
	LWLock lock;
	pg_atomic_uint64 lsn_copy;
	AtomicBufferState model_state;
} Target;

typedef struct ContentionJob
{
	int op;
	Sharing sharing;
	uint32 seed;
	Target targets[FLEXIBLE_ARRAY_MEMBER];
} ContentionJob;

typedef enum OpKind
{
	OP_ON_TARGET,
	OP_MODEL,	 /* also on a target, and counts retries and waits */
	OP_SNAPSHOT, /* on the one ProcArray */
	OP_EVICT,	 /* on pages that no one has used */
} OpKind;

typedef struct Op
{
	OpKind kind;
	void (*play)(void *player, int count);
} Op;

extern const char *const contention_op_names[];
extern const Op contention_ops[];

extern PGDLLEXPORT void pin_bench_contention_main(Datum argument);

#endif /* PIN_BENCH_CONTENTION_H */
