# The driver's goals.  Each installs what it needs into .venv and the cache.

PYTHON ?= python3
BIN = .venv/bin
PYTEST = $(BIN)/python -m pytest -n 2 --dist loadgroup --no-loadscope-reorder
# The series' files land in PostgreSQL's tree, so they follow pgindent.
SERIES_FILES = src/series/% src/refcount/parts/ours/%
C_FILES = $(filter-out $(SERIES_FILES),$(shell find src benchmarks scripts/tests -name '*.[ch]'))

.PHONY: $(DRIVER_GOALS)

venv: .venv/installed

bench: .venv/installed
	$(BIN)/python scripts/run_bench.py

test: lint
	$(PYTEST) -m 'not slow'

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

# Retakes every figure and plot in docs/results.md.
results: .venv/installed
	$(BIN)/python benchmarks/publish.py

# Builds PostgreSQL with assertions.  DESIGN=ours keeps to one design.
test-designs: .venv/installed-dev
	PIN_BENCH_TEST_ALL_DESIGNS=1 $(BIN)/python -m pytest scripts/tests/test_designs.py -k '$(DESIGN)'

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/python scripts/tests/tidy.py $(filter %.c,$(C_FILES))

format: .venv/installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(C_FILES)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
