/*
 * random.h
 *		Random numbers that a seed decides.
 *
 * Not pg_prng, which 14 lacks: compared servers must get the same numbers.
 */
#ifndef PIN_BENCH_RANDOM_H
#define PIN_BENCH_RANDOM_H

#include "common/hashfn.h"

static inline uint32
random_bits(uint32 *state)
{
	*state += 0x9E3779B9;
	return murmurhash32(*state);
}

static inline int
random_below(uint32 *state, int limit)
{
	return ((uint64) random_bits(state) * limit) >> 32;
}

/* From 0 up to, but never, 1. */
static inline double
random_fraction(uint32 *state)
{
	return random_bits(state) / 4294967296.0;
}

#endif /* PIN_BENCH_RANDOM_H */
