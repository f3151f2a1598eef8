# Each header in src/refcount is a design, and gets its own copy of the harness.
DESIGN_OBJS = $(patsubst %.h,%.o,$(sort $(wildcard src/refcount/*.h)))
OBJS += $(DESIGN_OBJS)

# A pattern rule, so that it cannot become the default goal.
src/refcount/%.o: src/refcount/parts/harness.c $(wildcard src/refcount/parts/*.h)
	$(COMPILE.c) -DDESIGN_HEADER='"../$*.h"' -DDESIGN_NAME='"$(shell echo '$*' | tr A-Z_ a-z-)"' -o $@ $<
