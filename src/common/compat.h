/*
 * compat.h
 *		Everything that differs between the supported server versions.
 *
 * The rest of the extension uses the newest names.
 */
#ifndef PIN_BENCH_COMPAT_H
#define PIN_BENCH_COMPAT_H

#include "access/xlog.h"
#include "storage/buf_internals.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/resowner.h"

#if PG_VERSION_NUM < 140000
#error "pin_bench needs PostgreSQL 14 or later"
#endif

#if PG_VERSION_NUM < 160000
#define RelFileLocator RelFileNode
#define rd_locator rd_node
#define DropRelationBuffers DropRelFileNodeBuffers
#define InitBufferTag(tag, locator, fork, block)                              \
	INIT_BUFFERTAG(*(tag), *(locator), fork, block)
#endif

#if PG_VERSION_NUM < 170000
#include "storage/backendid.h"
#include "utils/resowner_private.h"

#define MyProcNumber MyBackendId
#define TransamVariables ShmemVariableCache
#define COMMIT_LOG_SLRU "Xact"
#else
#define COMMIT_LOG_SLRU "transaction"
#endif

/* How old the statistics that a backend reads may be: 14 has a collector. */
#if PG_VERSION_NUM < 150000
#define STATISTICS_LAG_MS 520
#define pgstat_get_slru_index pgstat_slru_index
#else
#define STATISTICS_LAG_MS 0
#endif

/*
 * A buffer header's state word.  From 19 on it is wider, and may be
 * decremented while the header is locked.
 */
#if PG_VERSION_NUM >= 190000
typedef uint64 BufferState;
typedef pg_atomic_uint64 AtomicBufferState;
#define state_atomic(verb, ...) pg_atomic_##verb##_u64(__VA_ARGS__)
#define UNPIN_IS_SUBTRACTION true
#else
typedef uint32 BufferState;
typedef pg_atomic_uint32 AtomicBufferState;
#define state_atomic(verb, ...) pg_atomic_##verb##_u32(__VA_ARGS__)
#define UNPIN_IS_SUBTRACTION false
#endif

/* Does BufferGetLSNAtomic() take the header lock? */
#if PG_VERSION_NUM >= 190000 && defined(PG_HAVE_8BYTE_SINGLE_COPY_ATOMICITY)
#define LSN_NEEDS_HEADER_LOCK() false
#else
#define LSN_NEEDS_HEADER_LOCK() XLogHintBitIsNeeded()
#endif

/* The number of backends that have a shared buffer pinned. */
static inline int
shared_refcount(Buffer buffer)
{
	BufferDesc *header = GetBufferDescriptor(buffer - 1);

	return BUF_STATE_GET_REFCOUNT(state_atomic(read, &header->state));
}

/* Has this backend pinned a shared buffer?  No server says so directly. */
static inline bool
backend_has_pin(Buffer buffer)
{
#if PG_VERSION_NUM >= 170000
	/* The description ends with the private refcount. */
	char *description = DebugPrintBufferRefcount(buffer);
	bool pinned = strcmp(strrchr(description, ' '), " 0)") != 0;

	pfree(description);
	return pinned;
#else
	/* Only a backend's first pin raises the shared refcount. */
	BufferTag tag = GetBufferDescriptor(buffer - 1)->tag;
	int before = shared_refcount(buffer);
	bool pinned;

#if PG_VERSION_NUM >= 160000
	RelFileLocator locator = BufTagGetRelFileLocator(&tag);
#else
	RelFileLocator locator = tag.rnode;
#endif

	if (!ReadRecentBuffer(locator, tag.forkNum, tag.blockNum, buffer))
		return false;
	pinned = shared_refcount(buffer) == before;
	ReleaseBuffer(buffer);
	return pinned;
#endif
}

/*
 * Enter a buffer number in a ResourceOwner as a pin would, with no pin behind
 * it.  Such an owner must have no parent, and be emptied, never released.
 * From 17 on the kind of an entry is hashed by address, so a file that uses
 * owner_remember() must also be the one that uses owner_forget().
 */
#if PG_VERSION_NUM >= 170000
static const ResourceOwnerDesc made_up_pin_desc = {
	.name = "pin_bench entry",
	.release_phase = RESOURCE_RELEASE_BEFORE_LOCKS,
	.release_priority = RELEASE_PRIO_BUFFER_PINS,
};
#endif

static inline void
owner_remember(ResourceOwner owner, Buffer buffer)
{
#if PG_VERSION_NUM >= 170000
	ResourceOwnerEnlarge(owner);
	ResourceOwnerRemember(owner, Int32GetDatum(buffer), &made_up_pin_desc);
#else
	ResourceOwnerEnlargeBuffers(owner);
	ResourceOwnerRememberBuffer(owner, buffer);
#endif
}

static inline void
owner_forget(ResourceOwner owner, Buffer buffer)
{
#if PG_VERSION_NUM >= 170000
	ResourceOwnerForget(owner, Int32GetDatum(buffer), &made_up_pin_desc);
#else
	ResourceOwnerForgetBuffer(owner, buffer);
#endif
}

#endif /* PIN_BENCH_COMPAT_H */
