/*
 * team.c
 *		The leader of a team: starting workers, and adding up their tallies.
 */
#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "workers/cpus.h"
#include "workers/team_memory.h"

#define MAX_TEAM_SAMPLES 10000
#define MIN_SAMPLE_US 100
#define MAX_SAMPLE_US 10000000

/* Workers that share a CPU need samples that span several time slices. */
#define DEFAULT_SAMPLE_MS(team) ((team)->oversubscribed ? 20 : 1)

/* The share of a sample for which workers may be off their CPUs. */
#define MAX_AWAY 0.02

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

void *
team_create(Team *team, Size job_size)
{
	TeamMemory layout = {
		.workers = team->workers,
		.members = team->workers + team->idle,
		.nsamples = team->nsamples,
		.sample_ns = team->sample_ns,
		.poll_ms = DEFAULT_SAMPLE_MS(team),
		.oversubscribed = team->oversubscribed,
		.job_size = job_size,
	};
	Size size = results_offset(&layout, layout.members);
	TeamMemory *memory;

	/* The logical replication launcher usually has one. */
	if (layout.members > max_worker_processes)
		report_too_few_slots(team, 1);

	team->processes =
		processes_create(layout.members, size, (void **) &memory);
	team->memory = memory;
	*memory = layout;
	pg_atomic_init_u32(&memory->ready, 0);
	pg_atomic_init_u64(&memory->start_ns, 0);
	pg_atomic_init_u32(&memory->passes, 0);

	for (int i = 0; i < memory->members; i++)
		worker_results(memory, i)->cpu =
			i < team->workers ? team->cpus[i] : ANY_CPU;

	return team_job(memory);
}

/* Wait for the first "count" members, and watch the rest meanwhile. */
static void
wait_for_exits(const Team *team, TeamMemory *memory, int count)
{
	for (;;)
	{
		int exited = 0;

		for (int i = 0; i < memory->members; i++)
			exited += process_is_done(team->processes, i) && i < count;
		if (exited == count)
			return;
		doze(-1);
	}
}

static double
share_away(TeamMemory *memory, int sample)
{
	double away_ns = 0;

	for (int i = 0; i < memory->workers; i++)
		away_ns += worker_results(memory, i)->tallies[sample].away_ns;
	return away_ns / (double) (memory->workers * memory->sample_ns);
}

/* Add up the samples in which workers were away for no more than a share. */
static void
add_up(Team *team, TeamMemory *memory, double max_away)
{
	double *worker_ops = palloc0(team->workers * sizeof(double));
	double counters[NUM_COUNTERS] = {0};
	double ops = 0, away = 0, fewest = DBL_MAX, most = 0;

	team->nkept = 0;
	for (int sample = 0; sample < team->nsamples; sample++)
	{
		double sample_away = share_away(memory, sample);
		double sample_ops = 0;

		CHECK_FOR_INTERRUPTS();
		if (sample_away > max_away)
			continue;

		for (int i = 0; i < team->workers; i++)
		{
			const Tally *tally = &worker_results(memory, i)->tallies[sample];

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
		team->total_ops += worker_results(memory, i)->total_ops;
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
	TeamMemory *memory = team->memory;

	for (int i = 0; i < memory->members; i++)
		if (!processes_launch(team->processes, entry))
			report_too_few_slots(team, max_worker_processes - i);
	wait_for_exits(team, memory, memory->workers);

	processes_dismiss(team->processes);
	wait_for_exits(team, memory, memory->members);

	/*
	 * While one worker is off its CPU the others contend less, and can be
	 * several times as fast.  Such a sample is of fewer workers than asked.
	 */
	add_up(team, memory, team->oversubscribed ? DBL_MAX : MAX_AWAY);
	if (team->nkept == 0)
	{
		ereport(NOTICE,
				errmsg("other processes took the workers' CPUs during every "
					   "sample"),
				errhint("The figures are not those of %d workers at once.  "
						"Run when the machine is less busy.",
						team->workers));

		/* The median of such samples could be one in which nothing ran. */
		add_up(team, memory, DBL_MAX);
		merge_samples(team);
	}
	team->handoff_ns = memory->handoff_ns;
	processes_end(team->processes);
}

void
row_team(Row *row, Team *team)
{
	Datum *samples = palloc(team->nkept * sizeof(Datum));
	Summary summary;

	for (int i = 0; i < team->nkept; i++)
		samples[i] = Float8GetDatum(rounded(team->samples[i], NS_DECIMALS));
	summary = summarize(team->samples, team->nkept);

	row_float(row, team->workers * 1e9 / summary.median, 0);
	row_summary(row, summary);
	row_float(row, team->spread, 3);
	row_float(row, team->running, 3);
	row_bool(row, team->oversubscribed);
	row_float(row, team->handoff_ns, NS_DECIMALS);
	row_null_if(row, team->handoff_ns == 0);
	row_datum(row, PointerGetDatum(construct_array(
					   samples, team->nkept, FLOAT8OID, sizeof(float8),
					   FLOAT8PASSBYVAL, TYPALIGN_DOUBLE)));
}
