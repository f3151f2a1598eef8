# Two sets of goals.  The driver's (bench, test, ...) need only Python, and
# fetch the servers they use.  All others are PGXS's.

DRIVER_GOALS = venv bench results test test-slow test-designs lint format

ifneq ($(filter $(DRIVER_GOALS),$(MAKECMDGOALS)),)
include scripts/driver.mk
else

EXTENSION = pin_bench
MODULE_big = pin_bench
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
DATA = $(wildcard pin_bench--*.sql)

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=pin_bench --outputdir=regress
EXTRA_CLEAN = regress

# The timed loops must cost the same whatever the server was built with.
PG_CFLAGS = -O2 -falign-functions=64
PG_CPPFLAGS = -Isrc -idirafter src/shim

# The JIT has nothing to inline here, and bitcode would need clang.
override with_llvm = no

# PGXS would pass this to the compiler, and many shells set it for other uses.
ifeq ($(origin PROFILE),environment)
PROFILE =
endif

include $(wildcard src/*.mk)

PG_CONFIG ?= pg_config
ifeq ($(wildcard $(shell $(PG_CONFIG) --includedir-server)/postgres.h),)
$(error $(PG_CONFIG) has no server headers.  Install them (Debian: \
postgresql-server-dev-NN), set PG_CONFIG, or run "make bench", which needs none)
endif
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# A packaged server may name a compiler, or warnings, that this machine lacks.
ifneq ($(shell $(CC) --version >/dev/null 2>&1 && echo works),works)
CC = cc
endif
rejected = $(shell $(CC) $(1) -E -x c /dev/null >/dev/null 2>&1 || echo $(1))
REJECTED := $(foreach flag,$(filter -W%,$(CFLAGS)),$(call rejected,$(flag)))
override CFLAGS := $(filter-out $(REJECTED),$(CFLAGS))

$(OBJS): $(wildcard src/*.h src/*/*.h src/*/*/*.h)

endif
