/*
 * info.c
 *		What a figure from this server depends on.
 */
#include "postgres.h"

#include "common/config_info.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "common/call.h"
#include "common/compat.h"
#include "common/probes.h"
#include "common/timing.h"

PG_FUNCTION_INFO_V1(pin_bench_info);

#define CLOCK_SAMPLES 11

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
		int64 enough = SHORTEST_SAMPLE_NS;
		int64 elapsed;
		int reads = 1;

		while ((elapsed = now_ns() - start) < enough)
			reads++;
		samples[i] = (double) elapsed / reads;
	}
	return summarize(samples, CLOCK_SAMPLES).median;
}

static const char *
setting(const char *name)
{
	return GetConfigOptionByName(name, NULL, false);
}

/* Returns one row on the server's build, its clock, and what its pins do. */
Datum
pin_bench_info(PG_FUNCTION_ARGS)
{
	Row row = {0};
	const char *cflags = build_setting("CFLAGS");
	char level = optimization_level(cflags);
	bool pins_use_resowner = false;
	bool probed = probe_pins_use_resowner(&pins_use_resowner);

	row_text(&row, setting("server_version"));
	row_int(&row, PG_VERSION_NUM);
	row_text(&row, compiler());
	row_text(&row, cflags);

	/* Meson records no configure line, and may leave -O out of the flags. */
	row_bool(&row, level != 0 && level != '0' && level != 'g');
	row_null_if(&row, level == 0 && *build_setting("CONFIGURE") == '\0');

	row_bool(&row, strcmp(setting("debug_assertions"), "on") == 0);
	row_bool(&row, strcmp(setting("data_checksums"), "on") == 0);

	/* Before 17 the server says only what was asked for. */
	row_text(&row, setting(GetConfigOption("huge_pages_status", true, false) ?
							   "huge_pages_status" :
							   "huge_pages"));
	row_int(&row, NBuffers);
	row_text(&row, CLOCK_NAME);
	row_float(&row, clock_cost_ns(), 1);

	row_bool(&row, pins_use_resowner);
	row_null_if(&row, !probed);
	row_bool(&row, probe_pins_lock_mapping());

	return one_row(fcinfo, &row);
}
