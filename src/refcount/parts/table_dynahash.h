/*
 * table_dynahash.h
 *		A table of entries in dynahash: chained, and reached through calls.
 */
#ifndef REFCOUNT_TABLE_DYNAHASH_H
#define REFCOUNT_TABLE_DYNAHASH_H

#include "utils/hsearch.h"

#include "entry.h"

typedef HTAB RefCountTable;

static inline RefCountTable *
table_create(MemoryContext context)
{
	HASHCTL control = {
		.keysize = sizeof(Buffer),
		.entrysize = sizeof(PrivateRefCountEntry),
		.hcxt = context,
	};

	return hash_create("PrivateRefCount", REFCOUNT_INITIAL_ENTRIES, &control,
					   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* Dynahash finds room as it inserts, and reuses what was deleted. */
static inline void
table_make_room(RefCountTable *table)
{
}

static inline PrivateRefCountEntry *
table_add(RefCountTable *table, PrivateRefCountEntry entry)
{
	PrivateRefCountEntry *stored =
		hash_search(table, &entry.buffer, HASH_ENTER, NULL);

	*stored = entry;
	return stored;
}

static inline PrivateRefCountEntry *
table_find(RefCountTable *table, Buffer buffer)
{
	return hash_search(table, &buffer, HASH_FIND, NULL);
}

static inline void
table_remove(RefCountTable *table, PrivateRefCountEntry *entry)
{
	Buffer buffer = entry->buffer;

	hash_search(table, &buffer, HASH_REMOVE, NULL);
}

static inline void
table_visit(RefCountTable *table, RefCountVisitor visit)
{
	HASH_SEQ_STATUS scan;
	PrivateRefCountEntry *entry;

	hash_seq_init(&scan, table);
	while ((entry = hash_seq_search(&scan)) != NULL)
		visit(entry);
}

#ifdef REFCOUNT_SURVEY
/* The table is opaque, but a scan shows its bucket and the rest of a chain. */
static inline int
table_survey(RefCountTable *table, int probes_before, RefCountReporter report)
{
	HASH_SEQ_STATUS scan;
	PrivateRefCountEntry *entry;
	int depth = 0;

	hash_seq_init(&scan, table);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		bool ends_chain = scan.curEntry == NULL;
		int bucket = scan.curBucket - ends_chain;

		depth++;
		report((RefCountPlace) {entry->buffer, false, bucket, bucket,
								probes_before + depth});
		if (ends_chain)
			depth = 0;
	}
	return scan.curBucket;
}
#endif

#endif /* REFCOUNT_TABLE_DYNAHASH_H */
