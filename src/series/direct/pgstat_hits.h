/*-------------------------------------------------------------------------
 *
 * pgstat_hits.h
 *	  Counting the commonest I/O operation without a call.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/utils/pgstat_hits.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PGSTAT_HITS_H
#define PGSTAT_HITS_H

extern PGDLLIMPORT uint64 pgStatNormalHits;

extern void pgstat_absorb_normal_hits(void);

/*
 * Count an IOOP_HIT on an IOOBJECT_RELATION in IOCONTEXT_NORMAL.
 */
static inline void
pgstat_count_normal_hit(void)
{
	pgStatNormalHits++;
}

#endif							/* PGSTAT_HITS_H */
