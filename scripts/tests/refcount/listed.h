/*
 * listed.h
 *		For model.c: our table, with the series' owners in its entries.
 */
#define REFCOUNT_TABLE_ALONE
#define LISTED_PINS

#include "refcount/ours.h"
#include "refcount/parts/count.h"

#include "series/owner/buf_owner.c"
