/*
 * layers.c
 *		What a pin and a release call, for each layer of the buffer manager.
 */
#include "postgres.h"

#include "common/compat.h"
#include "pins/run.h"

#define CACHE_LINE 64

static inline Buffer
read_pin(void *arg, int page)
{
	Run *run = arg;

	return ReadBuffer(run->rel, run->pages[page].block);
}

static inline void
read_release(void *arg, Buffer buffer)
{
	ReleaseBuffer(buffer);
}

static inline Buffer
recent_pin(void *arg, int page)
{
	Run *run = arg;
	CachedPage *cached = &run->pages[page];

	if (likely(ReadRecentBuffer(run->rel->rd_locator, MAIN_FORKNUM,
								cached->block, cached->buffer)))
		return cached->buffer;

	run->missed = true;
	return read_pin(run, page);
}

static inline Buffer
empty_pin(void *arg, int page)
{
	return ((Run *) arg)->pages[page].buffer;
}

static inline void
empty_release(void *arg, Buffer buffer)
{
	/* Make the compiler fetch the buffer number, as a real call would. */
	__asm__ volatile("" : : "r"(buffer));
}

static inline Buffer
repin_pin(void *arg, int page)
{
	Buffer buffer = empty_pin(arg, page);

	IncrBufferRefCount(buffer);
	return buffer;
}

static inline Buffer
resowner_pin(void *arg, int page)
{
	Buffer buffer = empty_pin(arg, page);

	owner_remember(((Run *) arg)->made_up_owner, buffer);
	return buffer;
}

static inline void
resowner_release(void *arg, Buffer buffer)
{
	owner_forget(((Run *) arg)->made_up_owner, buffer);
}

/* For a buffer pinned twice, this returns straight after the lookup. */
static inline void
refcount_release(void *arg, Buffer buffer)
{
	(void) IsBufferCleanupOK(buffer);
}

static inline Buffer
mapping_pin(void *arg, int page)
{
	Run *run = arg;

	if (unlikely(!is_page_mapped(run->rel, run->pages[page].block)))
		run->missed = true;
	return empty_pin(run, page);
}

/* The lock is dropped at once: a backend can hold only 200 LWLocks. */
static inline Buffer
lock_pin(void *arg, int page)
{
	Buffer buffer = read_pin(arg, page);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return buffer;
}

/* Push the pin's data out of the CPU's caches, as a query's own work does. */
pg_noinline void
apply_pressure(Run *run)
{
	const volatile char *arena = run->arena;
	size_t offset = run->arena_offset;

	for (int bytes = run->pressure; bytes > 0; bytes -= CACHE_LINE)
	{
		(void) arena[offset];
		offset = (offset + CACHE_LINE) % ARENA_SIZE;
	}
	run->arena_offset = offset;
}

/*
 * Columns: name, footing, base pins, pin, release.  "empty" comes first, for
 * empty_layer.
 */
#define LAYERS(X)                                                             \
	X(empty, FOOTING_NUMBERS, 0, empty_pin, empty_release)                    \
	X(read, FOOTING_SHARED, 0, read_pin, read_release)                        \
	X(recent, FOOTING_SHARED, 0, recent_pin, read_release)                    \
	X(repin, FOOTING_SHARED, 1, repin_pin, read_release)                      \
	X(resowner, FOOTING_NUMBERS, 0, resowner_pin, resowner_release)           \
	X(refcount, FOOTING_SHARED, 2, empty_pin, refcount_release)               \
	X(mapping, FOOTING_SHARED, 0, mapping_pin, empty_release)                 \
	X(lock, FOOTING_SHARED, 0, lock_pin, read_release)                        \
	X(local, FOOTING_TEMPORARY, 0, read_pin, read_release)

#define DEFINE_PLAY(name, footing, base_pins, pin, release)                   \
	static inline Buffer name##_pin_under_pressure(void *run, int page)       \
	{                                                                         \
		apply_pressure(run);                                                  \
		return pin(run, page);                                                \
	}                                                                         \
	static void play_##name(Run *run)                                         \
	{                                                                         \
		if (run->pressure == 0)                                               \
			schedule_play(run->schedule, pin, release, run);                  \
		else                                                                  \
			schedule_play(run->schedule, name##_pin_under_pressure, release,  \
						  run);                                               \
	}
#define LAYER_NAME(name, footing, base_pins, pin, release) #name,
#define LAYER_ENTRY(name, footing, base_pins, pin, release)                   \
	{footing, base_pins, pin, release, play_##name},

LAYERS(DEFINE_PLAY)

const char *const layer_names[] = {LAYERS(LAYER_NAME) NULL};
const Layer layers[] = {LAYERS(LAYER_ENTRY)};
const Layer *const empty_layer = &layers[0];
