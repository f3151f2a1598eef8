/*
 * relation.h
 *		Opening a user's relation, if the caller may pin its pages.
 */
#ifndef PIN_BENCH_RELATION_H
#define PIN_BENCH_RELATION_H

#include "common/compat.h"

/* Call this inside run_guarded(), which closes the relation. */
extern Relation open_relation(Oid relid, bool local);

/*
 * What a worker needs to read a relation that its leader has open.  It could
 * not open one itself that the leader has locked, or not yet committed.
 */
typedef struct LentRelation
{
	bool valid;
	RelFileLocator locator;
	char persistence;
	NameData name;
	BlockNumber size;
} LentRelation;

extern LentRelation lend_relation(Relation rel);
extern Relation open_lent_relation(const LentRelation *lent);

#endif /* PIN_BENCH_RELATION_H */
