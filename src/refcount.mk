# Each header in src/refcount is a design, and gets its own copy of the harness.
HARNESS = src/refcount/alone/harness.c
DESIGN_OBJS = $(patsubst %.h,%.o,$(sort $(wildcard src/refcount/*.h)))
OBJS += $(patsubst %.c,%.o,$(filter-out $(HARNESS),$(sort $(wildcard src/refcount/alone/*.c))))
OBJS += $(DESIGN_OBJS)

# This rule comes before those of PGXS.
.DEFAULT_GOAL = all
$(DESIGN_OBJS): src/refcount/%.o: $(HARNESS)
	$(COMPILE.c) -DDESIGN_HEADER='"../$*.h"' -DDESIGN_NAME='"$(shell echo '$*' | tr A-Z_ a-z-)"' -o $@ $(HARNESS)
