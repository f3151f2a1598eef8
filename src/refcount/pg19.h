/*
 * pg19.h
 *		PostgreSQL 19's design: a cached array, and simplehash with mixing.
 */
#define REFCOUNT_CACHED
#define REFCOUNT_STATUS_FIELD
#define REFCOUNT_HASH(buffer) murmurhash32(buffer)

#include "parts/table_simplehash.h"
#include "parts/array.h"
#include "parts/owner_resowner.h"
