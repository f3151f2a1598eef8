/*
 * stand_ins.c
 *		Errors, memory contexts and dynahash, for a design with no server.
 *
 * Every chunk is a malloc() of its own, so that AddressSanitizer sees its
 * bounds and its end of life, which the server's allocator would hide.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "stand_ins.h"

#undef fprintf

jmp_buf *error_handler;
int warnings;
bool may_allocate;
int allocations_until_failure;
int allocations_failed;
int64 bytes_allocated;

static int pending_level;

void
ExceptionalCondition(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
	abort();
}

bool
errstart(int level, const char *domain)
{
	pending_level = level;
	return true;
}

bool
errstart_cold(int level, const char *domain)
{
	return errstart(level, domain);
}

int
errmsg_internal(const char *format, ...)
{
	return 0;
}

void
errfinish(const char *file, int line, const char *function)
{
	if (pending_level < ERROR)
		warnings++;
	else if (error_handler == NULL)
		ExceptionalCondition("unexpected error", file, line);
	else
		longjmp(*error_handler, 1);
}

typedef struct Context
{
	dlist_head chunks;
} Context;

typedef struct Chunk
{
	dlist_node link;
	Size size;
	Size data[FLEXIBLE_ARRAY_MEMBER];
} Chunk;

static Context root;

MemoryContext
root_context(void)
{
	return (MemoryContext) &root;
}

void *
MemoryContextAllocExtended(MemoryContext context, Size size, int flags)
{
	Chunk *chunk;

	CHECK(may_allocate);
	if (--allocations_until_failure == 0)
	{
		allocations_failed++;
		elog(ERROR, "out of memory");
	}

	chunk = malloc(offsetof(Chunk, data) + size);
	CHECK(chunk != NULL);
	chunk->size = size;
	bytes_allocated += size;
	dlist_push_head(&((Context *) context)->chunks, &chunk->link);
	return memset(chunk->data, flags & MCXT_ALLOC_ZERO ? 0 : 0x7F, size);
}

void *
MemoryContextAllocZero(MemoryContext context, Size size)
{
	return MemoryContextAllocExtended(context, size, MCXT_ALLOC_ZERO);
}

void *
MemoryContextAlloc(MemoryContext context, Size size)
{
	return MemoryContextAllocExtended(context, size, 0);
}

void *
try_allocate(Size size)
{
	return MemoryContextAllocZero(root_context(), size);
}

static void
free_chunk(Chunk *chunk)
{
	dlist_delete(&chunk->link);
	bytes_allocated -= chunk->size;
	free(chunk);
}

void
pfree(void *pointer)
{
	free_chunk((Chunk *) ((uintptr_t) pointer - offsetof(Chunk, data)));
}

MemoryContext
AllocSetContextCreateInternal(MemoryContext parent, const char *name,
							  Size min_size, Size first_block, Size max_block)
{
	return MemoryContextAllocZero(parent, sizeof(Context));
}

void
MemoryContextDelete(MemoryContext context)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &((Context *) context)->chunks)
		free_chunk(dlist_container(Chunk, link, iter.cur));
	pfree(context);
}

#define BUCKETS 1021

/* Like the real one, it reuses a removed element before it allocates. */
struct HTAB
{
	Size entry_size;
	int spare_elements;
	HASHELEMENT *buckets[BUCKETS];
};

HTAB *
hash_create(const char *name, long count, const HASHCTL *control, int flags)
{
	HTAB *table = try_allocate(sizeof(HTAB));

	CHECK(control->keysize == sizeof(uint32));
	table->entry_size = control->entrysize;
	return table;
}

static HASHELEMENT *
new_element(HTAB *table)
{
	HASHELEMENT *element;

	if (table->spare_elements > 0)
		table->spare_elements--;
	else
		pfree(try_allocate(table->entry_size));
	element = calloc(1, sizeof(HASHELEMENT) + table->entry_size);
	CHECK(element != NULL);
	return element;
}

void *
hash_search(HTAB *table, const void *key_pointer, HASHACTION action,
			bool *found)
{
	uint32 key = *(const uint32 *) key_pointer;
	HASHELEMENT **link = &table->buckets[key % BUCKETS];
	HASHELEMENT *element;

	while (*link != NULL && (*link)->hashvalue != key)
		link = &(*link)->link;
	element = *link;
	if (found != NULL)
		*found = element != NULL;

	if (action == HASH_REMOVE && element != NULL)
	{
		*link = element->link;
		table->spare_elements++;
		free(element);
		return NULL;
	}
	if (action == HASH_ENTER && element == NULL)
	{
		element = *link = new_element(table);
		element->hashvalue = *(uint32 *) (element + 1) = key;
	}
	return element != NULL ? element + 1 : NULL;
}

void
hash_seq_init(HASH_SEQ_STATUS *scan, HTAB *table)
{
	*scan = (HASH_SEQ_STATUS){.hashp = table};
}

void *
hash_seq_search(HASH_SEQ_STATUS *scan)
{
	HASHELEMENT *element = scan->curEntry;

	while (element == NULL && scan->curBucket < BUCKETS)
		element = scan->hashp->buckets[scan->curBucket++];
	if (element == NULL)
		return NULL;
	scan->curEntry = element->link;
	return element + 1;
}
