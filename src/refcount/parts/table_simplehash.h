/*
 * table_simplehash.h
 *		A table of entries in simplehash: open addressing, inlined.
 */
#ifndef REFCOUNT_TABLE_SIMPLEHASH_H
#define REFCOUNT_TABLE_SIMPLEHASH_H

#include "common/hashfn.h"
#include "port/pg_bitutils.h"

#include "entry.h"

#define SH_PREFIX pins
#define SH_ELEMENT_TYPE PrivateRefCountEntry
#define SH_KEY_TYPE Buffer
#define SH_SCOPE static inline
#define SH_DECLARE
#include "lib/simplehash.h"

/*
 * On meeting a long run, an insertion grows the table if its load is at least
 * SH_GROW_MIN_FILLFACTOR.  Ours must not allocate, so we answer with a load
 * that no table reaches, and leave the growing to table_make_room().
 */
static bool RefCountTableCrowded;

#define SH_GROW_MIN_FILLFACTOR (RefCountTableCrowded = true, 2.0)
#define REFCOUNT_MIN_LOAD_TO_GROW 0.1

#ifndef REFCOUNT_STATUS_FIELD
/*
 * Make the key serve as the status.  "Empty" is zero, as InvalidBuffer is.
 * "In use" must equal any other key: after "==" or "!=", the conditional below
 * turns a comparison with InvalidBuffer into its opposite.  After "=" it
 * overwrites the key, which table_add() puts right.
 */
#define status buffer
#define pins_SH_IN_USE InvalidBuffer ? 0 : 1 /* NOLINT: no parentheses */
#endif

#define SH_PREFIX pins
#define SH_ELEMENT_TYPE PrivateRefCountEntry
#define SH_KEY_TYPE Buffer
#define SH_KEY buffer
#define SH_HASH_KEY(table, key) REFCOUNT_HASH((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DEFINE
#include "lib/simplehash.h"

#ifndef REFCOUNT_STATUS_FIELD
#undef status
#endif

typedef pins_hash RefCountTable;

static inline RefCountTable *
table_create(MemoryContext context)
{
	RefCountTableCrowded = false;
	return pins_create(context, REFCOUNT_INITIAL_ENTRIES, NULL);
}

static pg_noinline void
table_grow(RefCountTable *table)
{
	if (table->members >= table->size * REFCOUNT_MIN_LOAD_TO_GROW)
		pins_grow(table, table->size * 2);
	RefCountTableCrowded = false;
}

static inline void
table_make_room(RefCountTable *table)
{
	if (unlikely(table->members >= table->grow_threshold ||
				 RefCountTableCrowded))
		table_grow(table);
}

static inline PrivateRefCountEntry *
table_add(RefCountTable *table, PrivateRefCountEntry entry)
{
	bool found;
	PrivateRefCountEntry *stored = pins_insert(table, entry.buffer, &found);

	Assert(!found);
#ifdef REFCOUNT_STATUS_FIELD
	entry.status = pins_SH_IN_USE;
#endif
	*stored = entry;
	return stored;
}

static inline PrivateRefCountEntry *
table_find(RefCountTable *table, Buffer buffer)
{
	return pins_lookup(table, buffer);
}

static inline void
table_remove(RefCountTable *table, PrivateRefCountEntry *entry)
{
	pins_delete_item(table, entry);
}

static inline void
table_visit(RefCountTable *table, RefCountVisitor visit)
{
	pins_iterator scan;
	PrivateRefCountEntry *entry;

	pins_start_iterate(table, &scan);
	while ((entry = pins_iterate(table, &scan)) != NULL)
		visit(entry);
}

#ifdef REFCOUNT_SURVEY
static inline int
table_survey(RefCountTable *table, int probes_before, RefCountReporter report)
{
	pins_iterator scan;
	PrivateRefCountEntry *entry;

	pins_start_iterate(table, &scan);
	while ((entry = pins_iterate(table, &scan)) != NULL)
	{
		int home = REFCOUNT_HASH((uint32) entry->buffer) & table->sizemask;
		int slot = entry - table->data;
		int displaced = (slot - home) & table->sizemask;

		report((RefCountPlace) {entry->buffer, false, home, slot,
								probes_before + displaced + 1});
	}
	return table->size;
}
#endif

#endif /* REFCOUNT_TABLE_SIMPLEHASH_H */
