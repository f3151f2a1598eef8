/*
 * model.c
 *		Check one design against an array of counts, by random operations.
 *
 * Usage: model SEED STEPS KEYS FIRST_KEY STRIDE
 *
 * The design is used as bufmgr.c and resowner.c use it, with owners that are
 * arrays of counts too.  It prints how often each rare event came up.
 */
#define USE_ASSERT_CHECKING 1
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/ilist.h"

#include "stand_ins.h"

#ifndef DESIGN_HEADER
#define DESIGN_HEADER "refcount/ours.h"
#endif
#include DESIGN_HEADER

#undef printf

#define MAX_KEYS 4096
#define OWNERS 4
#define OWNER_ROOM 3

struct ResourceOwnerData
{
	dlist_head listed;
	bool releasing;
	int room;			 /* what Enlarge has promised */
	int items[MAX_KEYS]; /* what Remember has been told */
	int pins[MAX_KEYS];	 /* the model */
};

ResourceOwner CurrentResourceOwner;

static ResourceOwner owners[OWNERS];
static int counts[MAX_KEYS];
#ifndef REFCOUNT_NO_LOCKMODE
static uint32 lockmodes[MAX_KEYS];
#endif
static int nkeys, first_key, stride;
static int held, most_held, visited, refused, released_in_bulk;
static uint32 random_state;

static int
random_below(int limit)
{
	random_state += 0x9E3779B9;
	return murmurhash32(random_state) % limit;
}

static Buffer
buffer_of(int key)
{
	return first_key + key * stride;
}

static int
key_of(Buffer buffer)
{
	return (buffer - first_key) / stride;
}

void
ResourceOwnerEnlarge(ResourceOwner owner)
{
	if (owner->releasing)
		elog(ERROR, "release has started");
	if (owner->room == 0)
	{
		pfree(try_allocate(1));
		owner->room = OWNER_ROOM;
	}
}

void
ResourceOwnerRemember(ResourceOwner owner, Datum value,
					  const ResourceOwnerDesc *kind)
{
	CHECK(!owner->releasing && owner->room > 0);
	owner->room--;
	owner->items[key_of(DatumGetInt32(value))]++;
}

void
ResourceOwnerForget(ResourceOwner owner, Datum value,
					const ResourceOwnerDesc *kind)
{
	int *items = &owner->items[key_of(DatumGetInt32(value))];

#ifdef LISTED_PINS
	if (!owner->releasing && ForgetListedPin(owner, DatumGetInt32(value)))
		return;
#endif
	if (owner->releasing || *items == 0)
		elog(ERROR, "release has started, or pin is not owned");
	(*items)--;
	owner->room = Max(owner->room, 1);
}

dlist_head *
ResourceOwnerGetListedPins(ResourceOwner owner)
{
	return owner->releasing ? NULL : &owner->listed;
}

static void
check_entry(const PrivateRefCountEntry *entry, int key)
{
	CHECK((entry != NULL) == (counts[key] > 0));
	if (entry == NULL)
		return;
	CHECK(entry->buffer == buffer_of(key));
	CHECK(entry->refcount == counts[key]);
#ifndef REFCOUNT_NO_LOCKMODE
	CHECK(entry->lockmode == lockmodes[key]);
#endif
}

static void
set_lockmode(PrivateRefCountEntry *entry, uint32 mode)
{
#ifndef REFCOUNT_NO_LOCKMODE
	entry->lockmode = lockmodes[key_of(entry->buffer)] = mode;
#endif
}

static void
lower_count(PrivateRefCountEntry *entry, int key)
{
	check_entry(entry, key);
	CHECK(CurrentResourceOwner->pins[key]-- > 0);
	counts[key]--;
	if (--entry->refcount == 0)
	{
		set_lockmode(entry, 0);
		ForgetPrivateRefCountEntry(entry);
		held--;
	}
}

static void
release_item(Datum value)
{
	Buffer buffer = DatumGetInt32(value);

	lower_count(GetPrivateRefCountEntry(buffer, false), key_of(buffer));
	released_in_bulk++;
}

static char *
describe_item(Datum value)
{
	char *description;

	may_allocate = true;
	description = try_allocate(1);
	may_allocate = false;
	return description;
}

const ResourceOwnerDesc buffer_pin_resowner_desc = {
	.release_phase = RESOURCE_RELEASE_BEFORE_LOCKS,
	.ReleaseResource = release_item,
	.DebugPrint = describe_item,
};

static void
reserve(void)
{
	may_allocate = true;
	ReservePinOwner();
	ReservePrivateRefCountEntry();
	may_allocate = false;
}

/* A first pin may be taken under a spinlock, and so must not allocate. */
static void
pin_reserved(int key)
{
	PrivateRefCountEntry *entry =
		GetPrivateRefCountEntry(buffer_of(key), true);

	check_entry(entry, key);
	may_allocate = entry != NULL;
	if (entry == NULL)
	{
		entry = NewPrivateRefCountEntry(buffer_of(key));
		held++;
		most_held = Max(most_held, held);
	}
	AddPrivatePin(entry);
	may_allocate = false;
	counts[key]++;
	CurrentResourceOwner->pins[key]++;
}

static void
pin(int key)
{
	reserve();
	pin_reserved(key);
}

static void
unpin(int key)
{
	lower_count(ForgetPinOwner(buffer_of(key)), key);
}

/* As with a victim buffer that proves unfit: one reservation, two pins. */
static void
pin_second_choice(int key)
{
	int victim = random_below(nkeys);

	reserve();
	if (counts[victim] == 0)
	{
		pin_reserved(victim);
		unpin(victim);
	}
	pin_reserved(key);
}

static void
look_up(int key)
{
	PrivateRefCountEntry *entry =
		GetPrivateRefCountEntry(buffer_of(key), random_below(2));

	check_entry(entry, key);
	if (entry != NULL)
		set_lockmode(entry, random_below(4));
	CHECK(GetPrivateRefCount(buffer_of(key)) == counts[key]);
}

static bool
fails(void (*operation)(int key), int key)
{
	jmp_buf handler;
	volatile bool failed = true;

	error_handler = &handler;
	if (setjmp(handler) == 0)
	{
		operation(key);
		failed = false;
	}
	error_handler = NULL;
	may_allocate = false;
	return failed;
}

static void
pin_short_of_memory(int key)
{
	int failures = allocations_failed;

	allocations_until_failure = 1 + random_below(3);
	CHECK(fails(pin, key) == (allocations_failed > failures));
	allocations_until_failure = 0;
}

static void
pin_at_the_limit(int key)
{
	int count = counts[key];

	GetPrivateRefCountEntry(buffer_of(key), false)->refcount = REFCOUNT_MAX;
	counts[key] = REFCOUNT_MAX;
	CHECK(fails(pin, key));
	look_up(key);
	GetPrivateRefCountEntry(buffer_of(key), false)->refcount = count;
	counts[key] = count;
	refused++;
}

/* Release the current owner, and put a new one in its place. */
static void
replace_owner(ResourceOwner *place)
{
	ResourceOwner owner = CurrentResourceOwner = *place;
	bool warn = random_below(2);
	int expected_warnings = warnings;

	owner->releasing = true;
#ifdef LISTED_PINS
	OpenPinOwner = NULL;
#endif
	CHECK(fails(pin, random_below(nkeys)));
	CHECK(fails(unpin, random_below(nkeys)));

	for (int key = 0; key < nkeys; key++)
	{
		expected_warnings += warn * (owner->pins[key] - owner->items[key]);
		for (; owner->items[key] > 0; owner->items[key]--)
			release_item(Int32GetDatum(buffer_of(key)));
	}
#ifdef LISTED_PINS
	ReleaseListedPins(&owner->listed, warn);
	AbandonListedPins(&owner->listed);
#endif
	CHECK(warnings == expected_warnings);
	for (int key = 0; key < nkeys; key++)
		CHECK(owner->pins[key] == 0);

	*place = CurrentResourceOwner = calloc(1, sizeof(*owner));
	free(owner);
}

static void
visit_entry(PrivateRefCountEntry *entry)
{
	check_entry(entry, key_of(entry->buffer));
	visited++;
}

static void
check_all(void)
{
	visited = 0;
	VisitPrivateRefCountEntries(visit_entry);
	CHECK(visited == held);
	CHECK(CountPrivateRefCountEntries() - held <= 8);
}

/* Some owners are released; others outlive it, having released their pins. */
static void
end_transaction(void)
{
	for (int i = 0; i < OWNERS; i++)
	{
		CurrentResourceOwner = owners[i];
		if (random_below(2))
			replace_owner(&owners[i]);
		for (int key = 0; key < nkeys; key++)
			while (CurrentResourceOwner->pins[key] > 0)
				unpin(key);
	}
	CHECK(held == 0);
	TrimPrivateRefCounts();
}

static void
take_step(int pin_percent)
{
	int key = random_below(nkeys);
	int choice = random_below(100);

	if (random_below(10) == 0)
		CurrentResourceOwner = owners[random_below(OWNERS)];

	if (choice < 20)
		look_up(key);
	else if (choice < 22 && counts[key] > 0)
		pin_at_the_limit(key);
	else if (random_below(100) < pin_percent)
		(choice < 40 ? pin_second_choice :
		 choice < 80 ? pin_short_of_memory :
					   pin)(key);
	else if (CurrentResourceOwner->pins[key] > 0)
		unpin(key);
	else
		CHECK(fails(unpin, key));
}

int
main(int argc, char **argv)
{
	int *const arguments[] = {&nkeys, &first_key, &stride};
	int pin_percent = 80;
	int steps;

	CHECK(argc == 6);
	random_state = strtoul(argv[1], NULL, 10);
	steps = strtol(argv[2], NULL, 10);
	for (int i = 0; i < 3; i++)
		*arguments[i] = strtol(argv[3 + i], NULL, 10);
	CHECK(nkeys <= MAX_KEYS);

	for (int i = 0; i < OWNERS; i++)
		CurrentResourceOwner = owners[i] = calloc(1, sizeof(*owners[i]));
	may_allocate = true;
	InitPrivateRefCounts(root_context());
	may_allocate = false;

	for (int step = 0; step < steps; step++)
	{
		take_step(pin_percent);
		if (random_below(nkeys + 20) > 0)
			continue;

		/* Now and then: swing between filling and draining, and end things. */
		check_all();
		TrimPrivateRefCounts();
		pin_percent = 5 + random_below(90);
		if (random_below(3) == 0)
			replace_owner(&owners[random_below(OWNERS)]);
		if (random_below(8) == 0)
			end_transaction();
		for (int idle = random_below(100); held == 0 && idle > 0; idle--)
			TrimPrivateRefCounts();
	}
	end_transaction();
	for (int idle = 0; idle < 100; idle++)
		TrimPrivateRefCounts();
	check_all();

	printf("most_held=%d allocations_failed=%d overflows_refused=%d "
		   "released_in_bulk=%d bytes_at_rest=%d\n",
		   most_held, allocations_failed, refused, released_in_bulk,
		   (int) (sizeof(PrivateRefCounts) + bytes_allocated));
	return 0;
}
