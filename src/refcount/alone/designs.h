/*
 * designs.h
 *		The private refcount designs that are built into the extension.
 */
#ifndef PIN_BENCH_REFCOUNT_H
#define PIN_BENCH_REFCOUNT_H

#include "fmgr.h"

#include "refcount/parts/place.h"
#include "pins/run.h"

typedef struct RefcountDesign
{
	const char *name;
	Size entry_bytes;
	Size static_bytes;

	/* Start afresh, with room for so many entries if the design asks. */
	void (*init)(MemoryContext context, int entries);
	int (*list_entries)(RefCountReporter report);
	Layer layer;
} RefcountDesign;

/* Each design calls this as the library is loaded. */
extern void register_design(const RefcountDesign *design);

extern const RefcountDesign *arg_design(FunctionCallInfo fcinfo, int argno);

typedef struct TableContents
{
	int slots;
	int count;
	RefCountPlace *places;
} TableContents;

/* Where a design's entries are.  It must have "expected" of them. */
extern TableContents table_contents(const RefcountDesign *design,
									int expected);

#endif /* PIN_BENCH_REFCOUNT_H */
