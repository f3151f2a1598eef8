/*
 * compact.h
 *		A cached array and simplehash, with an 8-byte entry.
 *
 * A 30-bit count and a 2-bit lock mode share a word.
 */
#define REFCOUNT_PACKED

#include "simplehash.h"
