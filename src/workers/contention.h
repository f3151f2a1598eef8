/*
 * contention.h
 *		The job that pin_bench_contention() gives its workers.
 */
#ifndef PIN_BENCH_CONTENTION_H
#define PIN_BENCH_CONTENTION_H

#include "storage/lwlock.h"

#include "common/page_order.h"
#include "common/working_set.h"

typedef enum Sharing
{
	SHARING_HOT, /* all workers use one item */
	SHARING_FEW, /* each op picks one of FEW_ITEMS */
	SHARING_OWN, /* each worker has its own */
	SHARING_MANY, /* each op draws a page of a working set; there are no items */
} Sharing;

#define FEW_ITEMS 4

typedef enum Counter
{
	COUNT_PIN_RETRIES,
	COUNT_RELEASE_RETRIES,
	COUNT_HEADER_WAITS,
	COUNT_MISSES,
} Counter;

/* What an op works on.  No op uses more than one of the last three. */
typedef struct pg_attribute_aligned(PG_CACHE_LINE_SIZE) SharedItem
{
	uint32 page; /* a scratch page, which the leader keeps pinned */
	LWLock lock;
	pg_atomic_uint64 lsn_copy;
	AtomicBufferState model_state;
} SharedItem;

typedef struct ContentionJob
{
	int op;
	Sharing sharing;
	PageSource source;
	int pages; /* for SHARING_MANY */
	PageOrder page_order;
	SharedItem items[FLEXIBLE_ARRAY_MEMBER];
} ContentionJob;

typedef enum ActionKind
{
	ON_ITEM,
	ON_MODEL,	   /* also on an item, and counts retries and waits */
	ON_PROC_ARRAY, /* on the one ProcArray */
	ON_NEW_PAGES,  /* on pages that no one has used */
} ActionKind;

/* What each op of a run does.  The argument "op" names one. */
typedef struct Action
{
	ActionKind kind;
	void (*play)(void *contender, int count);
	void (*play_many)(void *contender,
					  int count); /* NULL if it needs an item */
} Action;

extern const char *const action_names[];
extern const Action actions[];

extern PGDLLEXPORT void pin_bench_contention_main(Datum argument);

#endif /* PIN_BENCH_CONTENTION_H */
