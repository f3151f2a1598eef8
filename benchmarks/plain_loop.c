/*
 * plain_loop.c
 *		The loop that one would write by hand, to check the `read` layer by.
 *
 * It shares no code with the extension: a table, a ring of pins, and
 * instr_time.
 */
#include "postgres.h"

#include "access/table.h"
#include "fmgr.h"
#include "portability/instr_time.h"
#include "storage/bufmgr.h"

PG_FUNCTION_INFO_V1(plain_loop);
PG_FUNCTION_INFO_V1(plain_random_loop);

Datum
plain_loop(PG_FUNCTION_ARGS)
{
	Relation rel = table_open(PG_GETARG_OID(0), AccessShareLock);
	int pins = PG_GETARG_INT32(1);
	int pages = PG_GETARG_INT32(2);
	int ops = PG_GETARG_INT32(3);
	Buffer *ring = palloc(pins * sizeof(Buffer));
	int slot = 0;
	int block = pins;
	instr_time start;
	instr_time elapsed;

	for (int i = 0; i < pins; i++)
		ring[i] = ReadBuffer(rel, i);

	/* The clock starts again after a lap of warm-up. */
	INSTR_TIME_SET_CURRENT(start);
	for (int i = -pages; i < ops; i++)
	{
		if (i == 0)
			INSTR_TIME_SET_CURRENT(start);
		ReleaseBuffer(ring[slot]);
		ring[slot] = ReadBuffer(rel, block);
		if (++slot == pins)
			slot = 0;
		if (++block == pages)
			block = 0;
	}
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);

	for (int i = 0; i < pins; i++)
		ReleaseBuffer(ring[i]);
	table_close(rel, AccessShareLock);

	PG_RETURN_FLOAT8(INSTR_TIME_GET_DOUBLE(elapsed) * 1e9 / ops);
}

static inline BlockNumber
random_block(uint64 *state, int pages)
{
	*state = *state * UINT64CONST(6364136223846793005) + 1;
	return (*state >> 32) * pages >> 32;
}

/* One pin at a time, on any of the table's first pages. */
Datum
plain_random_loop(PG_FUNCTION_ARGS)
{
	static uint64 next_seed;
	Relation rel = table_open(PG_GETARG_OID(0), AccessShareLock);
	int pages = PG_GETARG_INT32(1);
	int ops = PG_GETARG_INT32(2);
	uint64 state = next_seed;
	instr_time start;
	instr_time elapsed;

	/* Warm up on every page, and then at random. */
	for (int block = 0; block < pages; block++)
		ReleaseBuffer(ReadBuffer(rel, block));
	for (int i = 0; i < Max(pages, 50000); i++)
		ReleaseBuffer(ReadBuffer(rel, random_block(&state, pages)));

	INSTR_TIME_SET_CURRENT(start);
	for (int i = 0; i < ops; i++)
		ReleaseBuffer(ReadBuffer(rel, random_block(&state, pages)));
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);

	next_seed = state;
	table_close(rel, AccessShareLock);

	PG_RETURN_FLOAT8(INSTR_TIME_GET_DOUBLE(elapsed) * 1e9 / ops);
}
