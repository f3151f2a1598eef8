/*
 * pool.c
 *		Putting the whole of shared buffers in the state that a run asks for.
 *
 * The mapping table hands out the entry that was freed last.  So pages are
 * dropped in the reverse of the order that they were loaded in, and each run
 * finds the entries in the order that a new server has them in.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "common/buffers.h"
#include "common/pool.h"
#include "common/random.h"
#include "common/settings.h"

/* The first buffers of a pool of our own are left to the catalogs. */
#define RESERVE Min(MAX_RESERVE, NBuffers / 8)
#define USABLE (NBuffers - RESERVE)
#define USABLE_BUFFER(i) (RESERVE + 1 + (i))

/* Which of the wanted pages are in the pool. */
typedef struct Inventory
{
	const PageLayout *layout;
	int wanted;
	bool evict_others; /* not only other scratch pages */
	CachedPage *pages; /* takes the buffers of the first "npages" */
	int npages;

	/* set by take_inventory() */
	uint8 *present; /* a bit for each wanted page */
	int found;
	int empty; /* usable buffers with no page */
} Inventory;

int
pool_share(bool local)
{
	/* Half, so that others always find a buffer that is not pinned. */
	if (local)
		return num_temp_buffers / 2;
	return pin_bench_own_pool ? USABLE : NBuffers / 2;
}

static int *
shuffled(int count, uint32 random_state)
{
	int *numbers = palloc_extended(count * sizeof(int), MCXT_ALLOC_HUGE);

	for (int i = 0; i < count; i++)
	{
		int other = random_below(&random_state, i + 1);

		CHECK_FOR_INTERRUPTS();
		numbers[i] = i;
		numbers[i] = numbers[other];
		numbers[other] = i;
	}
	return numbers;
}

/* The order in which aging fills the usable buffers, whatever the seed. */
static int *
aging_order(void)
{
	return shuffled(USABLE, 0);
}

static void
drop_aged_pages(void)
{
	int *order = aging_order();

	for (int i = USABLE - 1; i >= 0; i--)
	{
		Buffer buffer = USABLE_BUFFER(order[i]);

		CHECK_FOR_INTERRUPTS();
		if (is_aged_tag(&GetBufferDescriptor(buffer - 1)->tag))
			evict_buffer(buffer);
	}
	pfree(order);
}

static bool
is_present(const Inventory *inventory, int number)
{
	return inventory->present[number / 8] & (1 << number % 8);
}

/*
 * Find the wanted pages, and evict the unwanted.  Tags are read with no lock:
 * a page that goes meanwhile is missed like one that goes a moment later.
 */
static void
take_inventory(Inventory *inventory)
{
	inventory->present = palloc0(inventory->wanted / 8 + 1);
	inventory->found = inventory->empty = 0;

	for (Buffer buffer = NBuffers; buffer > 0; buffer--)
	{
		BufferDesc *header = GetBufferDescriptor(buffer - 1);
		BufferState state = state_atomic(read, &header->state);
		BufferTag tag = header->tag;
		int64 number;

		CHECK_FOR_INTERRUPTS();
		if (!(state & BM_TAG_VALID))
		{
			inventory->empty += buffer > RESERVE;
			continue;
		}

		number = layout_number(inventory->layout, &tag);
		if (number >= 0 && number < inventory->wanted && (state & BM_VALID))
		{
			inventory->found += !is_present(inventory, number);
			inventory->present[number / 8] |= 1 << number % 8;
			if (number < inventory->npages)
				inventory->pages[number].buffer = buffer;
		}
		else if (is_scratch_tag(&tag) ||
				 (inventory->evict_others && buffer > RESERVE))
		{
			evict_buffer(buffer);
			inventory->empty += buffer > RESERVE;
		}
	}
}

/* Does the pool hold the aged pages of another layout?  A few buffers tell. */
static bool
is_aged_otherwise(const PageLayout *layout, int wanted)
{
	for (int i = 0; i < Min(USABLE, 64); i++)
	{
		BufferTag tag = GetBufferDescriptor(USABLE_BUFFER(i) - 1)->tag;

		if (is_aged_tag(&tag))
			return wanted == 0 || layout_number(layout, &tag) < 0;
	}
	return false;
}

static void
clear_pool(Inventory *inventory)
{
	if (is_aged_otherwise(inventory->layout, inventory->wanted))
		drop_aged_pages();
	take_inventory(inventory);
}

void
pool_drop_scratch(const PageLayout *layout, int count)
{
	clear_pool(&(Inventory){.layout = layout, .wanted = count});
}

int
pool_make_room(const PageLayout *layout, int count)
{
	Inventory inventory = {
		.layout = layout, .wanted = count, .evict_others = true};

	clear_pool(&inventory);
	return inventory.found;
}

/*
 * A pin never reads its page, so the page is only given a buffer's header,
 * which is quick and takes no memory.  A patched server may not find such a
 * page, and then it loads them all itself, as it does with no buffer given.
 */
static void
load_page(const PageLayout *layout, int number, Buffer buffer)
{
	static bool checked, server_finds_them;
	PageAddress page = layout_address(layout, number);

	CHECK_FOR_INTERRUPTS();
	if (buffer == InvalidBuffer || (checked && !server_finds_them))
		(void) touch_page(layout, number);
	else if (place_page(page.rel, page.block, buffer) && !checked)
	{
		server_finds_them = touch_page(layout, number) == buffer;
		checked = true;
		if (!server_finds_them)
			unplace_page(buffer);
	}
}

/* The first empty buffer after the given one, or InvalidBuffer. */
static Buffer
next_empty_buffer(Buffer buffer)
{
	while (++buffer <= NBuffers)
		if (!(state_atomic(read, &GetBufferDescriptor(buffer - 1)->state) &
			  BM_TAG_VALID))
			return buffer;
	return InvalidBuffer;
}

static void
load_in_order(const Inventory *inventory, bool choose_buffers)
{
	Buffer buffer = RESERVE;

	for (int number = 0; number < inventory->wanted; number++)
	{
		if (is_present(inventory, number))
			continue;
		buffer = choose_buffers ? next_empty_buffer(buffer) : InvalidBuffer;
		choose_buffers = buffer != InvalidBuffer;
		load_page(inventory->layout, number, buffer);
	}
}

static void
load_at_random(const Inventory *inventory, uint32 seed)
{
	int *order = aging_order();
	int *page_in = shuffled(USABLE, hash_bytes_uint32(seed) | 1);

	for (int i = 0; i < USABLE; i++)
		if (!is_present(inventory, page_in[order[i]]))
			load_page(inventory->layout, page_in[order[i]],
					  USABLE_BUFFER(order[i]));
	pfree(page_in);
	pfree(order);
}

void
pool_fill(const PageLayout *layout, PoolKind kind, uint32 seed,
		  CachedPage *pages, int count)
{
	Inventory inventory = {
		.layout = layout,
		.wanted = kind == POOL_AGED ? USABLE : count,
		.evict_others = kind == POOL_AGED,
		.pages = pages,
		.npages = count,
	};

	clear_pool(&inventory);
	if (inventory.found + inventory.empty < inventory.wanted)
	{
		inventory.evict_others = true;
		take_inventory(&inventory);
	}

	/* A page whose buffer someone holds goes where the server puts it. */
	for (int pass = 0; inventory.found < inventory.wanted; pass++)
	{
		if (pass == MAX_LOAD_PASSES)
			report_pages_evicted();
		if (pass == 0 && kind == POOL_AGED)
			load_at_random(&inventory, seed);
		else
			load_in_order(&inventory, pass == 0);
		take_inventory(&inventory);
	}
}
