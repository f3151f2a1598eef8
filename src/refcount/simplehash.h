/*
 * simplehash.h
 *		A cached array and simplehash, with the buffer number as its own hash.
 *
 * An invalid buffer marks an empty slot, so the entry needs no status field.
 */
#define REFCOUNT_BEHIND_CALLS
#define REFCOUNT_CACHED
#define REFCOUNT_HASH(buffer) (buffer)

#include "parts/table_simplehash.h"
#include "parts/array.h"
#include "parts/owner_resowner.h"
