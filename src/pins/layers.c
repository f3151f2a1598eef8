/*
 * layers.c
 *		What a pin and a release call, for each layer of the buffer manager.
 */
#include "postgres.h"

#include "common/buffers.h"
#include "pins/run.h"

#define CACHE_LINE 64

static inline Buffer
read_pin(void *arg, const Step *step)
{
	return ReadBuffer(step->address.rel, step->address.block);
}

static inline void
read_release(void *arg, Buffer buffer)
{
	ReleaseBuffer(buffer);
}

static inline Buffer
recent_pin(void *arg, const Step *step)
{
	Run *run = arg;
	const PageAddress *page = &step->address;

	if (likely(ReadRecentBuffer(page->rel->rd_locator, MAIN_FORKNUM,
								page->block, page->buffer)))
		return page->buffer;

	run->missed = true;
	return read_pin(run, step);
}

static inline Buffer
empty_pin(void *arg, const Step *step)
{
	return step->address.buffer;
}

static inline void
empty_release(void *arg, Buffer buffer)
{
	/* Make the compiler fetch the buffer number, as a real call would. */
	__asm__ volatile("" : : "r"(buffer));
}

static inline Buffer
repin_pin(void *arg, const Step *step)
{
	Buffer buffer = empty_pin(arg, step);

	IncrBufferRefCount(buffer);
	return buffer;
}

static inline Buffer
resowner_pin(void *arg, const Step *step)
{
	Buffer buffer = empty_pin(arg, step);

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
mapping_pin(void *arg, const Step *step)
{
	Run *run = arg;

	if (unlikely(!is_page_mapped(step->address.rel, step->address.block)))
		run->missed = true;
	return empty_pin(run, step);
}

/*
 * An atomic operation on the descriptor that changes nothing.  Its address
 * waits for the last one's result, as a pin's waits for the lookup; otherwise
 * the CPU would fetch many descriptors at once.
 */
static inline void
descriptor_release(void *arg, Buffer buffer)
{
	Run *run = arg;
	BufferDesc *header = GetBufferDescriptor(buffer - 1 + run->carry);

	run->carry =
		state_atomic(fetch_add, &header->state, run->zero) & run->zero;
}

static inline Buffer
descriptor_pin(void *arg, const Step *step)
{
	descriptor_release(arg, step->address.buffer);
	return step->address.buffer;
}

/* The lock is dropped at once: a backend can hold only 200 LWLocks. */
static inline Buffer
lock_pin(void *arg, const Step *step)
{
	Buffer buffer = read_pin(arg, step);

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

/* Columns: name, needs, base pins, pin, release. */
#define LAYERS(X)                                                             \
	X(empty, NEEDS_NUMBERS, 0, empty_pin, empty_release)                      \
	X(read, NEEDS_PAGES, 0, read_pin, read_release)                           \
	X(recent, NEEDS_CACHED_PAGES, 0, recent_pin, read_release)                \
	X(repin, NEEDS_CACHED_PAGES, 1, repin_pin, read_release)                  \
	X(resowner, NEEDS_NUMBERS, 0, resowner_pin, resowner_release)             \
	X(refcount, NEEDS_CACHED_PAGES, 2, empty_pin, refcount_release)           \
	X(mapping, NEEDS_CACHED_PAGES, 0, mapping_pin, empty_release)             \
	X(lock, NEEDS_PAGES, 0, lock_pin, read_release)                           \
	X(local, NEEDS_LOCAL_PAGES, 0, read_pin, read_release)                    \
	X(descriptor, NEEDS_CACHED_PAGES, 0, descriptor_pin, descriptor_release)

#define DEFINE_PLAY(name, needs, base_pins, pin, release)                     \
	static inline Buffer name##_pin_under_pressure(void *run,                 \
												   const Step *step)          \
	{                                                                         \
		apply_pressure(run);                                                  \
		return pin(run, step);                                                \
	}                                                                         \
	static void play_##name(Run *run)                                         \
	{                                                                         \
		if (run->pressure == 0)                                               \
			schedule_play(run->schedule, pin, release, run);                  \
		else                                                                  \
			schedule_play(run->schedule, name##_pin_under_pressure, release,  \
						  run);                                               \
	}
#define LAYER_NAME(name, needs, base_pins, pin, release) #name,
#define LAYER_INDEX(name, needs, base_pins, pin, release) INDEX_OF_##name,
#define LAYER_ENTRY(name, needs, base_pins, pin, release)                     \
	{needs, base_pins, pin, release, play_##name},

LAYERS(DEFINE_PLAY)

enum
{
	LAYERS(LAYER_INDEX)
};

const char *const layer_names[] = {LAYERS(LAYER_NAME) NULL};
const Layer layers[] = {LAYERS(LAYER_ENTRY)};
const Layer *const empty_layer = &layers[INDEX_OF_empty];
const Layer *const mapping_layer = &layers[INDEX_OF_mapping];
