"""Throughput by the number of clients or workers, and what backends wait for."""

from __future__ import annotations

import argparse
import os
from collections import Counter
from collections.abc import Hashable, Mapping
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.cli.options import choice, integer, list_of, seconds
from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.experiments.scaling import scan
from pin_bench.measure import pgbench, plans
from pin_bench.measure.experiment import Experiment, Turn, describe
from pin_bench.measure.schema import MEGABYTE, Schema

if TYPE_CHECKING:
    from pin_bench.servers.base import Connection, Server, Session

WORKLOADS = ("reads", "writes", "parallel-scan")
SIZES = ("fits", "exceeds")
COMMITS = {"sync": "on", "async": "off"}

DEFAULT_SECONDS = 160
BRIEF_SECONDS = 60  # under this time limit, the default cells are fewer and the scales smaller
USUAL_SCALES, BRIEF_SCALES = "4,16", "1,3"
ROUNDS_WANTED = 8
LOAD_SHARE = 0.7  # of a round; restarts, warm-ups and checks take the rest
MIN_DURATION = 0.1

POOL_MB_PER_SCALE = 32  # about twice the data that is meant to fit
FITS_UNDER, EXCEEDS_OVER = 0.9, 1.25  # of shared_buffers

# The logical replication launcher takes a slot, so a server's default of 8 leaves 7.
FREE_WORKERS = """
    SELECT least(current_setting('max_parallel_workers')::int,
        greatest(0, current_setting('max_worker_processes')::int
            - least(1, current_setting('max_logical_replication_workers')::int)))
"""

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
        """Which tables it runs on: "wide", or one of SIZES."""
        return "wide" if self.workload == "parallel-scan" else self.variant.partition("-")[0]


def _scales(text: str) -> dict[str, int]:
    scales = sorted(list_of(integer(1, 20_000))(text))
    if len(scales) != len(SIZES):
        raise argparse.ArgumentTypeError(f"{text!r} is not two different scales, such as 300,1000")
    return dict(zip(SIZES, scales, strict=True))


class Scaling(Experiment[ScalingCell]):
    """Reads, writes and parallel scans by the number of backends, and what they wait for."""

    cell_type = ScalingCell
    table_file = "scaling.csv"
    single_cpu = False

    def __init__(self, args: argparse.Namespace, comparing: bool) -> None:
        super().__init__(args, comparing)
        time_limit = getattr(args, "time_limit", None)
        self._brief = self.time_limit_is_under(BRIEF_SECONDS)
        self._scales = args.scales or _scales(BRIEF_SCALES if self._brief else USUAL_SCALES)
        self._rows: int = args.rows
        self._duration = args.duration or self._fitting_duration(time_limit)
        self._schemas: dict[tuple[Server, str], Schema] = {}
        self._max_workers: dict[Server, int] = {}
        # Sightings, by server, then cell, then wait event.
        self.notes["waits"] = {}
        self.work = {"scales": ",".join(map(str, self._scales.values())), "rows": self._rows}
        self.work |= pgbench.work(self._duration)

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument_group("what to measure").add_argument
        for option, names in ("--workloads", WORKLOADS), ("--filters", tuple(scan.FILTERS)):
            add(option, type=list_of(choice(names)), metavar="NAME,...", help=", ".join(names))
        for option, low, high, text in (
            ("--clients", 1, pgbench.MAX_CLIENTS, "default: 1 to four times the cores"),
            ("--workers", 0, scan.MAX_WORKERS, "of a scan (default: 0 to the number of cores)"),
            ("--selectivity", 1, 100, "percent of the rows that a scan keeps (default: 1,10,25)"),
        ):
            add(option, type=list_of(integer(low, high)), metavar="N,...", help=text)
        add(
            "--scales",
            type=_scales,
            metavar="FITS,EXCEEDS",
            help=f"pgbench scales that do and do not fit shared buffers (default: {USUAL_SCALES})",
        )
        add(
            "--rows",
            type=integer(1000, 2**31 - 1),
            default=100_000,
            metavar="N",
            help="of 1 kB each, to scan (default: 100k)",
        )
        add(
            "--duration",
            type=seconds,
            metavar="SECONDS",
            help=f"of one pgbench run (default: so that {ROUNDS_WANTED} rounds fit the time limit)",
        )

    def cells(self) -> list[ScalingCell]:
        args = self.args
        brief = self.comparing or self._brief
        clients = sorted(args.clients or pgbench.default_clients(brief))
        some_workers = [0, *(2**n for n in range(min(8, os.cpu_count() or 1).bit_length()))]
        workers = sorted(args.workers or ([0, some_workers[-1]] if brief else some_workers))
        percents = args.selectivity or ([10] if brief else [1, 10, 25])
        written = SIZES[:1] if self._brief and not args.workloads else SIZES

        grids = {
            "reads": (SIZES, clients, [0]),
            "writes": (map("-".join, product(written, COMMITS)), clients, [0]),
            "parallel-scan": (
                (
                    f"{name}-{percent}"
                    for name in args.filters or scan.FILTERS
                    for percent in percents
                ),
                [1],
                workers,
            ),
        }
        names = args.workloads or WORKLOADS
        return [ScalingCell(name, *point) for name in names for point in product(*grids[name])]

    def default_seconds(self) -> float:
        return min(DEFAULT_SECONDS, 20 + 6 * len(self.cells()))

    def _fitting_duration(self, time_limit: float | None) -> float:
        turns = ROUNDS_WANTED * len(self.cells()) * (2 * self.paired_turns if self.comparing else 1)
        limit = time_limit or self.default_seconds()
        return max(MIN_DURATION, round(LOAD_SHARE * limit / turns, 2))

    def settings(self, cell: ScalingCell) -> Mapping[str, str]:
        """They differ by workload, so each has a cluster, and a pool, to itself."""
        cells = self.cells()
        common = pgbench.connection_settings(max(other.clients for other in cells))
        common["shared_buffers"] = f"{POOL_MB_PER_SCALE * self._scales['fits']}MB"
        if cell.workload == "writes":
            # Without fsync a synchronous commit would wait for nothing. A restart is a
            # checkpoint, so a round's first cells would write most of the page images.
            return common | {"fsync": "on", "full_page_writes": "off"}
        if cell.workload == "parallel-scan":
            slots = str(max(other.workers for other in cells) + 1)  # see FREE_WORKERS
            return common | {"max_worker_processes": slots, "max_parallel_workers": slots}
        return common

    def _bytes(self, data: str) -> int:
        if data == "wide":
            return self._rows * scan.BYTES_PER_ROW
        return int(self._scales[data] * pgbench.BYTES_PER_SCALE)

    def unfit(self, server: Server, cell: ScalingCell) -> str | None:
        fill = self._bytes(cell.data) / (server.info["shared_buffers"] * 8192)
        if cell.data == "fits" and fill > FITS_UNDER:
            return "the data does not fit shared_buffers; lower the first of --scales"
        if cell.data == "exceeds" and fill < EXCEEDS_OVER:
            return "the data does not exceed shared_buffers; raise the second of --scales"
        if cell.workers > self._max_workers[server]:
            return "more workers than max_parallel_workers or max_worker_processes"
        return pgbench.unfit(server, cell.clients)

    def prepare(self, server: Server, cells: list[ScalingCell]) -> None:
        with server.connect() as connection:
            ((self._max_workers[server],),) = connection.execute(FREE_WORKERS)
        wanted = dict.fromkeys(cell.data for cell in cells if not self.unfit(server, cell))
        if size := sum(map(self._bytes, wanted)):
            Schema(server).require_disk(size, "lower --scales or --rows, or move TMPDIR")
            say(f"Loading {size // MEGABYTE:,} MB into server {server.label}")

        for data in wanted:
            schema = self._schemas[server, data] = Schema(server)
            if data == "wide":
                scan.create_table(schema, self._rows)
            else:
                pgbench.create_tables(schema, self._scales[data])
            schema.vacuum()

    def backend_key(self, cell: ScalingCell) -> Hashable:
        # Cells that run on one set of tables follow each other, and share its warm-up.
        return cell.data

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
        duration = self._duration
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
        scan.check(connection, sql, cell.workers, self._rows, int(second), what)
        # No warm start: each scan's new workers would have to load the library too.
        return pgbench.Load(sql, 1, duration, scan.settings(cell.workers))

    def measure(self, session: Session, cell: ScalingCell, seed: int) -> Turn:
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

        by_cell = self.notes["waits"].setdefault(server.label, {})
        by_cell.setdefault(describe(cell), Counter()).update(done.waits)
        return Turn([done.ns_per_transaction], done.transactions)


EXPERIMENT = Scaling
