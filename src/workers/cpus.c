/*
 * cpus.c
 *		The CPUs that workers may run on, and binding a process to one.
 *
 * Only Linux tells the topology and binds.  Elsewhere the CPUs are counted,
 * and the kernel places the workers.
 */
#include "postgres.h"

#include <sched.h>
#include <unistd.h>

#include "miscadmin.h"
#include "nodes/bitmapset.h"
#include "storage/fd.h"

#include "common/call.h"
#include "workers/cpus.h"

PG_FUNCTION_INFO_V1(pin_bench_cpus);

#define CPU_DIRECTORY "/sys/devices/system/cpu/cpu%d"
#define UNKNOWN (-1)

typedef struct Cpu
{
	int number;
	int socket;
	int node;
	int core;
	int thread; /* how many of its core's CPUs come before it */
} Cpu;

#ifdef __linux__
#define CAN_BIND true

/* Workers inherit the postmaster's set, whatever this backend's is. */
static Bitmapset *
allowed_cpus(void)
{
	Bitmapset *allowed = NULL;
	cpu_set_t set;

	if (sched_getaffinity(PostmasterPid, sizeof(set), &set) != 0)
		elog(ERROR, "could not get the server's CPU affinity: %m");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &set))
			allowed = bms_add_member(allowed, cpu);
	return allowed;
}

void
bind_to_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) != 0)
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not bind to CPU %d: %m", cpu));
}
#else
#define CAN_BIND false

static Bitmapset *
allowed_cpus(void)
{
	return bms_add_range(NULL, 0, Max(1, sysconf(_SC_NPROCESSORS_ONLN)) - 1);
}

void
bind_to_cpu(int cpu)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("binding to a CPU is not supported on this platform"));
}
#endif

static int
topology_number(int cpu, const char *name)
{
	FILE *file =
		AllocateFile(psprintf(CPU_DIRECTORY "/topology/%s", cpu, name), "r");
	char line[32];
	int number = UNKNOWN;

	if (file == NULL)
		return UNKNOWN;
	if (fgets(line, sizeof(line), file) != NULL)
		number = strtol(line, NULL, 10);
	FreeFile(file);
	return number;
}

/* A CPU's directory has a link named for its node. */
static int
numa_node(int cpu)
{
	char *path = psprintf(CPU_DIRECTORY, cpu);
	DIR *directory = AllocateDir(path);
	struct dirent *entry;
	int node = UNKNOWN;

	while ((entry = ReadDirExtended(directory, path, DEBUG1)) != NULL)
		if (strncmp(entry->d_name, "node", 4) == 0)
			node = strtol(entry->d_name + 4, NULL, 10);
	FreeDir(directory);
	return node;
}

/* Fill one socket's cores, then the next's, and only then second threads. */
static int
compare_cpus(const void *left, const void *right)
{
	const Cpu *a = left;
	const Cpu *b = right;

	if (a->thread != b->thread)
		return a->thread - b->thread;
	if (a->socket != b->socket)
		return a->socket - b->socket;
	if (a->node != b->node)
		return a->node - b->node;
	return a->number - b->number;
}

static Cpu *
list_cpus(const Bitmapset *allowed)
{
	Cpu *cpus = palloc0(bms_num_members(allowed) * sizeof(Cpu));
	Cpu *cpu = cpus;

	for (int n = -1; (n = bms_next_member(allowed, n)) >= 0; cpu++)
	{
		cpu->number = n;
		cpu->socket = topology_number(n, "physical_package_id");
		cpu->node = numa_node(n);

		/* The first of its siblings: core_id can repeat within a socket. */
		cpu->core = topology_number(n, "thread_siblings_list");
		if (cpu->core == UNKNOWN)
			cpu->core = n;

		for (const Cpu *other = cpus; other < cpu; other++)
			cpu->thread += other->core == cpu->core;
	}
	qsort(cpus, cpu - cpus, sizeof(Cpu), compare_cpus);
	return cpus;
}

static void
check_cpus(ArrayType *asked, int count, const Bitmapset *allowed)
{
	const int32 *numbers = (int32 *) ARR_DATA_PTR(asked);

	if (array_contains_nulls(asked))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("cpus must not contain nulls"),
				errhint("pin_bench_cpus() lists the valid values."));

	for (int i = 0; i < count; i++)
		if (numbers[i] < 0 || !bms_is_member(numbers[i], allowed))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the server cannot run on CPU %d", numbers[i]),
					errhint("pin_bench_cpus() lists the valid values."));
}

bool
assign_cpus(ArrayType *asked, int workers, int *assigned)
{
	Bitmapset *allowed = allowed_cpus();
	Bitmapset *used = NULL;
	int count = bms_num_members(allowed);
	const Cpu *cpus = asked == NULL ? list_cpus(allowed) : NULL;

	if (asked == NULL ? !CAN_BIND : ARR_NDIM(asked) == 0)
	{
		for (int i = 0; i < workers; i++)
			assigned[i] = ANY_CPU;
		return workers <= count;
	}

	if (asked != NULL)
	{
		count = ArrayGetNItems(ARR_NDIM(asked), ARR_DIMS(asked));
		check_cpus(asked, count, allowed);
	}
	for (int i = 0; i < workers; i++)
	{
		assigned[i] = asked == NULL ?
						  cpus[i % count].number :
						  ((int32 *) ARR_DATA_PTR(asked))[i % count];
		used = bms_add_member(used, assigned[i]);
	}
	return bms_num_members(used) == workers;
}

/* Returns the CPUs that workers may use, in the order that they get them. */
Datum
pin_bench_cpus(PG_FUNCTION_ARGS)
{
	Bitmapset *allowed = allowed_cpus();
	const Cpu *cpus = list_cpus(allowed);

	begin_rows(fcinfo);
	for (int i = 0; i < bms_num_members(allowed); i++)
	{
		Row row = {0};

		row_int(&row, cpus[i].number);
		row_int(&row, cpus[i].core);
		row_int(&row, cpus[i].socket);
		row_int(&row, cpus[i].node);
		add_row(fcinfo, &row);
	}
	return (Datum) 0;
}
