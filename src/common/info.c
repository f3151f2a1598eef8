/*
 * info.c
 *		What a figure from this server depends on.
 */
#include "postgres.h"

#include "common/config_info.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "common/call.h"
#include "common/compat.h"
#include "common/guard.h"
#include "common/pages.h"
#include "common/timing.h"

PG_FUNCTION_INFO_V1(pin_bench_info);

#define CLOCK_SAMPLES 101

/*
 * More than any version's ResourceOwner keeps in its array, and fewer than
 * would grow the refcount table and so disturb later runs.
 */
#define PROBE_PINS 72

enum
{
	COL_VERSION,
	COL_VERSION_NUM,
	COL_COMPILER,
	COL_CFLAGS,
	COL_OPTIMIZED,
	COL_ASSERTIONS,
	COL_CHECKSUMS,
	COL_HUGE_PAGES,
	COL_SHARED_BUFFERS,
	COL_CLOCK,
	COL_CLOCK_NS,
	COL_PINS_USE_RESOWNER,
	NUM_COLUMNS,
};

/* What pg_config would say, but from the running server's own binary. */
static const char *
build_setting(const char *name)
{
	size_t count;
	ConfigData *settings = get_configdata(my_exec_path, &count);

	for (size_t i = 0; i < count; i++)
		if (strcmp(settings[i].name, name) == 0)
			return settings[i].setting;
	return "";
}

/* The compiler and its version, as version() gives them. */
static char *
compiler(void)
{
	const char *marker = "compiled by ";
	const char *start = strstr(PG_VERSION_STR, marker);

	if (start == NULL)
		return pstrdup(build_setting("CC"));
	start += strlen(marker);
	return pnstrdup(start, strrchr(PG_VERSION_STR, ',') - start);
}

/* The letter or digit after the last -O; -O alone is 1; 0 if there is none. */
static char
optimization_level(const char *cflags)
{
	char level = 0;

	for (const char *flag = psprintf(" %s ", cflags);
		 (flag = strstr(flag, " -O")) != NULL; flag++)
		level = flag[3] == ' ' ? '1' : flag[3];
	return level;
}

static double
clock_cost_ns(void)
{
	double samples[CLOCK_SAMPLES];

	for (int i = 0; i < CLOCK_SAMPLES; i++)
	{
		int64 start = now_ns();

		samples[i] = now_ns() - start;
	}
	return summarize(samples, CLOCK_SAMPLES).median;
}

static int64
top_memory_used(void)
{
	MemoryContextCounters totals = {0};

	TopMemoryContext->methods->stats(TopMemoryContext, NULL, NULL, &totals,
									 false);
	return totals.totalspace - totals.freespace;
}

/* The size that a ResourceOwner has after it has held the given pages. */
static int64
owner_size_after(Relation rel, CachedPage *pages, int count)
{
	ResourceOwner parent = CurrentResourceOwner;
	ResourceOwner owner = ResourceOwnerCreate(parent, "pin_bench probe");
	int64 before;

	CurrentResourceOwner = owner;
	for (int i = 0; i < count; i++)
		pages[i].buffer = ReadBuffer(rel, pages[i].block);
	for (int i = 0; i < count; i++)
		ReleaseBuffer(pages[i].buffer);
	CurrentResourceOwner = parent;

	before = top_memory_used();
	ResourceOwnerDelete(owner);
	return before - top_memory_used();
}

/*
 * A patch can keep a pin's owner somewhere else, and then the ResourceOwner's
 * cost is no part of a pin's.  An owner is opaque, but it grows when used.
 */
static void
probe_resowner(void *result)
{
	PageSource *source = pages_open(InvalidOid, false);
	CachedPage *pages = pages_load(source, PROBE_PINS, 1, 0);

	*(bool *) result = owner_size_after(source->rel, pages, PROBE_PINS) >
					   owner_size_after(source->rel, pages, 0);
}

static Datum
setting_text(const char *name)
{
	return CStringGetTextDatum(GetConfigOptionByName(name, NULL, false));
}

Datum
pin_bench_info(PG_FUNCTION_ARGS)
{
	Datum values[NUM_COLUMNS];
	bool nulls[NUM_COLUMNS] = {0};
	const char *cflags = build_setting("CFLAGS");
	char level = optimization_level(cflags);
	bool pins_use_resowner = false;

	values[COL_VERSION] = setting_text("server_version");
	values[COL_VERSION_NUM] = Int32GetDatum(PG_VERSION_NUM);
	values[COL_COMPILER] = CStringGetTextDatum(compiler());
	values[COL_CFLAGS] = CStringGetTextDatum(cflags);

	/* Meson records no configure line, and may leave -O out of the flags. */
	values[COL_OPTIMIZED] =
		BoolGetDatum(level != 0 && level != '0' && level != 'g');
	nulls[COL_OPTIMIZED] = level == 0 && *build_setting("CONFIGURE") == '\0';

	values[COL_ASSERTIONS] = BoolGetDatum(
		strcmp(GetConfigOption("debug_assertions", false, false), "on") == 0);
	values[COL_CHECKSUMS] = BoolGetDatum(
		strcmp(GetConfigOptionByName("data_checksums", NULL, false), "on") ==
		0);

	/* Before 17 the server says only what was asked for. */
	values[COL_HUGE_PAGES] =
		setting_text(GetConfigOption("huge_pages_status", true, false) ?
						 "huge_pages_status" :
						 "huge_pages");
	values[COL_SHARED_BUFFERS] = Int32GetDatum(NBuffers);
	values[COL_CLOCK] = CStringGetTextDatum(CLOCK_NAME);
	values[COL_CLOCK_NS] = Float8GetDatum(clock_cost_ns());

	nulls[COL_PINS_USE_RESOWNER] = NBuffers / 2 < PROBE_PINS;
	if (!nulls[COL_PINS_USE_RESOWNER])
		run_guarded(probe_resowner, &pins_use_resowner);
	values[COL_PINS_USE_RESOWNER] = BoolGetDatum(pins_use_resowner);

	return one_row(fcinfo, values, nulls);
}
