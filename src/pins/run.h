/*
 * run.h
 *		One run of the pin benchmark: a schedule, its pages and a layer.
 */
#ifndef PIN_BENCH_RUN_H
#define PIN_BENCH_RUN_H

#include "utils/resowner.h"

#include "common/pages.h"
#include "pins/schedule.h"

#define MAX_STRIDE 4096
#define MAX_PRESSURE 1048576

typedef struct Run Run;

/* What has to exist before a layer can be played. */
typedef enum Footing
{
	FOOTING_NUMBERS,   /* buffer numbers, with no pages behind them */
	FOOTING_SHARED,	   /* pages in shared buffers */
	FOOTING_TEMPORARY, /* pages in temporary buffers */
} Footing;

typedef struct Layer
{
	Footing footing;
	int base_pins; /* real pins held on each page throughout */
	PinFunction pin;
	ReleaseFunction release;
	void (*play)(Run *run); /* schedule_play(), specialised for the two */
} Layer;

extern const char *const layer_names[];
extern const Layer layers[];
extern const Layer *const empty_layer;

typedef struct RunOptions
{
	int pins;
	Pattern pattern;
	const Layer *layer;
	Shape shape;
	int pages; /* 0 asks for the default */
	Oid relid;
	int background;
	int stride;
	int pressure;
	int ops;
	uint32 seed;
	bool keep;
} RunOptions;

struct Run
{
	/* what the layers use */
	Relation rel;
	CachedPage *pages; /* the working set, then the background's pages */
	ResourceOwner made_up_owner;
	bool missed; /* a page was not in its buffer */

	int pressure; /* bytes to read before each pin */
	const char *arena;
	size_t arena_offset;

	/* the rest */
	RunOptions options; /* with the pages really used */
	PageSource *source;
	Schedule *schedule;
	int nbackground; /* background pins taken so far */
	Buffer *background;
	ResourceOwner base_owner;
};

#define ARENA_SIZE (16 * 1024 * 1024)

extern void apply_pressure(Run *run);

/* Call these inside run_guarded(). */
extern Run *run_begin(const RunOptions *options);
extern void run_sample(Run *run, double *samples, int count);
extern void run_end(Run *run);

#endif /* PIN_BENCH_RUN_H */
