/*
 * processes.c
 *		Starting background workers, hearing of their errors, and ending them.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "postmaster/bgworker.h"
#include "storage/dsm.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/wait_event.h"

#include "common/processes.h"
#include "common/timing.h"

/* The postmaster frees a slot a moment after it reports the worker's exit. */
#define SLOT_WAIT_NS (100 * NS_IN_MS)

#define ERROR_TEXT_SIZE 512

typedef struct ProcessStatus
{
	Latch *latch; /* NULL until the worker reports in */

	/* The leader reads these once the worker has exited. */
	bool done;
	bool passed_on;
	int sqlerrcode; /* of its first error, or 0 */
	char message[ERROR_TEXT_SIZE];
	char detail[ERROR_TEXT_SIZE];
	char hint[ERROR_TEXT_SIZE];
} ProcessStatus;

/* The start of the segment; the caller's shared memory follows. */
typedef struct Roster
{
	Size size;
	pg_atomic_uint32 dismissed; /* the run is over, or has failed */
	ProcessStatus statuses[FLEXIBLE_ARRAY_MEMBER];
} Roster;

struct Processes
{
	dsm_segment *segment;
	Roster *roster;
	int launched;
	BackgroundWorkerHandle *handles[FLEXIBLE_ARRAY_MEMBER];
};

/* In a worker. */
static Roster *my_roster;
static ProcessStatus *my_status;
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

/*
 * An abort detaches segments before it releases locks, so this is in time.
 *
 * A worker that has not reported in must not be signalled.  It may have failed
 * to load the library, and so still have the server's handler for SIGTERM.
 * That one can cut short an exit that is under way, which the postmaster takes
 * for a crash.  If such a worker does arrive, it finds itself dismissed.
 */
static void
stop_all(dsm_segment *segment, Datum argument)
{
	Processes *processes = (Processes *) DatumGetPointer(argument);

	HOLD_INTERRUPTS();
	pg_atomic_write_u32(&processes->roster->dismissed, true);
	pg_memory_barrier(); /* pairs with the one in process_main() */

	for (int i = 0; i < processes->launched; i++)
		if (processes->roster->statuses[i].latch != NULL)
			TerminateBackgroundWorker(processes->handles[i]);
	for (int i = 0; i < processes->launched; i++)
		(void) WaitForBackgroundWorkerShutdown(processes->handles[i]);
	RESUME_INTERRUPTS();
}

Processes *
processes_create(int count, Size size, void **shared)
{
	Size roster_size =
		CACHELINEALIGN(sizeof(Roster) + count * sizeof(ProcessStatus));
	Processes *processes =
		palloc0(sizeof(Processes) + count * sizeof(BackgroundWorkerHandle *));

	processes->segment = dsm_create(roster_size + size, 0);
	processes->roster =
		memset(dsm_segment_address(processes->segment), 0, roster_size + size);
	processes->roster->size = roster_size;
	pg_atomic_init_u32(&processes->roster->dismissed, false);
	on_dsm_detach(processes->segment, stop_all, PointerGetDatum(processes));

	*shared = (char *) processes->roster + roster_size;
	return processes;
}

bool
processes_launch(Processes *processes, const char *entry)
{
	BackgroundWorker worker = {
		.bgw_type = "pin_bench worker",
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "$libdir/pin_bench",
		.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(processes->segment)),
		.bgw_notify_pid = MyProcPid,
	};
	int64 deadline = now_ns() + SLOT_WAIT_NS;

	snprintf(worker.bgw_name, BGW_MAXLEN, "pin_bench worker %d for PID %d",
			 processes->launched + 1, MyProcPid);
	strlcpy(worker.bgw_function_name, entry, BGW_MAXLEN);
	memcpy(worker.bgw_extra, &processes->launched, sizeof(int));

	while (!RegisterDynamicBackgroundWorker(
		&worker, &processes->handles[processes->launched]))
	{
		if (now_ns() > deadline)
			return false;
		doze(5);
	}
	processes->launched++;
	return true;
}

bool
process_has_exited(const Processes *processes, int index)
{
	pid_t pid;

	return GetBackgroundWorkerPid(processes->handles[index], &pid) ==
		   BGWH_STOPPED;
}

bool
process_started(const Processes *processes, int index)
{
	return processes->roster->statuses[index].latch != NULL;
}

bool
process_is_done(const Processes *processes, int index)
{
	const ProcessStatus *status = &processes->roster->statuses[index];

	if (!process_has_exited(processes, index))
		return false;

	if (status->sqlerrcode != 0)
		ereport(ERROR, errcode(status->sqlerrcode),
				status->passed_on ? errmsg_internal("%s", status->message) :
									errmsg("pin_bench worker %d failed: %s",
										   index + 1, status->message),
				*status->detail ? errdetail_internal("%s", status->detail) : 0,
				*status->hint ? errhint("%s", status->hint) : 0);
	if (!status->done)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg(status->latch == NULL ?
						   "pin_bench worker %d could not start" :
						   "pin_bench worker %d exited early",
					   index + 1),
				errhint("The server log has the cause.  A worker needs a "
						"process, and must be able to load the pin_bench "
						"library."));
	return true;
}

void
processes_dismiss(Processes *processes)
{
	pg_atomic_write_u32(&processes->roster->dismissed, true);
	for (int i = 0; i < processes->launched; i++)
		if (!process_has_exited(processes, i))
			SetLatch(processes->roster->statuses[i].latch);
}

void
processes_end(Processes *processes)
{
	dsm_detach(processes->segment);
}

static void
record_error(const ErrorData *error)
{
	if (my_status == NULL || my_status->sqlerrcode != 0)
		return;
	my_status->sqlerrcode = error->sqlerrcode;
	strlcpy(my_status->message, error->message, ERROR_TEXT_SIZE);
	strlcpy(my_status->detail, error->detail ? error->detail : "",
			ERROR_TEXT_SIZE);
	strlcpy(my_status->hint, error->hint ? error->hint : "", ERROR_TEXT_SIZE);
}

void
process_pass_on(const ErrorData *error)
{
	record_error(error);
	my_status->passed_on = true;
}

/* A hook, since PG_CATCH would not see a FATAL error such as termination. */
static void
record_logged_error(ErrorData *error)
{
	if (error->elevel >= ERROR)
		record_error(error);
	if (next_log_hook != NULL)
		next_log_hook(error);
}

static void
forget_status(dsm_segment *segment, Datum argument)
{
	my_status = NULL;
}

void
process_connect(void)
{
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
}

void
process_wait_for_dismissal(void)
{
	while (!pg_atomic_read_u32(&my_roster->dismissed))
		doze(-1);
}

void
process_main(Datum argument, void (*work)(void *shared, int index))
{
	dsm_segment *segment;
	int index;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	segment = dsm_attach(DatumGetUInt32(argument));
	if (segment == NULL)
		elog(ERROR, "could not map the leader's shared memory segment");

	memcpy(&index, MyBgworkerEntry->bgw_extra, sizeof(int));
	my_roster = dsm_segment_address(segment);
	my_status = &my_roster->statuses[index];

	/* Either the leader sees that we are here, or we see that it gave up. */
	my_status->latch = MyLatch;
	pg_memory_barrier();
	if (pg_atomic_read_u32(&my_roster->dismissed))
		return;

	on_dsm_detach(segment, forget_status, 0);
	next_log_hook = emit_log_hook;
	emit_log_hook = record_logged_error;

	work((char *) my_roster + my_roster->size, index);
	my_status->done = true;
}
