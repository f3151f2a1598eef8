/*
 * pg18.h
 *		PostgreSQL 18's design: an 8-slot array, a clock, and dynahash.
 */
#if PG_VERSION_NUM < 190000
#define REFCOUNT_NO_LOCKMODE
#endif

#include "parts/table_dynahash.h"
#include "parts/array.h"
#include "parts/owner_resowner.h"
