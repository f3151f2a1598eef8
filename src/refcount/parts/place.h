/*
 * place.h
 *		Where a design has put an entry.
 */
#ifndef REFCOUNT_PLACE_H
#define REFCOUNT_PLACE_H

#include "storage/buf.h"

typedef struct RefCountPlace
{
	Buffer buffer;
	bool in_array; /* else in the hash table */
	int home;	   /* where a search for it starts */
	int slot;	   /* where it is; in a chained table, its bucket */
	int probes;	   /* keys that the search compares, in array and table */
} RefCountPlace;

typedef void (*RefCountReporter)(RefCountPlace place);

#endif /* REFCOUNT_PLACE_H */
