/*
 * cached.h
 *		An array and dynahash, with a cache of the last buffer used.
 *
 * The array is scanned with no early exit, and the entry carries the lock
 * mode, which makes it 12 bytes.
 */
#define REFCOUNT_CACHED

#include "parts/table_dynahash.h"
#include "parts/array.h"
#include "parts/owner_resowner.h"
