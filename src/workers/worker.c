/*
 * worker.c
 *		A member of a team: starting with the others, and the timed loop.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "workers/cpus.h"
#include "workers/team_memory.h"
#include "workers/time_away.h"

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

/* Ask at least this often, so that short waits do not add up to a stall. */
#define MAX_UNASKED_NS 500000

/* Passes of a cache line that are timed together, and how often. */
#define PASSES_IN_LAP 64
#define LAPS 9

static TeamMemory *memory;
static WorkerResults *results;
static void (*team_work)(Worker *worker);

static void
declare_ready(void)
{
	int64 warm_up_ns = NS_IN_MS * WARM_UP_POLLS * memory->poll_ms;

	if (pg_atomic_add_fetch_u32(&memory->ready, 1) == (uint32) memory->members)
		pg_atomic_write_u64(&memory->start_ns, now_ns() + warm_up_ns);
}

/* Polled: a worker woken by its leader could take the CPU that wakes others. */
static int64
wait_for_start(void)
{
	int64 start;

	while ((start = pg_atomic_read_u64(&memory->start_ns)) == 0)
		doze(memory->poll_ms);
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
			for (int spins = 1; pg_atomic_read_u32(&memory->passes) != pass;
				 spins++)
				if (spins % 4096 == 0 && now_ns() > deadline)
					return;
			pg_atomic_write_u32(&memory->passes, pass + 1);
		}
		laps[lap] = (double) (now_ns() - began) / PASSES_IN_LAP;
	}
	if (first)
		memory->handoff_ns = summarize(laps, LAPS).median;
}

/* Share a burst among the samples it overlaps.  Times are from the start. */
static void
tally_burst(Worker *worker, int64 sample_ns, int nsamples, int64 from,
			int64 to, int ops, bool away)
{
	for (int64 i = Max(from, 0) / sample_ns;
		 i < nsamples && i * sample_ns < to; i++)
	{
		Tally *tally = &results->tallies[i];
		int64 overlap =
			Min(to, (i + 1) * sample_ns) - Max(from, i * sample_ns);
		double share = (double) overlap / (double) (to - from);

		tally->ops += share * ops;
		tally->away_ns += away ? overlap : 0;
		for (int c = 0; c < NUM_COUNTERS; c++)
			tally->counters[c] += share * worker->counters[c];
	}
	results->total_ops += ops;
}

void
worker_play(Worker *worker, void (*play)(void *arg, int count), void *arg)
{
	int64 sample_ns = memory->sample_ns;
	int nsamples = memory->nsamples;
	int burst = 1;
	int64 start, from, asked;
	bool late;

	/* Take the page faults, and open the kernel's file, now. */
	memset(results->tallies, 0, nsamples * sizeof(Tally));
	(void) ns_away(0);

	declare_ready();
	start = wait_for_start();

	/* The first and the last are the farthest apart.  Leave some warm-up. */
	if (!memory->oversubscribed &&
		(worker->index == 0) != (worker->index == worker->workers - 1))
		time_handoff(worker->index == 0, start - memory->poll_ms * NS_IN_MS);

	from = now_ns() - start;
	asked = from;
	(void) ns_away(from);

	/* A latecomer's first burst stands for the time that it has missed. */
	late = from > 0;
	from = Min(from, 0);

	while (from < nsamples * sample_ns)
	{
		int64 to;
		bool away = late;

		CHECK_FOR_INTERRUPTS();
		memset(worker->counters, 0, sizeof(worker->counters));
		play(arg, burst);
		to = now_ns() - start;

		/* A coarse clock may not have moved. */
		to = Max(to, from + 1);
		if (to - from > STALL_NS || to - asked > MAX_UNASKED_NS)
		{
			away |= ns_away(to) > STALL_NS / 2 && to - from > STALL_NS;
			asked = to;
		}
		tally_burst(worker, sample_ns, nsamples, from, to, burst, away);

		if (to - from < MIN_BURST_NS)
			burst *= 2;
		else if (to - from > MAX_BURST_NS && burst > 1)
			burst /= 2;
		from = to;
		late = false;
	}
}

static void
join_team(void *shared, int index)
{
	Worker worker = {.index = index};

	memory = shared;
	results = worker_results(memory, index);

	if (results->cpu != ANY_CPU)
		bind_to_cpu(results->cpu);

	process_connect();

	if (worker.index < memory->workers)
	{
		worker.workers = memory->workers;
		worker.job = team_job(memory);

		StartTransactionCommand();
		team_work(&worker);
		CommitTransactionCommand();

		/* With no database, 14 would not do this on exit. */
		pgstat_report_stat(true);
	}
	else
	{
		declare_ready();
		process_wait_for_dismissal();
	}
}

void
worker_main(Datum argument, void (*work)(Worker *worker))
{
	team_work = work;
	process_main(argument, join_team);
}
