/*
 * team.c
 *		The leader of a team: starting workers, and adding up their tallies.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "workers/team_memory.h"
#include "common/call.h"
#include "workers/cpus.h"
#include "common/guard.h"
#include "common/timing.h"

#define MAX_TEAM_SAMPLES 10000
#define MIN_SAMPLE_US 100
#define MAX_SAMPLE_US 10000000

/* Workers that take turns on a CPU need samples that span several turns. */
#define DEFAULT_SAMPLE_MS(team) ((team)->oversubscribed ? 20 : 1)

/* The share of a sample for which workers may be off their CPUs. */
#define MAX_AWAY 0.02

/* The postmaster frees a slot a moment after it reports the worker's exit. */
#define SLOT_WAIT_NS 100000000

Team
team_from_arguments(FunctionCallInfo fcinfo, int argno)
{
	Team team = {.workers = arg_int(fcinfo, 0, "workers", 1, MAX_WORKERS)};
	ArrayType *cpus =
		PG_ARGISNULL(argno) ? NULL : PG_GETARG_ARRAYTYPE_P(argno);

	team.cpus = palloc(team.workers * sizeof(int));
	team.oversubscribed = !assign_cpus(cpus, team.workers, team.cpus);

	team.sample_ns = 1000 * (PG_ARGISNULL(argno + 1) ?
								 1000 * DEFAULT_SAMPLE_MS(&team) :
								 arg_int(fcinfo, argno + 1, "sample_us",
										 MIN_SAMPLE_US, MAX_SAMPLE_US));
	team.nsamples = arg_int(fcinfo, argno + 2, "samples", 1, MAX_TEAM_SAMPLES);
	team.samples = palloc(team.nsamples * sizeof(double));
	return team;
}

static void
report_too_few_slots(const Team *team, int in_use)
{
	int needed = team->workers + team->idle;

	ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("max_worker_processes leaves too few slots for %d "
				   "background workers",
				   needed),
			errhint("Ask for fewer, or raise max_worker_processes to at least "
					"%d and restart the server.",
					needed + in_use));
}

/*
 * A worker that has not reported in must not be signalled.  It may have failed
 * to load the library, and so still have the server's handler for SIGTERM.
 * That one can cut short an exit that is under way, which the postmaster takes
 * for a crash.  If such a worker does arrive, it finds itself dismissed.
 */
static void
disband(void *arg)
{
	Team *team = arg;
	Board *board = dsm_segment_address(team->segment);

	HOLD_INTERRUPTS();
	pg_atomic_write_u32(&board->dismissed, true);
	pg_memory_barrier(); /* pairs with the one in worker_main() */

	for (int i = 0; i < team->launched; i++)
		if (board_report(board, i)->latch != NULL)
			TerminateBackgroundWorker(team->handles[i]);
	for (int i = 0; i < team->launched; i++)
		(void) WaitForBackgroundWorkerShutdown(team->handles[i]);

	dsm_detach(team->segment);
	RESUME_INTERRUPTS();
}

void *
team_create(Team *team, Size job_size)
{
	Board layout = {
		.workers = team->workers,
		.members = team->workers + team->idle,
		.nsamples = team->nsamples,
		.sample_ns = team->sample_ns,
		.poll_ms = DEFAULT_SAMPLE_MS(team),
		.oversubscribed = team->oversubscribed,
		.job_size = job_size,
	};
	Size size = report_offset(&layout, layout.members);
	Board *board;

	/* The logical replication launcher usually has one. */
	if (layout.members > max_worker_processes)
		report_too_few_slots(team, 1);

	team->launched = 0;
	team->handles = palloc(layout.members * sizeof(BackgroundWorkerHandle *));

	team->segment = dsm_create(size, 0);
	board = memset(dsm_segment_address(team->segment), 0, size);
	*board = layout;
	pg_atomic_init_u32(&board->ready, 0);
	pg_atomic_init_u64(&board->start_ns, 0);
	pg_atomic_init_u32(&board->dismissed, 0);
	pg_atomic_init_u32(&board->passes, 0);

	for (int i = 0; i < board->members; i++)
		board_report(board, i)->cpu =
			i < team->workers ? team->cpus[i] : ANY_CPU;

	/* An abort would detach the segment before disband() is called. */
	on_guard_exit(disband, team);
	dsm_pin_mapping(team->segment);
	return board_job(board);
}

static void
launch_next(Team *team, const char *entry)
{
	BackgroundWorker worker = {
		.bgw_type = "pin_bench worker",
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "$libdir/pin_bench",
		.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(team->segment)),
		.bgw_notify_pid = MyProcPid,
	};
	int64 deadline = now_ns() + SLOT_WAIT_NS;

	snprintf(worker.bgw_name, BGW_MAXLEN, "pin_bench worker %d for PID %d",
			 team->launched + 1, MyProcPid);
	strlcpy(worker.bgw_function_name, entry, BGW_MAXLEN);
	memcpy(worker.bgw_extra, &team->launched, sizeof(int));

	while (!RegisterDynamicBackgroundWorker(&worker,
											&team->handles[team->launched]))
	{
		if (now_ns() > deadline)
			report_too_few_slots(team, max_worker_processes - team->launched);
		doze(5);
	}
	team->launched++;
}

/* Raises the member's error, if it has exited with its work undone. */
static bool
has_exited(const Team *team, Board *board, int member)
{
	const Report *report = board_report(board, member);
	pid_t pid;

	if (GetBackgroundWorkerPid(team->handles[member], &pid) != BGWH_STOPPED)
		return false;

	if (report->sqlerrcode != 0)
		ereport(ERROR, errcode(report->sqlerrcode),
				errmsg("pin_bench worker %d failed: %s", member + 1,
					   report->message));
	if (!report->done)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg(report->latch == NULL ?
						   "pin_bench worker %d could not start" :
						   "pin_bench worker %d exited early",
					   member + 1),
				errhint("The server log has the cause.  A worker needs a "
						"process, and must be able to load the pin_bench "
						"library."));
	return true;
}

/* Wait for the first "count" members, and watch the rest meanwhile. */
static void
wait_for_exits(const Team *team, Board *board, int count)
{
	for (;;)
	{
		int exited = 0;

		for (int i = 0; i < board->members; i++)
			exited += has_exited(team, board, i) && i < count;
		if (exited == count)
			return;
		doze(-1);
	}
}

static double
share_away(Board *board, int sample)
{
	double away_ns = 0;

	for (int i = 0; i < board->workers; i++)
		away_ns += board_report(board, i)->tallies[sample].away_ns;
	return away_ns / (double) (board->workers * board->sample_ns);
}

/* Add up the samples in which workers were away for no more than a share. */
static void
add_up(Team *team, Board *board, double max_away)
{
	double *worker_ops = palloc0(team->workers * sizeof(double));
	double counters[NUM_COUNTERS] = {0};
	double ops = 0, away = 0, fewest = DBL_MAX, most = 0;

	team->nkept = 0;
	for (int sample = 0; sample < team->nsamples; sample++)
	{
		double sample_away = share_away(board, sample);
		double sample_ops = 0;

		CHECK_FOR_INTERRUPTS();
		if (sample_away > max_away)
			continue;

		for (int i = 0; i < team->workers; i++)
		{
			const Tally *tally = &board_report(board, i)->tallies[sample];

			sample_ops += tally->ops;
			worker_ops[i] += tally->ops;
			for (int c = 0; c < NUM_COUNTERS; c++)
				counters[c] += tally->counters[c];
		}
		ops += sample_ops;
		away += sample_away;
		team->samples[team->nkept++] =
			team->workers * team->sample_ns / sample_ops;
	}
	if (team->nkept == 0)
		return;

	team->total_ops = 0;
	for (int i = 0; i < team->workers; i++)
	{
		team->total_ops += board_report(board, i)->total_ops;
		fewest = Min(fewest, worker_ops[i]);
		most = Max(most, worker_ops[i]);
	}
	team->spread = (most - fewest) / (ops / team->workers);
	team->running = team->workers * (1 - away / team->nkept);
	for (int c = 0; c < NUM_COUNTERS; c++)
		team->counts_per_op[c] = counters[c] / ops;
}

/* Make one sample of them all, with their mean throughput. */
static void
merge_samples(Team *team)
{
	double rate = 0;

	for (int i = 0; i < team->nkept; i++)
		rate += 1 / team->samples[i];
	team->samples[0] = team->nkept / rate;
	team->nkept = 1;
}

void
team_run(Team *team, const char *entry)
{
	Board *board = dsm_segment_address(team->segment);

	while (team->launched < board->members)
		launch_next(team, entry);
	wait_for_exits(team, board, board->workers);

	pg_atomic_write_u32(&board->dismissed, true);
	for (int i = board->workers; i < board->members; i++)
		SetLatch(board_report(board, i)->latch);
	wait_for_exits(team, board, board->members);

	/*
	 * While one worker is off its CPU the others contend less, and can be
	 * several times as fast.  Such a sample is of fewer workers than asked.
	 */
	add_up(team, board, team->oversubscribed ? DBL_MAX : MAX_AWAY);
	if (team->nkept == 0)
	{
		ereport(NOTICE,
				errmsg("other processes took the workers' CPUs during every "
					   "sample"),
				errhint("The figures are not those of %d workers at once.  "
						"Run when the machine is less busy.",
						team->workers));

		/* The median of such samples could be one in which nothing ran. */
		add_up(team, board, DBL_MAX);
		merge_samples(team);
	}
	team->handoff_ns = board->handoff_ns;
}

Datum *
team_columns(Team *team, Datum *values, bool *nulls)
{
	Datum *column = values;
	Datum *samples = palloc(team->nkept * sizeof(Datum));
	Summary summary;

	for (int i = 0; i < team->nkept; i++)
		samples[i] = three_decimals(team->samples[i]);
	summary = summarize(team->samples, team->nkept);

	*column++ = Float8GetDatum(rint(team->workers * 1e9 / summary.median));
	*column++ = three_decimals(summary.median);
	*column++ = three_decimals(summary.low);
	*column++ = three_decimals(summary.high);
	*column++ = three_decimals(team->spread);
	*column++ = three_decimals(team->running);
	*column++ = BoolGetDatum(team->oversubscribed);
	nulls[column - values] = team->handoff_ns == 0;
	*column++ = three_decimals(team->handoff_ns);
	*column++ = PointerGetDatum(
		construct_array(samples, team->nkept, FLOAT8OID, sizeof(float8),
						FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
	return column;
}
