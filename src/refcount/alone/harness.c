/*
 * harness.c
 *		One design's table, as a layer that the timed loop can play.
 *
 * This is compiled once for each design, so that the design's state is static
 * and its calls are direct, as they are in a server.
 */
#include "postgres.h"

#include "refcount/alone/designs.h"

#ifndef DESIGN_HEADER
#define DESIGN_HEADER "../ours.h"
#define DESIGN_NAME "ours"
#endif

static int initial_entries;

#define REFCOUNT_INITIAL_ENTRIES initial_entries
#define REFCOUNT_SURVEY
#define REFCOUNT_TABLE_ALONE
#include DESIGN_HEADER

/*
 * Each is a call, as in a server.  Inlined, a release and the next pin could
 * pass the table's state in registers.
 */
static pg_noinline Buffer
harness_pin(void *run, const Step *step)
{
	Buffer buffer = step->address.buffer;
	PrivateRefCountEntry *entry;

	ReservePrivateRefCountEntry();
	entry = GetPrivateRefCountEntry(buffer, true);
	if (entry == NULL)
		entry = NewPrivateRefCountEntry(buffer);
	entry->refcount++;
	return buffer;
}

static pg_noinline void
harness_release(void *run, Buffer buffer)
{
	PrivateRefCountEntry *entry = GetPrivateRefCountEntry(buffer, false);

	if (unlikely(entry == NULL))
		elog(ERROR, "design \"%s\" lost buffer %d", DESIGN_NAME, buffer);
	if (--entry->refcount == 0)
		ForgetPrivateRefCountEntry(entry);
}

static void
harness_play(Run *run)
{
	schedule_play(run->schedule, harness_pin, harness_release, run);
}

static void
harness_init(MemoryContext context, int entries)
{
	initial_entries = entries;
	InitPrivateRefCounts(context);
}

static const RefcountDesign design = {
	.name = DESIGN_NAME,
	.entry_bytes = sizeof(PrivateRefCountEntry),
	.static_bytes = sizeof(PrivateRefCounts),
	.init = harness_init,
	.list_entries = SurveyPrivateRefCounts,
	.layer = {NEEDS_CACHED_PAGES, 0, harness_pin, harness_release,
			  harness_play},
};

static __attribute__((constructor)) void
announce(void)
{
	register_design(&design);
}
