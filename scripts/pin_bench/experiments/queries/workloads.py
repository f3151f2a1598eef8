"""The built-in queries, each with its data, its intended plan and its right answer."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pin_bench.errors import BenchError
from pin_bench.measure import pgbench

if TYPE_CHECKING:
    from pin_bench.measure.schema import Schema

VARIANTS = {
    "backward-scan": ("in-list-asc", "in-list-desc", "full-asc", "full-desc"),
    "many-pins": (
        *(f"merge-append-{partitions}" for partitions in (4, 100, 1000)),
        *(f"nested-loop-{tables}" for tables in (2, 12, 60)),
        *("read-stream-seq", "read-stream-bitmap"),
    ),
    "point-lookup": ("primary-key",),
    "hot-page": ("checksums-on", "checksums-off"),
    "index-probes": ("random-probes",),
}
MEANINGS = {
    "backward-scan": "index scans in key order and against it",
    "many-pins": "plans that hold up to 1,000 pins at once",
    "point-lookup": "one row by its primary key",
    "hot-page": "many pgbench clients that search one index page (a comparison leaves it out)",
    "index-probes": "random lookups in a table of 750 MB (only if named)",
}
SINGLE_CLIENT = ("backward-scan", "many-pins", "point-lookup")

IN_LIST = (1, 500, 1000, 1500, 2000, 3000)
LINKS = 100_000
LINK_STEP = 7919  # a prime, so that following links visits every row
ORDER_SEED = 1  # fixed, so that hit counts are the same in every run

# Sized to take some milliseconds.
MERGED_ROWS = 20_000
JOIN_PROBES = 6000
BITMAP_ROWS = 1000

# Too many pages for the CPU's caches.
PROBES = 100_000
PROBED_ROWS = 5_000_000
PROBE_STEP = 3_090_169  # a prime near the golden section, so that probes fall far apart

SERIAL = {"max_parallel_workers_per_gather": "0", "jit": "off"}
SCANS = ("seqscan", "indexscan", "bitmapscan")


@dataclass(frozen=True)
class Accounts:
    """pgbench's tables at scale 1, with an index in which all rows have one key."""

    megabytes = 40

    def load(self, schema: Schema) -> None:
        pgbench.create_tables(schema, 1)
        with schema.connect() as connection:
            connection.execute("CREATE INDEX ON pgbench_accounts (bid)")


@dataclass(frozen=True)
class Links:
    """Rows as wide as pgbench's, each naming another, stored in shuffled order."""

    megabytes = 40  # at most, with any number of partitions

    partitions: int = 0

    @property
    def name(self) -> str:
        return f"links_{self.partitions}" if self.partitions else "links"

    def load(self, schema: Schema) -> None:
        name, count = self.name, self.partitions
        layout = "PARTITION BY HASH (id)" if count else ""
        with schema.connect() as connection:
            connection.execute(f"CREATE TABLE {name} (id int, next int, filler char(88)) {layout}")
            for part in range(count):
                connection.execute(
                    f"CREATE TABLE {name}_{part} PARTITION OF {name} "
                    f"FOR VALUES WITH (MODULUS {count}, REMAINDER {part})"
                )
            # Unlike random(), a hash shuffles alike on every version.
            connection.execute(
                f"INSERT INTO {name} SELECT id, id * {LINK_STEP} % {LINKS} + 1, '' "
                f"FROM generate_series(1, {LINKS}) id ORDER BY hashint4extended(id, {ORDER_SEED})"
            )
            connection.execute(f"CREATE UNIQUE INDEX ON {name} (id)")


@dataclass(frozen=True)
class Probed:
    """A large table of rows as wide as pgbench's."""

    megabytes = 750

    def load(self, schema: Schema) -> None:
        with schema.connect() as connection:
            connection.execute(
                "CREATE UNLOGGED TABLE probed (id, digit, filler) AS "
                f"SELECT id, id % 10, ''::char(88) FROM generate_series(1, {PROBED_ROWS}) id"
            )
            connection.execute("CREATE UNIQUE INDEX ON probed (id)")


def follow(link: int, steps: int = 1) -> int:
    for _ in range(steps):
        link = link * LINK_STEP % LINKS + 1
    return link


@dataclass(frozen=True)
class Query:
    """A user's own query has only its SQL and settings."""

    sql: str
    settings: Mapping[str, str] = field(default_factory=dict)
    data: Accounts | Links | Probed | None = None
    plan: Mapping[str, int] | None = None  # how many nodes of each kind
    answer: Callable[[], Sequence[tuple[Any, ...]]] | None = None
    evicted: str | None = None  # a table to put out of shared buffers before each execution
    since: int = 0  # the first major version on which it shows what it is meant to
    timeout: str | None = None  # for its first execution


def _only(scan: str, *also_off: str) -> dict[str, str]:
    """Settings that leave the planner one way to scan."""
    off = [*(other for other in SCANS if other != scan), *also_off]
    return SERIAL | {f"enable_{name}": "off" for name in off} | {f"enable_{scan}": "on"}


def _backward_scan(variant: str) -> Query:
    rows, _, direction = variant.rpartition("-")
    backward = direction == "desc"
    where = f"WHERE aid IN {IN_LIST}" if rows == "in-list" else ""
    keys = IN_LIST if where else range(1, pgbench.ACCOUNTS_PER_SCALE + 1)
    return Query(
        f"SELECT aid, bid FROM pgbench_accounts {where} ORDER BY aid {direction}",
        _only("indexscan", "sort"),
        Accounts(),
        {"Index Scan Backward" if backward else "Index Scan": 1},
        lambda: [(aid, 1) for aid in sorted(keys, reverse=backward)],
    )


def _merge_append(partitions: int) -> Query:
    """Each partition's scan keeps its heap page pinned while the others take their turns."""
    links = Links(partitions)
    return Query(
        f"SELECT id, next FROM {links.name} WHERE id <= {MERGED_ROWS} ORDER BY id",
        _only("indexscan", "sort"),
        links,
        {"Merge Append": 1, "Index Scan": partitions},
        lambda: [(link, follow(link)) for link in range(1, MERGED_ROWS + 1)],
    )


def _nested_loop(tables: int) -> Query:
    """Each table's scan keeps its heap page pinned until the next outer row."""
    rows = JOIN_PROBES // tables
    joins = " ".join(f"JOIN links t{n} ON t{n}.id = t{n - 1}.next" for n in range(2, tables + 1))
    return Query(
        f"SELECT t1.id, t{tables}.next FROM links t1 {joins} WHERE t1.id <= {rows} ORDER BY t1.id",
        _only("indexscan", "sort", "hashjoin", "mergejoin", "memoize", "material")
        | {"join_collapse_limit": "1"},
        Links(),
        {"Nested Loop": tables - 1, "Index Scan": tables},
        lambda: [(link, follow(link, tables)) for link in range(1, rows + 1)],
    )


def _read_stream(scan: str, rows: int, plan: Mapping[str, int], since: int) -> Query:
    """A stream pins the pages that it reads ahead, but over cached ones it does not look ahead."""
    return Query(
        f"SELECT count(*), sum(next) FROM links WHERE id <= {rows}",
        _only(scan),
        Links(),
        {"Aggregate": 1, **plan},
        lambda: [(rows, sum(map(follow, range(1, rows + 1))))],
        evicted="links",
        since=since,
    )


POINT_LOOKUP = Query(
    "SELECT aid, abalance FROM pgbench_accounts WHERE aid = 50000",
    _only("indexscan"),
    Accounts(),
    {"Index Scan": 1},
    lambda: [(50_000, 0)],
)
HOT_PAGE = Query(
    "SELECT count(*) FROM pgbench_accounts WHERE bid = 0",
    _only("indexscan"),
    Accounts(),
    {"Aggregate": 1, "Index Only Scan": 1},
    lambda: [(0,)],
)
RANDOM_PROBES = Query(
    f"SELECT sum(digit) FROM generate_series(1::bigint, {PROBES}) n "
    f"JOIN probed ON id = n * {PROBE_STEP} % {PROBED_ROWS} + 1",
    _only("indexscan", "hashjoin", "mergejoin", "memoize", "material"),
    Probed(),
    {"Aggregate": 1, "Nested Loop": 1, "Function Scan": 1, "Index Scan": 1},
    lambda: [(sum((n * PROBE_STEP % PROBED_ROWS + 1) % 10 for n in range(1, PROBES + 1)),)],
)
FIXED = {
    "random-probes": RANDOM_PROBES,
    **{variant: _backward_scan(variant) for variant in VARIANTS["backward-scan"]},
    **dict.fromkeys(VARIANTS["hot-page"], HOT_PAGE),
    "primary-key": POINT_LOOKUP,
    "read-stream-seq": _read_stream("seqscan", LINKS, {"Seq Scan": 1}, since=17),
    "read-stream-bitmap": _read_stream(
        "bitmapscan", BITMAP_ROWS, {"Bitmap Heap Scan": 1, "Bitmap Index Scan": 1}, since=18
    ),
}
SIZED = {"merge-append": (_merge_append, 2000), "nested-loop": (_nested_loop, 200)}
VARIANT_HELP = ", ".join(
    [*FIXED, *(f"{family}-N (2 to {most})" for family, (_, most) in SIZED.items())]
)


def workload_of(variant: str) -> str:
    return next((name for name, known in VARIANTS.items() if variant in known), "many-pins")


def built_in(variant: str) -> Query:
    if match := re.fullmatch(rf"({'|'.join(SIZED)})-([1-9][0-9]*)", variant):
        make, most = SIZED[match[1]]
        if 2 <= int(match[2]) <= most:
            return make(int(match[2]))
    if variant not in FIXED:
        raise BenchError(f"there is no variant {variant!r}; choose from {VARIANT_HELP}")
    return FIXED[variant]
