/*
 * compat.h
 *		Everything that differs between the supported server versions.
 *
 * The rest of the extension uses the newest names.
 */
#ifndef PIN_BENCH_COMPAT_H
#define PIN_BENCH_COMPAT_H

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
#endif

/* The number of backends that have a shared buffer pinned. */
static inline int
shared_refcount(Buffer buffer)
{
	BufferDesc *header = GetBufferDescriptor(buffer - 1);

#if PG_VERSION_NUM >= 190000
	return BUF_STATE_GET_REFCOUNT(pg_atomic_read_u64(&header->state));
#else
	return BUF_STATE_GET_REFCOUNT(pg_atomic_read_u32(&header->state));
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
