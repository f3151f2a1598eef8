/*
 * For pgstat_io.c.
 */

/* Hits that are not yet in the pending statistics */
uint64		pgStatNormalHits = 0;

/*
 * Add what pgstat_count_normal_hit() has counted to the pending statistics.
 * Call this before testing, flushing or resetting those.
 */
void
pgstat_absorb_normal_hits(void)
{
	while (pgStatNormalHits > 0)
	{
		uint32		cnt = Min(pgStatNormalHits, PG_UINT32_MAX);

#ifdef SERIES_SINCE_18
		pgstat_count_io_op(IOOBJECT_RELATION, IOCONTEXT_NORMAL, IOOP_HIT, cnt, 0);
#else
		pgstat_count_io_op_n(IOOBJECT_RELATION, IOCONTEXT_NORMAL, IOOP_HIT, cnt);
#endif
		pgStatNormalHits -= cnt;
	}
}
