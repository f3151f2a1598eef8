/*
 * run.h
 *		One run of the pin benchmark: a schedule, its pages and a layer.
 */
#ifndef PIN_BENCH_RUN_H
#define PIN_BENCH_RUN_H

#include "utils/resowner.h"

#include "pins/schedule.h"

#define MAX_STRIDE 4096
#define MAX_PRESSURE 1048576

typedef struct Run Run;

/* What has to exist before a layer can be played. */
typedef enum LayerNeeds
{
	NEEDS_NUMBERS,		/* buffer numbers, with no pages behind them */
	NEEDS_CACHED_PAGES, /* pages that stay in shared buffers */
	NEEDS_PAGES,		/* the same, or pages that it can read in */
	NEEDS_LOCAL_PAGES,	/* pages in temporary buffers */
} LayerNeeds;

typedef struct Layer
{
	LayerNeeds needs;
	int base_pins; /* real pins held on each page throughout */
	PinFunction pin;
	ReleaseFunction release;
	void (*play)(Run *run); /* schedule_play(), specialised for the two */
} Layer;

extern const char *const layer_names[];
extern const Layer layers[];
extern const Layer *const empty_layer;
extern const Layer *const mapping_layer;

typedef struct RunOptions
{
	const Layer *layer;
	ScheduleOptions schedule; /* 0 pages asks for the default */
	PageSource source;		  /* run_begin() sets its seed and "local" */
	int background;
	int stride;
	int pressure;
} RunOptions;

struct Run
{
	/* what the layers use */
	ResourceOwner made_up_owner;
	bool missed; /* a page was not in its buffer */
	int zero;	 /* which the compiler cannot know */
	int carry;	 /* also 0, but not until the last op has finished */

	int pressure; /* bytes to read before each pin */
	const char *arena;
	size_t arena_offset;

	/* the rest */
	RunOptions options; /* with the pages really used */
	WorkingSet *set;	/* the schedule's pages, then the background's */
	Schedule *schedule;
	int nbackground; /* background pins taken so far */
	Buffer *background;
	ResourceOwner base_owner;
};

#define ARENA_SIZE (16 * 1024 * 1024)

extern void apply_pressure(Run *run);

/* Call these inside run_guarded(). */
extern Run *run_begin(const RunOptions *options);
extern void run_end(Run *run);

/* In place of run_begin(), for pages that the caller has made ready. */
extern Run *run_begin_on(const RunOptions *options, WorkingSet *set);

#endif /* PIN_BENCH_RUN_H */
