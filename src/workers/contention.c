/*
 * contention.c
 *		pin_bench_contention(): what an op costs when backends share its data.
 */
#include "postgres.h"

#include "common/guard.h"
#include "workers/contention.h"
#include "workers/team.h"

PG_FUNCTION_INFO_V1(pin_bench_contention);

enum
{
	ARG_WORKERS,
	ARG_OP,
	ARG_BUFFERS,
	ARG_CONNECTIONS,
	ARG_SEED,
	ARG_TEAM, /* cpus, sample_us and samples */
	ARG_PAGES = ARG_TEAM + 3,
	ARG_PAGE_ORDER,
	ARG_POOL,
	ARG_KEEP,
};

#define DEFAULT_MANY_PAGES 65536

/* Buffer headers this far apart share no cache line, nor a prefetched pair. */
#define HEADER_STRIDE 4

/* Pages to choose each item's from. */
#define CANDIDATES 4

static const char *const sharing_names[] = {"hot", "few", "own", "many", NULL};

typedef struct Contention
{
	Team team;
	int op;
	Sharing sharing;
	PageSource source;
	int pages; /* 0 asks for the default */
	PageOrder page_order;
} Contention;

static int
mapping_partition(PageAddress page)
{
	BufferTag tag;

	InitBufferTag(&tag, &page.rel->rd_locator, MAIN_FORKNUM, page.block);
	return BufTableHashPartition(BufTableHashCode(&tag));
}

/*
 * Load pages, the first "count" with as little in common as the server allows.
 * Two in one mapping partition would contend for its lock, and spoil the
 * control.
 */
static void
load_unrelated_pages(WorkingSet *set, int count)
{
	int ncandidates = count * CANDIDATES;
	CachedPage *pages;
	int uses[NUM_BUFFER_PARTITIONS] = {0};
	int chosen = 0;

	working_set_load(set, ncandidates, HEADER_STRIDE);
	pages = set->pages;

	/* Each pass moves to the front one more page of each partition. */
	for (int pass = 0; chosen < count; pass++)
		for (int i = chosen; i < ncandidates; i++)
		{
			CachedPage page = pages[i];
			int *used = &uses[mapping_partition(working_set_page(set, i))];

			if (*used > pass)
				continue;
			(*used)++;
			pages[i] = pages[chosen];
			pages[chosen++] = page;
		}
}

static void
init_item(SharedItem *item, uint32 page)
{
	item->page = page;
	LWLockInitialize(&item->lock, BORROWED_TRANCHE);
	pg_atomic_init_u64(&item->lsn_copy, 0);
	state_atomic(init, &item->model_state, 0);
}

static void
contend(void *arg)
{
	Contention *run = arg;
	const int counts[] = {
		[SHARING_HOT] = 1,
		[SHARING_FEW] = FEW_ITEMS,
		[SHARING_OWN] = run->team.workers,
		[SHARING_MANY] = 0,
	};
	int count =
		actions[run->op].kind == ON_NEW_PAGES ? 0 : counts[run->sharing];
	WorkingSet *set = working_set_open(&run->source);
	ContentionJob *job;

	/* Workers that have no items still hold a pin each. */
	if (count == 0)
		working_set_require(set, run->team.workers);
	job = team_create(&run->team, sizeof(*job) + count * sizeof(SharedItem));

	if (count > 0)
		load_unrelated_pages(set, count);
	else if (run->sharing == SHARING_MANY)
	{
		if (run->pages == 0)
			run->pages = Min(DEFAULT_MANY_PAGES, set->capacity);
		working_set_load(set, run->pages, 1);
	}

	job->op = run->op;
	job->sharing = run->sharing;
	job->source = run->source;
	job->pages = run->pages;
	job->page_order = run->page_order;

	/* Pinned, so that none is evicted while the workers start. */
	for (int i = 0; i < count; i++)
	{
		PageAddress page = working_set_page(set, i);

		set->pages[i].buffer = ReadBuffer(page.rel, page.block);
		init_item(&job->items[i], set->pages[i].number);
	}

	team_run(&run->team, "pin_bench_contention_main");

	for (int i = 0; i < count; i++)
		ReleaseBuffer(set->pages[i].buffer);
	working_set_close(set);
}

/* Extension 1.0 has none of these arguments. */
static void
read_working_set(FunctionCallInfo fcinfo, Contention *run)
{
	run->page_order = ORDER_RANDOM;
	if (PG_NARGS() > ARG_PAGES)
	{
		if (!PG_ARGISNULL(ARG_PAGES))
			run->pages = arg_int(fcinfo, ARG_PAGES, "pages", 1, MAX_PAGES);
		run->page_order =
			arg_choice(fcinfo, ARG_PAGE_ORDER, "page_order", page_order_names);
		run->source.pool = arg_choice(fcinfo, ARG_POOL, "pool", pool_names);
		run->source.keep = arg_bool(fcinfo, ARG_KEEP, "keep");
	}

	if (run->sharing == SHARING_MANY && actions[run->op].play_many == NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("op \"%s\" cannot use many buffers", action_names[run->op]),
			errhint("The ops that can are: pin, lock, lsn, mapping."));

	if (run->sharing != SHARING_MANY &&
		(run->pages != 0 || run->page_order != ORDER_RANDOM ||
		 run->source.pool != POOL_FRESH))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("pages, page_order and pool describe a working set, "
					   "and this run has none"),
				errhint("Leave them out, or pass buffers => 'many'."));
}

/* Times an op in several workers at once, and returns one row. */
Datum
pin_bench_contention(PG_FUNCTION_ARGS)
{
	Contention run = {.team = team_from_arguments(fcinfo, ARG_TEAM)};
	ActionKind kind;
	Row row = {0};

	run.op = arg_choice(fcinfo, ARG_OP, "op", action_names);
	run.sharing = arg_choice(fcinfo, ARG_BUFFERS, "buffers", sharing_names);
	run.team.idle =
		arg_int(fcinfo, ARG_CONNECTIONS, "connections", 0, MAX_WORKERS);
	run.source.seed = arg_int(fcinfo, ARG_SEED, "seed", 0, PG_UINT32_MAX);
	read_working_set(fcinfo, &run);

	/* These leave no choice, and the row says so. */
	kind = actions[run.op].kind;
	if (kind == ON_PROC_ARRAY)
		run.sharing = SHARING_HOT;
	else if (kind == ON_NEW_PAGES)
	{
		run.sharing = SHARING_OWN;
		run.source.keep = false;
	}

	run_guarded(contend, &run);

	row_int(&row, run.team.workers);
	row_text(&row, action_names[run.op]);
	row_text(&row, sharing_names[run.sharing]);
	row_int(&row, run.team.idle);
	row_team(&row, &run.team);

	for (int c = 0; c < NUM_COUNTERS; c++)
	{
		row_float(&row, run.team.counts_per_op[c], 6);
		row_null_if(&row,
					kind != (c == COUNT_MISSES ? ON_NEW_PAGES : ON_MODEL));
	}

	row_int(&row, run.pages);
	row_null_if(&row, run.sharing != SHARING_MANY);
	row_text(&row, page_order_names[run.page_order]);
	row_null_if(&row, run.sharing != SHARING_MANY);
	row_text(&row, pool_names[run.source.pool]);
	return one_row(fcinfo, &row);
}
