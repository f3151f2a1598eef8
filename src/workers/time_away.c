/*
 * time_away.c
 *		How long a worker was kept from its CPU.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "workers/time_away.h"

static int64
timeval_ns(struct timeval time)
{
	return time.tv_sec * INT64CONST(1000000000) + time.tv_usec * 1000;
}

/* All the time spent ready to run, but not running; -1 if it is not told. */
static int64
ns_queued(void)
{
	static bool opened;
	static int file; /* closed when the worker exits */
	char line[96] = {0};
	char *second_field;

	if (!opened)
		file = open("/proc/self/schedstat", O_RDONLY);
	opened = true;
	if (file < 0 || pread(file, line, sizeof(line) - 1, 0) <= 0)
		return -1;

	second_field = strchr(line, ' ');
	return second_field == NULL ? -1 : strtoll(second_field, NULL, 10);
}

int64
ns_away(int64 now)
{
	static struct rusage before;
	static int64 lost_before, queued_before;
	struct rusage usage;
	int64 lost, away;
	bool slept, preempted;

	getrusage(RUSAGE_SELF, &usage);
	lost = now - timeval_ns(usage.ru_utime) - timeval_ns(usage.ru_stime);
	away = lost - lost_before;
	slept = usage.ru_nvcsw != before.ru_nvcsw;
	preempted = usage.ru_nivcsw != before.ru_nivcsw;

	/*
	 * A worker that wakes can find another process on its CPU, and wait with
	 * no preemption to show for it.  Only Linux tells that from the sleep.
	 */
	if (slept || preempted)
	{
		int64 queued = ns_queued();

		if (slept && !preempted)
			away = queued - queued_before;
		queued_before = queued;
	}

	before = usage;
	lost_before = lost;
	return away;
}
