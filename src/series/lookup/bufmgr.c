/*
 * For bufmgr.c: pinning a page that a hint points to.
 */

/*
 * PinBufferIfValid -- like PinBuffer(), for a caller with no mapping lock.
 *
 * Returns false, having changed nothing, unless the buffer is valid.  It also
 * gives up rather than wait for the header lock.
 */
static pg_always_inline bool
PinBufferIfValid(BufferDesc *buf, Buffer buffer, BufferAccessStrategy strategy)
{
	/* A ring's user must not make a page look popular. */
	uint32		max_usage = strategy == NULL ? BM_MAX_USAGE_COUNT : 1;
	PrivateRefCountEntry *ref;
#ifdef SERIES_SINCE_19
	uint64		state;
	uint64		pinned;
#else
	uint32		state;
	uint32		pinned;
#endif

#ifdef SERIES_OWNER
	ReservePinOwner();
#else
	ResourceOwnerEnlarge(CurrentResourceOwner);
#endif
	ReservePrivateRefCountEntry();

#ifdef SERIES_TABLE
	ref = GetPrivateRefCountEntry(buffer);
#else
	ref = GetPrivateRefCountEntry(buffer, true);
#endif
#ifdef SERIES_SINCE_19
	state = pg_atomic_read_u64(&buf->state);
#else
	state = pg_atomic_read_u32(&buf->state);
#endif

	if (likely(ref == NULL))
	{
		for (;;)
		{
			if (unlikely((state & (BM_VALID | BM_LOCKED)) != BM_VALID))
				return false;

			pinned = state + BUF_REFCOUNT_ONE;
			if (BUF_STATE_GET_USAGECOUNT(state) < max_usage)
				pinned += BUF_USAGECOUNT_ONE;

#ifdef SERIES_SINCE_19
			if (likely(pg_atomic_compare_exchange_u64(&buf->state, &state, pinned)))
				break;
#else
			if (likely(pg_atomic_compare_exchange_u32(&buf->state, &state, pinned)))
				break;
#endif

			/*
			 * Another backend is using this buffer.  With no mapping lock to
			 * space us out, retrying at once would drag the cache line back
			 * and forth for every step, so let that backend finish first.
			 */
			for (int spins = 0; spins < 16; spins++)
				SPIN_DELAY();
#ifdef SERIES_SINCE_19
			state = pg_atomic_read_u64(&buf->state);
#else
			state = pg_atomic_read_u32(&buf->state);
#endif
		}

		VALGRIND_MAKE_MEM_DEFINED(BufHdrGetBlock(buf), BLCKSZ);
		ref = NewPrivateRefCountEntry(buffer);
	}
	else
	{
		/*
		 * Our earlier pin may be for a read that another process is carrying
		 * out.  If that has finished, don't look at the page any sooner than
		 * at the flag that says so.
		 */
		if (unlikely(!(state & BM_VALID)))
			return false;
		pg_read_barrier();
	}

#ifdef SERIES_OWNER
	AddPrivatePin(ref);
#else
#ifdef SERIES_TABLE
	ref->refcount++;
#else
#ifdef SERIES_SINCE_19
	ref->data.refcount++;
#else
	ref->refcount++;
#endif
#endif
	ResourceOwnerRememberBuffer(CurrentResourceOwner, buffer);
#endif

	return true;
}

/*
 * PinBufferByHint -- try to pin a cached page without the mapping lock.
 *
 * Returns InvalidBuffer on any doubt, and the caller must then consult the
 * mapping table.
 *
 * The hint and the first comparison of tags prove nothing: the tag can be torn
 * as we read it, and the buffer can be given to another page before we pin it,
 * ending up with the very same state word.  They only make it rare for us to
 * disturb another page.  The proof is this:
 *
 * 1. A valid buffer's tag changes only in InvalidateBuffer() and
 * InvalidateVictimBuffer().  Both hold the header lock, give up if any other
 * backend has a pin, and clear BM_VALID as they unlock.  A new tag is given
 * only to a buffer that is not valid.
 *
 * 2. We pin by a compare-and-swap from a state that is valid and unlocked.  So
 * no change of tag is under way, and by (1) none starts until we unpin.  If we
 * had a pin already, that has kept other backends from changing the tag.
 *
 * 3. So the second comparison sees the tag of the page that is in the buffer.
 * A buffer enters the mapping table before it gets its tag, and leaves after
 * it has lost it, so this is the buffer that the table would have given us.
 *
 * On weakly ordered hardware such as ARM, (3) needs the stores of the tag and
 * of the page to be visible to us.  Both come before the release of the header
 * lock that sets BM_VALID, which is at least a write barrier, and every later
 * change of the state is an atomic read-modify-write or is made under that
 * lock.  Our compare-and-swap reads one of those states and is a full barrier,
 * so neither the CPU nor the compiler can satisfy the second comparison, or
 * the caller's reads of the page, with anything loaded before it.
 *
 * We must never pin a buffer that is not valid, even briefly: whoever has
 * claimed it as a victim relies on holding the only pin.  A brief pin on the
 * wrong valid page is harmless, as the background writer's is.  Eviction picks
 * another victim, InvalidateBuffer() tries again, and our unpin wakes anyone
 * who waits for a cleanup lock.  We check for no interrupts meanwhile, so it
 * cannot get us canceled for a recovery conflict.
 */
static pg_always_inline Buffer
PinBufferByHint(SMgrRelation smgr, ForkNumber forkNum, BlockNumber blockNum,
				BufferAccessStrategy strategy)
{
	BufferTag	tag;
	BufferDesc *buf;
	int			buf_id;

	InitBufferTag(&tag, &smgr->smgr_rlocator.locator, forkNum, blockNum);

	buf_id = BufHintLookup(&tag);
	if (unlikely(buf_id < 0))
		return InvalidBuffer;

	buf = GetBufferDescriptor(buf_id);
	if (unlikely(!BufferTagsEqual(&tag, &buf->tag)))
		return InvalidBuffer;

#ifdef SERIES_SINCE_18
	INJECTION_POINT("buffer-hint-before-pin", NULL);
#else
	INJECTION_POINT("buffer-hint-before-pin");
#endif

	if (unlikely(!PinBufferIfValid(buf, buf_id + 1, strategy)))
		return InvalidBuffer;

#ifdef SERIES_SINCE_18
	INJECTION_POINT("buffer-hint-after-pin", NULL);
#else
	INJECTION_POINT("buffer-hint-after-pin");
#endif

	if (likely(BufferTagsEqual(&tag, &buf->tag)))
		return buf_id + 1;

	UnpinBuffer(buf);
	return InvalidBuffer;
}
