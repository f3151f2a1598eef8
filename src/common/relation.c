/*
 * relation.c
 *		Opening a user's relation, if the caller may pin its pages.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "common/guard.h"
#include "common/layout.h"
#include "common/relation.h"

/* After an abort the server has closed it already. */
static void
close_relation(void *rel)
{
	if (IsTransactionState())
		relation_close(rel, AccessShareLock);
}

static void
refuse_relation(Relation rel, int sqlstate, const char *why, const char *hint)
{
	ereport(ERROR, errcode(sqlstate),
			errmsg("cannot pin pages of \"%s\": %s",
				   RelationGetRelationName(rel), why),
			errhint("%s", hint));
}

Relation
open_relation(Oid relid, bool local)
{
	const char *use_scratch = "Name another relation, or none to use scratch "
							  "pages.";
	Relation rel = try_relation_open(relid, AccessShareLock);
	Oid table;

	if (rel == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid),
				errhint("%s", use_scratch));
	on_guard_exit(close_relation, rel);

	table = rel->rd_index ? rel->rd_index->indrelid : relid;
	if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		refuse_relation(rel, ERRCODE_INSUFFICIENT_PRIVILEGE,
						"permission denied",
						"You need SELECT on the table, or on an index's "
						"table.");

	if (!RELKIND_HAS_STORAGE(rel->rd_rel->relkind))
		refuse_relation(rel, ERRCODE_WRONG_OBJECT_TYPE, "it has no storage",
						"Name a table, an index or one partition.");

	if (RELATION_IS_OTHER_TEMP(rel))
		refuse_relation(rel, ERRCODE_FEATURE_NOT_SUPPORTED,
						"it is another session's temporary relation",
						use_scratch);

	if (!RelationIsPermanent(rel) && RecoveryInProgress())
		refuse_relation(rel, ERRCODE_FEATURE_NOT_SUPPORTED,
						"it is unlogged, and this server is a standby",
						use_scratch);

	if (RelationUsesLocalBuffers(rel) != local)
		refuse_relation(rel, ERRCODE_WRONG_OBJECT_TYPE,
						local ? "it is not temporary" : "it is temporary",
						"Layer \"local\" is for temporary relations, and "
						"the other layers are for the rest.");
	return rel;
}

LentRelation
lend_relation(Relation rel)
{
	return (LentRelation){
		.valid = true,
		.locator = rel->rd_locator,
		.persistence = rel->rd_rel->relpersistence,
		.name = rel->rd_rel->relname,
		.size = RelationGetNumberOfBlocks(rel),
	};
}

Relation
open_lent_relation(const LentRelation *lent)
{
	Relation rel = open_without_catalog(lent->locator);

	rel->rd_rel->relpersistence = lent->persistence;
	rel->rd_rel->relname = lent->name;
	return rel;
}
