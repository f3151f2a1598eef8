/*
 * worker.c
 *		A member of a team: starting with the others, and the timed loop.
 */
#include "postgres.h"

#include <signal.h>
#include <sys/resource.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"
#include "utils/wait_event.h"

#include "workers/team_memory.h"
#include "workers/cpus.h"
#include "common/timing.h"

/*
 * The clock is read between bursts of ops.  A burst is long enough to hide
 * that cost, and a small part of a sample, however slow contention makes it.
 */
#define MIN_BURST_NS 20000
#define MAX_BURST_NS 80000

/* After a burst as long as this, ask the kernel whether we had the CPU. */
#define STALL_NS 150000

/* From the last worker's arrival to the first sample, in polls. */
#define WARM_UP_POLLS 4

/* Passes of a cache line that are timed together, and how often. */
#define PASSES_IN_LAP 64
#define LAPS 9

static Board *board;
static Report *report;
static emit_log_hook_type next_log_hook;

void
doze(long milliseconds)
{
	(void) WaitLatch(MyLatch,
					 WL_LATCH_SET | WL_EXIT_ON_PM_DEATH |
						 (milliseconds < 0 ? 0 : WL_TIMEOUT),
					 milliseconds, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* A hook, since PG_CATCH would not see a FATAL error such as termination. */
static void
report_error(ErrorData *error)
{
	if (report != NULL && error->elevel >= ERROR && report->sqlerrcode == 0)
	{
		report->sqlerrcode = error->sqlerrcode;
		strlcpy(report->message, error->message, sizeof(report->message));
	}
	if (next_log_hook != NULL)
		next_log_hook(error);
}

static void
forget_report(dsm_segment *segment, Datum argument)
{
	report = NULL;
}

static void
declare_ready(void)
{
	int64 warm_up_ns = NS_IN_MS * WARM_UP_POLLS * board->poll_ms;

	if (pg_atomic_add_fetch_u32(&board->ready, 1) == (uint32) board->members)
		pg_atomic_write_u64(&board->start_ns, now_ns() + warm_up_ns);
}

/* Polled: a worker woken by its leader could take the CPU that wakes others. */
static int64
wait_for_start(void)
{
	int64 start;

	while ((start = pg_atomic_read_u64(&board->start_ns)) == 0)
		doze(board->poll_ms);
	return start;
}

/*
 * Time a cache line's trip between two workers, by passing a counter back and
 * forth.  Every cost of sharing depends on it, and on a virtual machine it
 * changes as the host moves the CPUs, which no topology shows.
 */
static void
time_handoff(bool first, int64 deadline)
{
	double laps[LAPS];
	uint32 pass = first ? 0 : 1;

	for (int lap = 0; lap < LAPS; lap++)
	{
		int64 began = now_ns();

		for (int i = 0; i < PASSES_IN_LAP; i += 2, pass += 2)
		{
			for (int spins = 1; pg_atomic_read_u32(&board->passes) != pass;
				 spins++)
				if (spins % 4096 == 0 && now_ns() > deadline)
					return;
			pg_atomic_write_u32(&board->passes, pass + 1);
		}
		laps[lap] = (double) (now_ns() - began) / PASSES_IN_LAP;
	}
	if (first)
		board->handoff_ns = summarize(laps, LAPS).median;
}

static int64
timeval_ns(struct timeval time)
{
	return time.tv_sec * INT64CONST(1000000000) + time.tv_usec * 1000;
}

/*
 * For how long, since the last call, did another process or the hypervisor
 * have our CPU?  Sleeping on a lock does not count: that is the op's own cost.
 */
static int64
ns_away(int64 now)
{
	static struct rusage before;
	static int64 lost_before;
	struct rusage usage;
	int64 lost, away;

	getrusage(RUSAGE_SELF, &usage);
	lost = now - timeval_ns(usage.ru_utime) - timeval_ns(usage.ru_stime);
	away = lost - lost_before;
	if (usage.ru_nvcsw != before.ru_nvcsw &&
		usage.ru_nivcsw == before.ru_nivcsw)
		away = 0;

	before = usage;
	lost_before = lost;
	return away;
}

/* Share a burst among the samples it overlaps.  Times are from the start. */
static void
tally_burst(Worker *worker, int64 sample_ns, int nsamples, int64 from,
			int64 to, int ops, bool away)
{
	for (int64 i = Max(from, 0) / sample_ns;
		 i < nsamples && i * sample_ns < to; i++)
	{
		Tally *tally = &report->tallies[i];
		int64 overlap =
			Min(to, (i + 1) * sample_ns) - Max(from, i * sample_ns);
		double share = (double) overlap / (double) (to - from);

		tally->ops += share * ops;
		tally->away_ns += away ? overlap : 0;
		for (int c = 0; c < NUM_COUNTERS; c++)
			tally->counters[c] += share * worker->counters[c];
	}
	report->total_ops += ops;
}

void
worker_play(Worker *worker, void (*play)(void *arg, int count), void *arg)
{
	int64 sample_ns = board->sample_ns;
	int nsamples = board->nsamples;
	int burst = 1;
	int64 start, from;
	bool late;

	/* Take the page faults now. */
	memset(report->tallies, 0, nsamples * sizeof(Tally));

	declare_ready();
	start = wait_for_start();

	/* The first and the last are the farthest apart.  Leave some warm-up. */
	if (!board->oversubscribed &&
		(worker->index == 0) != (worker->index == worker->workers - 1))
		time_handoff(worker->index == 0, start - board->poll_ms * NS_IN_MS);

	from = now_ns() - start;
	(void) ns_away(from);

	/* A latecomer's first burst stands for the time that it has missed. */
	late = from > 0;
	from = Min(from, 0);

	while (from < nsamples * sample_ns)
	{
		int64 to;

		CHECK_FOR_INTERRUPTS();
		memset(worker->counters, 0, sizeof(worker->counters));
		play(arg, burst);
		to = now_ns() - start;

		/* A coarse clock may not have moved. */
		to = Max(to, from + 1);
		tally_burst(worker, sample_ns, nsamples, from, to, burst,
					late ||
						(to - from > STALL_NS && ns_away(to) > STALL_NS / 2));

		if (to - from < MIN_BURST_NS)
			burst *= 2;
		else if (to - from > MAX_BURST_NS && burst > 1)
			burst /= 2;
		from = to;
		late = false;
	}
}

void
worker_main(Datum argument, void (*work)(Worker *worker))
{
	dsm_segment *segment;
	Worker worker = {0};

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	segment = dsm_attach(DatumGetUInt32(argument));
	if (segment == NULL)
		elog(ERROR, "could not map the leader's shared memory segment");

	memcpy(&worker.index, MyBgworkerEntry->bgw_extra, sizeof(int));
	board = dsm_segment_address(segment);
	report = board_report(board, worker.index);

	/* Either the leader sees that we are here, or we see that it gave up. */
	report->latch = MyLatch;
	pg_memory_barrier();
	if (pg_atomic_read_u32(&board->dismissed))
		return;

	on_dsm_detach(segment, forget_report, 0);
	next_log_hook = emit_log_hook;
	emit_log_hook = report_error;

	if (report->cpu != ANY_CPU)
		bind_to_cpu(report->cpu);

	/* To no database: that is enough for transactions and snapshots. */
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);

	if (worker.index < board->workers)
	{
		worker.workers = board->workers;
		worker.job = board_job(board);

		StartTransactionCommand();
		work(&worker);
		CommitTransactionCommand();

		/* With no database, 14 would not do this on exit. */
		pgstat_report_stat(true);
	}
	else
	{
		declare_ready();
		while (!pg_atomic_read_u32(&board->dismissed))
			doze(-1);
	}
	report->done = true;
}
