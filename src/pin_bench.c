/*
 * pin_bench.c
 *		Loading the library, and its settings.
 *
 * The SQL functions are in pins/ (one backend), workers/ (several), queries/
 * and refcount/alone/.  What they share is in common/.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "common/buffers.h"
#include "common/settings.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

bool pin_bench_fresh_backend = true;
bool pin_bench_own_pool = false;
static bool map_buffers = false;

void
_PG_init(void)
{
	DefineCustomBoolVariable(
		"pin_bench.fresh_backend",
		"Times pins in a new process, whatever the session holds or did.",
		NULL, &pin_bench_fresh_backend, true, PGC_USERSET, 0, NULL, NULL,
		NULL);

	DefineCustomBoolVariable(
		"pin_bench.own_pool", "Lets a run take over shared buffers.",
		"A run may then evict any page, and pin nearly every buffer.",
		&pin_bench_own_pool, false, PGC_SUSET, 0, NULL, NULL, NULL);

	/*
	 * A new backend's page faults can be a fifth of a run of half a second.
	 * So the driver preloads this library into pgbench's sessions, with this
	 * setting on.
	 */
	DefineCustomBoolVariable(
		"pin_bench.map_buffers",
		"Touches all of shared buffers when the library is loaded.", NULL,
		&map_buffers, false, PGC_SUSET, 0, NULL, NULL, NULL);

	/* The postmaster loads libraries before there is a pool. */
	if (map_buffers && IsUnderPostmaster)
		map_all_buffers();
}
