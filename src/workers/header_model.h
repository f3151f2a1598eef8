/*
 * header_model.h
 *		A model of what pins do to a buffer header, which counts its retries.
 *
 * The server's own retries cannot be seen from outside.  These functions make
 * the same atomic accesses as it does, in the same order, on a word of ours.
 * They leave out the usage count, which on a hot buffer stays at its maximum.
 */
#ifndef PIN_BENCH_HEADER_MODEL_H
#define PIN_BENCH_HEADER_MODEL_H

#include "storage/s_lock.h"

#include "workers/contention.h"

/* Spin until the header is unlocked; with "take", until we have locked it. */
static pg_noinline BufferState
model_wait(AtomicBufferState *word, bool take, int64 *counters)
{
	SpinDelayStatus delay;
	BufferState seen;

	counters[COUNT_HEADER_WAITS]++;
	init_local_spin_delay(&delay);
	do
	{
		perform_spin_delay(&delay);
		seen = take ? state_atomic(fetch_or, word, BM_LOCKED) :
					  state_atomic(read, word);
	} while (seen & BM_LOCKED);
	finish_spin_delay(&delay);
	return seen;
}

static inline void
model_add(AtomicBufferState *word, int pins, int64 *counters, Counter retries)
{
	BufferState seen = state_atomic(read, word);

	for (;; counters[retries]++)
	{
		if (seen & BM_LOCKED)
			seen = model_wait(word, false, counters);
		if (state_atomic(compare_exchange, word, &seen, seen + pins))
			return;
	}
}

static inline void
model_pin(AtomicBufferState *word, int64 *counters)
{
	model_add(word, 1, counters, COUNT_PIN_RETRIES);
}

static inline void
model_release(AtomicBufferState *word, int64 *counters)
{
	if (UNPIN_IS_SUBTRACTION)
		(void) state_atomic(fetch_sub, word, 1);
	else
		model_add(word, -1, counters, COUNT_RELEASE_RETRIES);
}

/* Take the header lock and drop it. */
static inline void
model_lock(AtomicBufferState *word, int64 *counters)
{
	BufferState seen = state_atomic(fetch_or, word, BM_LOCKED);

	if (seen & BM_LOCKED)
		seen = model_wait(word, true, counters);

	pg_write_barrier();
	if (UNPIN_IS_SUBTRACTION)
		(void) state_atomic(fetch_sub, word, BM_LOCKED);
	else
		state_atomic(write, word, seen);
}

#endif /* PIN_BENCH_HEADER_MODEL_H */
