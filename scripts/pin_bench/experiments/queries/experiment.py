"""Real queries: whether a change in the cost of a pin reaches users."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.experiments.queries import workloads
from pin_bench.experiments.queries.prepared import MAX_EXECUTIONS, Execution, Prepared
from pin_bench.experiments.queries.workloads import VARIANT_HELP, VARIANTS, Query
from pin_bench.experiments.scripts import load as scripts
from pin_bench.measure import files, pgbench, plans
from pin_bench.measure.experiment import (
    Experiment,
    Plan,
    Preparation,
    Purpose,
    Turn,
    reasons,
)
from pin_bench.measure.schema import Schema
from pin_bench.servers.disk import MEGABYTE, require_disk
from pin_bench.values import (
    FILE,
    SECONDS,
    Kind,
    integer,
    list_of,
    names_option,
    option,
)

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

DEFAULT_SECONDS = 50  # for the built-in workloads
SECONDS_A_CELL = 5
SCRIPT_ROUNDS = 5
BY_PGBENCH = ("hot-page", scripts.WORKLOAD)

# A server's time on a query in one round, and the turns that a comparison splits it into.
ROUND_NS = 80e6
MAX_TURNS = 16
# A slower query gets longer, since the median of two or three executions is a poor one.
FEW_EXECUTIONS = 8
LONG_ROUND_NS = 1e9
# Even the slowest query runs three times for a first look, and then four times in two rounds.
FEWEST_EXECUTIONS = 7

HINTS = {
    "25006": "To let it write, add --allow-writes; each execution is rolled back.",
    "42601": "The file must hold one SELECT, INSERT, UPDATE, DELETE or MERGE, with no "
    "parameters. Other statements go in --setup, settings in --set, and a pgbench script in "
    "--script.",
    "42P01": "It sees only the tables that the server has, or that a set-up has committed. To "
    "create its tables, add --setup FILE.",
    "57014": "One execution takes too long for the time limit. Raise --time-limit to at least "
    f"{FEWEST_EXECUTIONS} times the query's time for each server.",
}


class QueryCell(NamedTuple):
    workload: str
    variant: str
    clients: int

    def __str__(self) -> str:
        return f"{self.workload} {self.variant}"


@dataclass(frozen=True)
class FirstLook:
    """What a query did on a server, before the rounds."""

    outline: list[str]
    execution: Execution
    pins: Mapping[str, float]


@dataclass(kw_only=True)
class Queries(scripts.WithScripts, Experiment[QueryCell]):
    """Real SQL, built in or your own: its time, buffer hits and the pins it holds."""

    cell_type = QueryCell
    facts: ClassVar[tuple[str, ...]] = (
        "rows",
        "buffer_hits",
        "buffer_reads",
        "pins_held",
        "pins_peak",
        "pin_ns",
    )
    table_file = "queries.csv"
    profiled_function = "timed_query*"
    brief: ClassVar = {
        "variants": [
            *VARIANTS["backward-scan"],
            "primary-key",
            "merge-append-100",
            "nested-loop-60",
        ]
    }

    workloads: list[str] | None = names_option(workloads.MEANINGS, "built-in workloads")
    variants: list[str] | None = option(
        list_of(Kind(str.lower, "NAME")), f"single queries of those workloads: {VARIANT_HELP}"
    )
    clients: list[int] | None = option(
        list_of(integer(1, pgbench.MAX_CLIENTS)),
        "for hot-page and --script (default: 1, and four times the cores)",
    )
    duration: float = option(
        SECONDS,
        f"of one pgbench run, for hot-page and --script (default: {pgbench.DEFAULT_SECONDS})",
        pgbench.DEFAULT_SECONDS,
    )
    query: list[Path] | None = option(
        FILE,
        "a file with one SQL statement of your own, or a folder of .sql files; may be repeated",
        repeated=True,
    )
    allow_different_plans: bool = option(
        None, "go on if the servers plan a query differently, and report each plan", False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.script:
            self.facts = (*self.facts, *scripts.FACTS)  # type: ignore[misc]
        self._own_queries: dict[str, files.SqlFile] = {}
        self._schemas: dict[tuple[Server, QueryCell], Schema] = {}
        # The first server's has the rows that all must give.
        self._looks: dict[QueryCell, dict[Server, FirstLook]] = {}
        self._purpose = Purpose()
        self._timeout = "0"

    def _variants(self, purpose: Purpose) -> list[str]:
        for variant in self.variants or ():
            workloads.built_in(variant)
            if self.workloads and workloads.workload_of(variant) not in self.workloads:
                raise BenchError(f"{variant} is in none of --workloads; give --variants alone")
        usual = [*workloads.SINGLE_CLIENT, *([] if purpose.comparing else ["hot-page"])]
        names = self.workloads or (() if self.query or self.script else usual)
        return self.variants or [variant for name in names for variant in VARIANTS[name]]

    def _cells(self, purpose: Purpose) -> list[QueryCell]:
        clients = sorted(self.clients or pgbench.default_clients(brief=True))
        cells = [QueryCell("user", variant, 1) for variant in self._own_queries]
        cells += [
            QueryCell(scripts.WORKLOAD, *point) for point in product(self._scripts.named, clients)
        ]
        for variant in self._variants(purpose):
            workload = workloads.workload_of(variant)
            counts = clients if workload == "hot-page" else [1]
            cells += [QueryCell(workload, variant, count) for count in counts]
        if purpose.profiling and cells[0].workload in BY_PGBENCH:
            raise BenchError(
                f"{cells[0]} does its work in several processes; try --query or point-lookup"
            )
        return cells[:1] if purpose.profiling else cells

    def plan(self, purpose: Purpose) -> Plan[QueryCell]:
        self._purpose = purpose
        parameters = self.plan_setup(
            purpose, bool(self.query or self.script), "--query or --script"
        )
        self._scripts = self.plan_scripts(purpose, self.duration)
        self._own_queries = files.read_named(self.query or (), [".sql"], but=self.setup)
        cells = self._cells(purpose)

        parameters |= files.parameters("query", self._own_queries) | self._scripts.parameters
        if any(cell.workload == "hot-page" for cell in cells):
            parameters |= pgbench.parameters(self.duration)
        common = pgbench.connection_settings(max(cell.clients for cell in cells))
        common |= scripts.SETTINGS if self.script else {}

        def settings(cell: QueryCell) -> dict[str, str]:
            pool = {"shared_buffers": "1GB"} if cell.workload == "index-probes" else {}
            checksums = "off" if cell.variant == "checksums-off" else "on"
            return common | pool | {"data_checksums": checksums}

        def backend(cell: QueryCell) -> Hashable:
            return cell._replace(clients=0) if cell.workload == scripts.WORKLOAD else cell

        return Plan(
            cells,
            seconds=self._default_seconds(cells),
            parameters=parameters,
            settings=settings,
            block=lambda cell: cell.clients if cell.workload == "hot-page" else backend(cell),
            backend=backend,
            contrib=self.may_need_contrib(),
        )

    def _default_seconds(self, cells: list[QueryCell]) -> float:
        counts = Counter(cell.workload for cell in cells)
        queries, script_cells = counts.pop("user", 0), counts.pop(scripts.WORKLOAD, 0)
        turn = self.duration + self._scripts.warm_up_seconds
        own = SECONDS_A_CELL * queries + SCRIPT_ROUNDS * script_cells * turn
        built_in = min(DEFAULT_SECONDS, 10 + SECONDS_A_CELL * counts.total())
        return built_in + own * self._purpose.servers

    def _unfit(self, server: Server, cell: QueryCell) -> str | None:
        if self._purpose.counting and cell.workload in BY_PGBENCH:
            return "its work is done in pgbench's backends, where nothing is counted"
        if cell.workload == scripts.WORKLOAD:
            return pgbench.unfit(server, cell.clients)
        if cell.workload == "hot-page":
            state = "on" if server.info["checksums"] else "off"
            if cell.variant != f"checksums-{state}":
                return f"the server has checksums {state}"
            return pgbench.unfit(server, cell.clients)
        if server.info["version_num"] // 10000 < (since := self._query(server, cell).since):
            return f"no such read stream before PostgreSQL {since}"
        return None

    def _query(self, server: Server, cell: QueryCell) -> Query:
        if cell.workload != "user":
            return workloads.built_in(cell.variant)
        may_write = server.throwaway or self.allow_writes
        settings = {} if may_write else {"default_transaction_read_only": "on"}
        return Query(self._own_queries[cell.variant].sql, settings, timeout=self._timeout)

    @contextmanager
    def _explained(self, server: Server, cell: QueryCell) -> Iterator[None]:
        """Name the query in the server's errors, and add the way out of the common ones."""
        is_own = cell.workload == "user"
        name = self._own_queries[cell.variant].path if is_own else cell
        try:
            with server.explained(f"running {name}"):
                yield
        except BenchError as error:
            hint = HINTS.get(getattr(error.__cause__, "sqlstate", ""))
            if hint is None or not is_own:
                raise
            raise BenchError(f"{error}\n{hint}") from error

    def _load(self, users: Schema, cells: list[QueryCell]) -> None:
        # A schema apart, or our pgbench_accounts would hide the one that the user's query means.
        server = users.server
        ours = Schema(server)
        if tables := [*dict.fromkeys(filter(None, (self._query(server, c).data for c in cells)))]:
            size = sum(table.megabytes for table in tables) * MEGABYTE
            require_disk(server, size, "free some, or move TMPDIR")
            ours.create()
        for table in tables:
            table.load(ours)
        ours.vacuum()
        self._schemas |= {(server, c): users if c.workload == "user" else ours for c in cells}

    def _look(self, server: Server, cell: QueryCell) -> None:
        if cell.workload == "user":
            say(f"Trying {self._own_queries[cell.variant].path} on server {server.label}")
        with self._explained(server, cell), server.connect() as connection:
            query = self._query(server, cell)
            prepared = Prepared(self._schemas[server, cell], connection, query, str(cell))
            prepared.require_answer()
            look = FirstLook(prepared.outline, prepared.time(1)[0], prepared.pins())
            self._looks.setdefault(cell, {})[server] = look

    def _differing_plans(self, cell: QueryCell) -> str | None:
        outlines = {
            f"On {server.label}": look.outline for server, look in self._looks[cell].items()
        }
        is_same = len(set(map(tuple, outlines.values()))) == 1
        return None if is_same else plans.contrasted(outlines)

    def _look_at_all(self, servers: Sequence[Server], cells: list[QueryCell], left: float) -> None:
        """Each query may take as long as those before it have left of the time limit."""
        for cell in cells:
            share = max(1, left) / (FEWEST_EXECUTIONS * len(servers))
            self._timeout = f"{min(2**31 - 1, math.ceil(1000 * share))}ms"
            for server in servers:
                self._look(server, cell)
                left -= FEWEST_EXECUTIONS * self._looks[cell][server].execution.ns / 1e9
            if (both := self._differing_plans(cell)) and not self.allow_different_plans:
                raise BenchError(
                    f"the servers plan {cell.variant} differently.\n{both}\n"
                    "To compare them as they are, add --allow-different-plans. To get one plan, "
                    "add a planner setting, such as --set enable_seqscan=off."
                )

    def prepare(
        self, servers: Sequence[Server], cells: list[QueryCell], seconds: float
    ) -> Preparation:
        skipped = reasons(servers, cells, self._unfit)
        fit = [cell for cell in cells if cell not in skipped]
        single = [cell for cell in fit if cell.workload != scripts.WORKLOAD]
        schemas = list(map(Schema, servers))
        is_own = any(cell.workload in ("user", scripts.WORKLOAD) for cell in fit)
        setup_seconds = self.set_up(schemas if is_own else [])
        self._scripts.prepare(schemas if len(single) < len(fit) else [], seconds)
        for schema in schemas:
            with schema.server.explained("preparing"):
                self._load(schema, single)
        self._look_at_all(servers, single, seconds)

        turns = {cell: self._turns(cell) for cell in fit if cell.workload != "hot-page"}
        differing = {c.variant: both for c in self._looks if (both := self._differing_plans(c))}
        return Preparation(skipped, turns, {"plans": differing} if differing else {}, setup_seconds)

    def _first_look(self, cell: QueryCell) -> FirstLook:
        return next(iter(self._looks[cell].values()))

    def _executions_in_round(self, cell: QueryCell) -> int:
        if self._purpose.counting:
            return 1
        # The slowest server sets it, or a large slowdown would overrun the time limit.
        ns = max(1, *(look.execution.ns for look in self._looks[cell].values()))
        return round(max(1, ROUND_NS / ns, min(FEW_EXECUTIONS, LONG_ROUND_NS / ns)))

    def _turns(self, cell: QueryCell) -> int:
        if cell.workload == scripts.WORKLOAD or not self._purpose.comparing:
            return 1
        return min(MAX_TURNS, self._executions_in_round(cell))

    def _prepared(self, session: Session, cell: QueryCell) -> Prepared:
        prepared: Prepared | None = session.state.get(cell)
        if prepared is None:
            server, first = session.server, self._first_look(cell)
            # The first look has shown that it ends. Under a profiler it may take far longer.
            query = replace(self._query(server, cell), timeout=None)
            prepared = Prepared(self._schemas[server, cell], session.connection, query, str(cell))
            prepared.require_outline(self._looks[cell][server].outline)
            prepared.touch_pool(first.execution.buffer_reads)
            session.state[cell] = prepared
        return prepared

    def _no_facts(self) -> dict[str, float]:
        return dict.fromkeys(self.facts, math.nan)

    def _facts(self, server: Server, cell: QueryCell, execution: Execution) -> dict[str, float]:
        rows = self._first_look(cell).execution.rows
        if cell.workload != "user" and execution.rows != rows:
            raise BenchError(
                f"{cell} on server {server.label} gave {execution.rows} rows, not {rows}"
            )
        return self._no_facts() | execution._asdict() | dict(self._looks[cell][server].pins)

    def measure(self, session: Session, cell: QueryCell, seed: int) -> Turn:
        if cell.workload == scripts.WORKLOAD:
            turn = self._scripts.measure(session, cell.variant, cell.clients, seed)
            return replace(turn, facts=self._no_facts() | dict(turn.facts), waits={})
        server = session.server
        with self._explained(server, cell):
            prepared = self._prepared(session, cell)
            if cell.workload == "hot-page":
                query, schema = workloads.HOT_PAGE, self._schemas[server, cell]
                load = pgbench.Load(query.sql, cell.clients, self.duration, query.settings)
                done = pgbench.run(schema, session.connection, load, seed, f"running {cell}")
                facts = self._facts(server, cell, prepared.time(1)[0])
                return Turn([done.ns_per_transaction], done.transactions, facts)

            share = self._executions_in_round(cell) // self._turns(cell)
            count = min(MAX_EXECUTIONS, share * session.effort)
            executions = prepared.time(count)
            facts = self._facts(server, cell, executions[-1])
            # In each round, so that it meets the noise that the query meets; but not in a
            # comparison, where it would come between the turns of a pair.
            if not (self._purpose.comparing or self._purpose.profiling):
                facts["pin_ns"] = prepared.pin_ns(facts["pins_held"])
            return Turn([execution.ns for execution in executions], count, facts)
