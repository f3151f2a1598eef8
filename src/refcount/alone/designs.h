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
	int (*survey)(RefCountReporter report);
	Layer layer;
} RefcountDesign;

/* Each design calls this as the library is loaded. */
extern void register_design(const RefcountDesign *design);

extern const RefcountDesign *arg_design(FunctionCallInfo fcinfo, int argno);

typedef struct Survey
{
	int slots;
	int count;
	RefCountPlace *places;
} Survey;

/* Where a design's entries are.  It must have "expected" of them. */
extern Survey survey_design(const RefcountDesign *design, int expected);

#endif /* PIN_BENCH_REFCOUNT_H */
