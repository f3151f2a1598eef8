/*
 * For bufmgr.c: a hit that sets up no read operation.
 */

/*
 * ReadBufferIfCached -- the whole of an ordinary read that finds its page.
 *
 * Returns InvalidBuffer, having counted nothing, if the general path is
 * needed.  What we count here must match what PinBufferForBlock() counts.
 */
static pg_always_inline Buffer
ReadBufferIfCached(Relation rel, ForkNumber forkNum, BlockNumber blockNum)
{
	SMgrRelation smgr = rel->rd_smgr;
	Buffer		buffer;

	if (unlikely(smgr == NULL) || unlikely(RelationUsesLocalBuffers(rel)) ||
		unlikely(blockNum == P_NEW))
		return InvalidBuffer;

	buffer = PinBufferByHint(smgr, forkNum, blockNum, NULL);
	if (unlikely(buffer == InvalidBuffer))
		return InvalidBuffer;

	/* Not sooner, or the general path would report a second start. */
	TRACE_POSTGRESQL_BUFFER_READ_START(forkNum, blockNum,
									   smgr->smgr_rlocator.locator.spcOid,
									   smgr->smgr_rlocator.locator.dbOid,
									   smgr->smgr_rlocator.locator.relNumber,
									   smgr->smgr_rlocator.backend);

	pgBufferUsage.shared_blks_hit++;
	pgstat_count_buffer_read(rel);
	pgstat_count_buffer_hit(rel);
	pgstat_count_normal_hit();
#ifndef SERIES_SINCE_18
	VacuumPageHit++;
#endif
	if (unlikely(VacuumCostActive))
		VacuumCostBalance += VacuumCostPageHit;

	TRACE_POSTGRESQL_BUFFER_READ_DONE(forkNum, blockNum,
									  smgr->smgr_rlocator.locator.spcOid,
									  smgr->smgr_rlocator.locator.dbOid,
									  smgr->smgr_rlocator.locator.relNumber,
									  smgr->smgr_rlocator.backend,
									  true);

	return buffer;
}

/*
 * ReadBufferGeneral -- every other read of a relation.
 *
 * This is kept out of line so that a hit does not pay for its stack frame.
 */
static pg_noinline Buffer
ReadBufferGeneral(Relation rel, ForkNumber forkNum, BlockNumber blockNum,
				  ReadBufferMode mode, BufferAccessStrategy strategy)
{
	return ReadBuffer_common(rel, RelationGetSmgr(rel), 0, forkNum, blockNum,
							 mode, strategy);
}
