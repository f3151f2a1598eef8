/*
 * pin_bench.c
 *		Taking a new backend's page faults before its client starts the clock.
 *
 * A process faults on its first touch of each part of shared buffers.  A long
 * run never notices, but it can be a fifth of a run of half a second.  So the
 * driver preloads this library into pgbench's sessions, with the setting on.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"

PG_MODULE_MAGIC;

#define SMALLEST_PAGE 4096

PGDLLEXPORT void _PG_init(void);

static bool map_buffers;

void
_PG_init(void)
{
	const volatile char *pool = BufferBlocks;

	DefineCustomBoolVariable(
		"pin_bench.map_buffers",
		"Touches all of shared buffers when the library is loaded.", NULL,
		&map_buffers, false, PGC_SUSET, 0, NULL, NULL, NULL);

	/* The postmaster loads libraries before there is a pool. */
	if (!map_buffers || !IsUnderPostmaster)
		return;

	for (Size at = 0; at < (Size) NBuffers * BLCKSZ; at += SMALLEST_PAGE)
	{
		(void) pool[at];
		CHECK_FOR_INTERRUPTS();
	}
}
