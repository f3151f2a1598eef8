"""Throughput by the number of clients or workers, and what backends wait for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.experiments.scaling import scan
from pin_bench.experiments.scripts import load as scripts
from pin_bench.measure import pgbench, plans
from pin_bench.measure.experiment import (
    Experiment,
    Plan,
    Preparation,
    Purpose,
    Turn,
    describe,
    reasons,
)
from pin_bench.measure.schema import Schema
from pin_bench.servers.disk import MEGABYTE, require_disk
from pin_bench.servers.machine import cpu_count
from pin_bench.values import (
    SECONDS,
    Kind,
    integer,
    list_of,
    names_option,
    option,
)

if TYPE_CHECKING:
    from pin_bench.servers.base import Connection, Server, Session

WORKLOADS = {
    "reads": "pgbench's select-only, on data that fits shared buffers and on larger data",
    "writes": "pgbench's tpcb-like on the same data, with synchronous_commit on and off",
    "parallel-scan": "a sequential scan of wide rows, by the number of workers",
}
FILTERS = {"cheap": "an integer comparison", "costly": "a numeric square root"}
SIZES = ("fits", "exceeds")
COMMITS = {"sync": "on", "async": "off"}

ROUNDS_WANTED = 5
TURN_OVERHEAD_SECONDS = 0.2  # to start pgbench, and check its work

SCALES = list_of(integer(1, 20_000))
POOL_MB_PER_SCALE = 32  # about twice the data that is meant to fit
FITS_UNDER, EXCEEDS_OVER = 0.9, 1.25  # of shared_buffers

# A sequential scan of a large table keeps to a ring, and caches a little more of it each time.
WARM_ACCOUNTS = "SELECT count(abalance) FROM pgbench_accounts WHERE aid <= {}"
WARM_WIDE = "SELECT count(*) FROM wide WHERE ctid < '({},0)'"
NO_RING = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "max_parallel_workers_per_gather": "0",
    "jit": "off",
}


class ScalingCell(NamedTuple):
    workload: str
    variant: str  # reads: SIZE; writes: SIZE-COMMIT; parallel-scan: FILTER-PERCENT
    clients: int
    workers: int

    @property
    def data(self) -> str:
        """Which tables it runs on: "wide", one of SIZES, or "own"."""
        if self.workload == scripts.WORKLOAD:
            return "own"
        return "wide" if self.workload == "parallel-scan" else self.variant.partition("-")[0]


def _two_scales(text: str) -> list[int]:
    scales = sorted(SCALES(text))
    if len(scales) != len(SIZES):
        raise BenchError(f"{text!r} is not two different scales, such as 300,1000")
    return scales


@dataclass(kw_only=True)
class Scaling(scripts.WithScripts, Experiment[ScalingCell]):
    """Throughput by the number of clients or workers, and what backends wait for."""

    cell_type = ScalingCell
    table_file = "scaling.csv"
    single_cpu = False
    brief: ClassVar = {
        "workloads": ["reads"],
        "clients": pgbench.default_clients(brief=True),
        "scales": [1, 3],
    }

    workloads: list[str] | None = names_option(
        WORKLOADS, "built-in workloads (default: all, or none with --script)"
    )
    filters: list[str] | None = names_option(FILTERS, "what a parallel scan computes for each row")
    clients: list[int] | None = option(
        list_of(integer(1, pgbench.MAX_CLIENTS)),
        "pgbench clients (default: 1 to four times the cores)",
    )
    workers: list[int] | None = option(
        list_of(integer(0, scan.MAX_WORKERS)), "of a scan (default: 0 to the number of cores)"
    )
    selectivity: list[int] | None = option(
        list_of(integer(1, 100)), "percent of the rows that a scan keeps (default: 10)"
    )
    scales: Sequence[int] = option(
        Kind(_two_scales, "FITS,EXCEEDS", SCALES.write),
        "pgbench scales that do and do not fit shared buffers (default: 4,16)",
        (4, 16),
    )
    rows: int = option(integer(1000, 2**31 - 1), "of 1 kB each, to scan (default: 100k)", 100_000)
    duration: float = option(
        SECONDS, f"of one pgbench run (default: {pgbench.DEFAULT_SECONDS})", pgbench.DEFAULT_SECONDS
    )

    _schemas: dict[tuple[Server, str], Schema] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.script:
            self.facts = scripts.FACTS  # type: ignore[misc]

    def _cells(self, comparing: bool) -> list[ScalingCell]:
        clients = sorted(self.clients or pgbench.default_clients(brief=comparing))
        some_workers = [0, *(2**n for n in range(min(8, cpu_count()).bit_length()))]
        workers = sorted(self.workers or ([0, some_workers[-1]] if comparing else some_workers))
        scans = product(self.filters or scan.FILTERS, self.selectivity or [10])
        grids = {
            "reads": (SIZES, clients, [0]),
            "writes": (map("-".join, product(SIZES, COMMITS)), clients, [0]),
            "parallel-scan": ((f"{name}-{percent}" for name, percent in scans), [1], workers),
            scripts.WORKLOAD: (self._scripts.named, clients, [0]),
        }
        names = [scripts.WORKLOAD, *(self.workloads or (() if self.script else WORKLOADS))]
        return [ScalingCell(name, *point) for name in names for point in product(*grids[name])]

    def plan(self, purpose: Purpose) -> Plan[ScalingCell]:
        parameters = self.plan_setup(purpose, bool(self.script), "--script")
        self._scripts = self.plan_scripts(purpose, self.duration)
        cells = self._cells(purpose.comparing)
        common = pgbench.connection_settings(max(cell.clients for cell in cells))
        pool = {"shared_buffers": f"{POOL_MB_PER_SCALE * self.scales[0]}MB"}
        slots = str(max(cell.workers for cell in cells) + 1)  # see Server.free_worker_slots
        # They differ by workload, so each has a cluster, and a pool, to itself.
        own = {
            "reads": pool,
            # Without fsync a synchronous commit would wait for nothing. A restart is a
            # checkpoint, so a round's first cells would write most of the page images.
            "writes": pool | {"fsync": "on", "full_page_writes": "off"},
            "parallel-scan": pool | {"max_worker_processes": slots, "max_parallel_workers": slots},
            scripts.WORKLOAD: scripts.SETTINGS,
        }
        if any(cell.data != "own" for cell in cells):
            parameters |= {"scales": SCALES.write(self.scales), "rows": self.rows}
        a_round = len(cells) * (self.duration + TURN_OVERHEAD_SECONDS)
        a_round += sum(self._scripts.warm_up_seconds for cell in cells if cell.data == "own")
        return Plan(
            cells,
            seconds=round(20 + ROUNDS_WANTED * purpose.servers * a_round),
            parameters=parameters | self._scripts.parameters | pgbench.parameters(self.duration),
            settings=lambda cell: common | own[cell.workload],
            # Cells that run on one set of tables follow each other, and share its warm-up.
            block=lambda cell: (cell.workload, cell.data),
            backend=lambda cell: None,
            turns=1,
            contrib=self.may_need_contrib(),
        )

    def _scale(self, data: str) -> int:
        return self.scales[SIZES.index(data)]

    def _bytes(self, data: str) -> int:
        if data == "wide":
            return self.rows * scan.BYTES_PER_ROW
        return self._scale(data) * pgbench.BYTES_PER_SCALE

    def _unfit(self, server: Server, cell: ScalingCell) -> str | None:
        if cell.data == "own":
            return pgbench.unfit(server, cell.clients)
        fill = self._bytes(cell.data) / (server.info["shared_buffers"] * 8192)
        if cell.data == "fits" and fill > FITS_UNDER:
            return "the data does not fit shared_buffers; lower the first of --scales"
        if cell.data == "exceeds" and fill < EXCEEDS_OVER:
            return "the data does not exceed shared_buffers; raise the second of --scales"
        parallel = int(server.info["settings"]["max_parallel_workers"])
        if cell.workers > min(parallel, server.free_worker_slots):
            return "more workers than max_parallel_workers or max_worker_processes"
        return pgbench.unfit(server, cell.clients)

    def _load_tables(self, server: Server, wanted: list[str]) -> None:
        size = sum(map(self._bytes, wanted))
        require_disk(server, size, "lower --scales or --rows, or move TMPDIR")
        say(f"Loading {size // MEGABYTE:,} MB into server {server.label}")
        for data in wanted:
            schema = self._schemas[server, data] = Schema(server)
            if data == "wide":
                scan.create_table(schema, self.rows)
            else:
                pgbench.create_tables(schema, self._scale(data))
            schema.vacuum()

    def prepare(
        self, servers: Sequence[Server], cells: list[ScalingCell], seconds: float
    ) -> Preparation:
        skipped = reasons(servers, cells, self._unfit)
        wanted = list(dict.fromkeys(cell.data for cell in cells if cell not in skipped))
        if wanted == ["own"]:  # their settings keep scripts apart from the other workloads
            schemas = list(map(Schema, servers))
            setup_seconds = self.set_up(schemas)
            self._scripts.prepare(schemas, seconds)
            return Preparation(skipped, setup_seconds=setup_seconds)
        for server in servers if wanted else ():
            with server.explained("preparing"):
                self._load_tables(server, wanted)
        return Preparation(skipped)

    def _warm_up(self, schema: Schema, cell: ScalingCell, what: str) -> None:
        """After a restart, fill shared buffers with as much of the data as they hold."""
        pages = schema.server.info["shared_buffers"]
        rows = pages * 8192 * pgbench.ACCOUNTS_PER_SCALE // pgbench.BYTES_PER_SCALE
        with schema.connect(NO_RING) as connection:
            connection.execute(
                WARM_WIDE.format(pages) if cell.data == "wide" else WARM_ACCOUNTS.format(rows)
            )
        if cell.data != "wide":
            with schema.connect() as connection:
                lookup = plans.executed(connection, "SELECT * FROM pgbench_accounts WHERE aid = 1")
            plans.require(lookup, {"Index Scan": 1}, what)

    def _load(
        self, server: Server, connection: Connection, cell: ScalingCell, what: str
    ) -> pgbench.Load:
        """Get the tables ready for a turn, and say what pgbench is to run."""
        duration = self.duration
        warm = pgbench.warm_start(server, duration)
        first, _, second = cell.variant.partition("-")
        if cell.workload == "reads":
            return pgbench.Load("select-only", cell.clients, duration, warm)
        if cell.workload == "writes":
            connection.execute("TRUNCATE pgbench_history")
            connection.execute("VACUUM pgbench_branches, pgbench_tellers")
            commit = {"synchronous_commit": COMMITS[second]}
            return pgbench.Load("tpcb-like", cell.clients, duration, commit | warm)
        sql = scan.query(first, int(second))
        scan.check(connection, sql, cell.workers, self.rows, int(second), what)
        # No warm start: each scan's new workers would have to load the library too.
        return pgbench.Load(sql, 1, duration, scan.settings(cell.workers))

    def measure(self, session: Session, cell: ScalingCell, seed: int) -> Turn:
        if cell.data == "own":
            return self._scripts.measure(session, cell.variant, cell.clients, seed)
        server = session.server
        schema = self._schemas[server, cell.data]
        what = f"{describe(cell)} on server {server.label}"
        if cell.data not in session.state:
            self._warm_up(schema, cell, what)
            session.state[cell.data] = "warm"

        with schema.connect(scan.settings(cell.workers)) as connection:
            load = self._load(server, connection, cell, what)
            done = pgbench.run(schema, connection, load, seed, f"running {describe(cell)}")
            if cell.workload == "writes":
                ((written,),) = connection.execute("SELECT count(*) FROM pgbench_history")
                if written != done.transactions:
                    raise BenchError(f"{what} wrote {written} of {done.transactions} transactions")

        no_facts = dict.fromkeys(self.facts, math.nan)
        return Turn([done.ns_per_transaction], done.transactions, no_facts, done.waits)
