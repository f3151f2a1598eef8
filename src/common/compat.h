/*
 * compat.h
 *		The names and types that differ between the supported server versions.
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

#ifndef pg_always_inline
#define pg_always_inline pg_attribute_always_inline
#endif

#if PG_VERSION_NUM < 160000
#define RelFileLocator RelFileNode
#define rd_locator rd_node
#define DropRelationBuffers DropRelFileNodeBuffers
#define InitBufferTag(tag, locator, fork, block)                              \
	INIT_BUFFERTAG(*(tag), *(locator), fork, block)
#define ClearBufferTag(tag) CLEAR_BUFFERTAG(*(tag))
#define BufferTagsEqual(a, b) BUFFERTAGS_EQUAL(*(a), *(b))
#define BufTagGetRelFileLocator(tag) ((tag)->rnode)
#define RelFileLocatorEquals RelFileNodeEquals
#define LOCATOR_TABLESPACE(locator) ((locator).spcNode)
#define LOCATOR_RELATION(locator) ((locator).relNode)
#else
#define LOCATOR_TABLESPACE(locator) ((locator).spcOid)
#define LOCATOR_RELATION(locator) ((locator).relNumber)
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
 * A buffer header's state word.  It became wider during 19's development, so
 * the version number does not tell its type.
 */
typedef __typeof__(LockBufHdr(NULL)) BufferState;
typedef __typeof__(((BufferDesc *) NULL)->state) AtomicBufferState;
#define state_atomic(verb, ...)                                               \
	__builtin_choose_expr(sizeof(BufferState) == sizeof(uint64),              \
						  pg_atomic_##verb##_u64,                             \
						  pg_atomic_##verb##_u32)(__VA_ARGS__)

/* From 19 on it may be decremented while the header is locked. */
#define UNPIN_IS_SUBTRACTION (PG_VERSION_NUM >= 190000)

/* A tranche cannot be given back, so we borrow one; it only names waits. */
#define BORROWED_TRANCHE LWTRANCHE_SHARED_TUPLESTORE

/* Does BufferGetLSNAtomic() take the header lock? */
#if PG_VERSION_NUM >= 190000 && defined(PG_HAVE_8BYTE_SINGLE_COPY_ATOMICITY)
#define LSN_NEEDS_HEADER_LOCK() false
#else
#define LSN_NEEDS_HEADER_LOCK() XLogHintBitIsNeeded()
#endif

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
