"""Real queries: whether a change in the cost of a pin reaches users."""

from __future__ import annotations

import argparse
import hashlib
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.cli.options import choice, integer, list_of, seconds
from pin_bench.errors import BenchError
from pin_bench.experiments.queries import workloads
from pin_bench.experiments.queries.prepared import MAX_EXECUTIONS, Execution, Prepared
from pin_bench.experiments.queries.workloads import VARIANTS, Query
from pin_bench.measure import pgbench
from pin_bench.measure.experiment import Experiment, Turn
from pin_bench.measure.schema import MEGABYTE, Schema

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

DEFAULT_SECONDS = 50
BRIEF_SECONDS = 30  # under this time limit, the default cells are fewer
NOT_IN_BRIEF = ("merge-append-4", "merge-append-1000", "nested-loop-2", "nested-loop-12")
USUAL_RUN, SHORT_RUN = 0.3, 0.1  # seconds of pgbench
BYTES_PER_TABLE = 40 * MEGABYTE  # at most, with any number of partitions

# A server's time on a query in one round, and the turns that a comparison splits it into.
ROUND_NS = 80e6
MAX_TURNS = 16
# A slower query gets longer, since the median of two or three executions is a poor one.
FEW_EXECUTIONS = 8
LONG_ROUND_NS = 1e9


class QueryCell(NamedTuple):
    workload: str
    variant: str
    clients: int

    def __str__(self) -> str:
        return f"{self.workload} {self.variant}"


USERS_CELL = QueryCell("user", "query", 1)


@dataclass(frozen=True)
class Survey:
    """What a first look at a query on a server found."""

    outline: list[str]
    execution: Execution
    pins: Mapping[str, float]


def read_sql(path: Path) -> str:
    try:
        # Not read_text(), which would change the line ends inside string constants.
        sql = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BenchError(f"{path} is not UTF-8 ({error.reason}); save it as UTF-8") from error
    if "\0" in sql:
        raise BenchError(f"{path} has a zero byte, at which libpq would stop; save it as UTF-8")
    return sql


def fingerprint(sql: str) -> str:
    """It names SQL in a report without quoting it. Line ends make no difference."""
    return hashlib.sha256("\n".join(sql.strip().splitlines()).encode()).hexdigest()[:8]


class Queries(Experiment[QueryCell]):
    """Real SQL, or your own query: its time, buffer hits and the pins it holds."""

    cell_type = QueryCell
    fact_columns = ("rows", "buffer_hits", "buffer_reads", "pins_held", "pins_peak", "pin_ns")
    table_file = "queries.csv"
    profiled_function = "timed_query*"

    def __init__(self, args: argparse.Namespace, comparing: bool) -> None:
        super().__init__(args, comparing)
        self._schemas: dict[tuple[Server, QueryCell], Schema] = {}
        # The first server's sets the work for all, and the plan that they must keep.
        self._surveys: dict[QueryCell, dict[Server, Survey]] = {}
        self._brief = self.time_limit_is_under(BRIEF_SECONDS)

        self._users_sql = read_sql(args.query) if args.query else ""
        if args.query:
            self.work["query"] = fingerprint(self._users_sql)
        if args.setup:
            if args.setup.exists() and not args.setup.is_file():
                raise BenchError(f"--setup needs a plain file, and {args.setup} is not one")
            self.work["setup"] = fingerprint(read_sql(args.setup))

        # The clients' first transactions are slow, which cancels only in a comparison.
        self._duration = args.duration or (SHORT_RUN if comparing or self._brief else USUAL_RUN)
        if self._duration != USUAL_RUN and any(c.workload == "hot-page" for c in self.cells()):
            self.work |= pgbench.work(self._duration)

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument_group("what to measure").add_argument
        add(
            "--workloads",
            type=list_of(choice(list(VARIANTS))),
            metavar="NAME,...",
            help=f"{', '.join(VARIANTS)} (default: all, unless --query is given)",
        )
        add("--variants", type=list_of(str.lower), metavar="NAME,...", help=workloads.VARIANT_HELP)
        add(
            "--clients",
            type=list_of(integer(1, pgbench.MAX_CLIENTS)),
            metavar="N,...",
            help="for hot-page (default: 1 to four times the cores)",
        )
        add(
            "--duration",
            type=seconds,
            metavar="SECONDS",
            help=f"of one pgbench run in hot-page (default: {USUAL_RUN}, "
            f"or {SHORT_RUN} in a comparison or a brief run)",
        )
        add = parser.add_argument_group("your own query").add_argument
        add("--query", type=Path, metavar="FILE", help="a file with one SQL statement")
        add("--setup", type=Path, metavar="FILE", help="run once by psql, in the run's own schema")
        add(
            "--allow-writes",
            action="store_true",
            help="on a server given by connection string; each execution is rolled back",
        )

    def _variants(self) -> list[str]:
        args = self.args
        if args.variants:
            for variant in args.variants:
                workloads.built_in(variant)
                if args.workloads and workloads.workload_of(variant) not in args.workloads:
                    raise BenchError(f"{variant} is in none of --workloads; give --variants alone")
            return list(args.variants)
        names = args.workloads or (() if args.query else VARIANTS)
        left_out = NOT_IN_BRIEF if self._brief and not args.workloads else ()
        return [variant for name in names for variant in VARIANTS[name] if variant not in left_out]

    def cells(self) -> list[QueryCell]:
        args = self.args
        if (args.setup or args.allow_writes) and not args.query:
            raise BenchError("--setup and --allow-writes are for your own query; add --query FILE")
        if args.query and not self._users_sql.strip():
            raise BenchError(f"{args.query} is empty; put one SQL statement in it")

        clients = sorted(args.clients or pgbench.default_clients(self._brief or self.comparing))
        cells = [USERS_CELL] if args.query else []
        for variant in self._variants():
            workload = workloads.workload_of(variant)
            counts = clients if workload == "hot-page" else [1]
            cells += [QueryCell(workload, variant, count) for count in counts]
        return cells

    def cell_to_profile(self) -> QueryCell:
        cell = self.cells()[0]
        if cell.workload == "hot-page":
            raise BenchError("hot-page does its work in several processes; try point-lookup")
        return cell

    def default_seconds(self) -> float:
        return min(DEFAULT_SECONDS, 10 + 5 * len(self.cells()))

    def settings(self, cell: QueryCell) -> Mapping[str, str]:
        checksums = "off" if cell.variant == "checksums-off" else "on"
        most = max(other.clients for other in self.cells())
        return {"data_checksums": checksums} | pgbench.connection_settings(most)

    def unfit(self, server: Server, cell: QueryCell) -> str | None:
        if cell.workload == "hot-page":
            state = "on" if server.info["checksums"] else "off"
            if cell.variant != f"checksums-{state}":
                return f"the server has checksums {state}"
            return pgbench.unfit(server, cell.clients)
        if server.info["version_num"] // 10000 < (since := self._query(server, cell).since):
            return f"no such read stream before PostgreSQL {since}"
        return None

    def _query(self, server: Server, cell: QueryCell) -> Query:
        if cell != USERS_CELL:
            return workloads.built_in(cell.variant)
        may_write = server.throwaway or self.args.allow_writes
        return Query(self._users_sql, {} if may_write else {"default_transaction_read_only": "on"})

    @contextmanager
    def _explained(self, server: Server, cell: QueryCell) -> Iterator[None]:
        """Name the query in the server's errors, and add the way out of the common ones."""
        try:
            with server.explained(f"running {self.args.query if cell == USERS_CELL else cell}"):
                yield
        except BenchError as error:
            hints = {
                "25006": "To let it write, add --allow-writes; each execution is rolled back.",
                "42601": "The file must hold one SELECT, INSERT, UPDATE, DELETE or MERGE, with no "
                "parameters. Other statements go in --setup, and settings in --set.",
                "42P01": "It sees only the tables that the set-up has committed."
                if self.args.setup
                else "To create its tables, add --setup FILE.",
            }
            hint = hints.get(getattr(error.__cause__, "sqlstate", ""))
            if hint is None or cell != USERS_CELL:
                raise
            raise BenchError(f"{error}\n{hint}") from error

    def _load(self, schema: Schema, queries: list[Query]) -> None:
        if tables := dict.fromkeys(query.data for query in queries if query.data):
            schema.require_disk(len(tables) * BYTES_PER_TABLE, "free some, or move TMPDIR")
            schema.create()
        for data in tables:
            data.load(schema)
        schema.vacuum()

    def _set_up(self, schema: Schema) -> None:
        arguments = ["--no-psqlrc", "--no-password", "--quiet", "--set=ON_ERROR_STOP=1"]
        arguments += ["--command=SELECT setseed(0)", f"--file={self.args.setup.absolute()}"]
        schema.run("psql", arguments, f"running {self.args.setup}")
        # A dump, for one, names the schemas of its tables.
        schema.vacuum(whole_database=schema.server.throwaway)

    def prepare(self, server: Server, cells: list[QueryCell]) -> None:
        queries = {
            cell: self._query(server, cell) for cell in cells if not self.unfit(server, cell)
        }
        # Two, or our pgbench_accounts would hide the one that the user's query means.
        ours, users = Schema(server), Schema(server)
        if self.args.setup and USERS_CELL in queries:
            self._set_up(users)
        self._load(ours, list(queries.values()))

        for cell, query in queries.items():
            schema = self._schemas[server, cell] = users if cell == USERS_CELL else ours
            with self._explained(server, cell), server.connect() as connection:
                prepared = Prepared(schema, connection, query, str(cell))
                prepared.require_answer()
                survey = Survey(prepared.outline, prepared.time(1)[0], prepared.pins())
                self._surveys.setdefault(cell, {})[server] = survey
                prepared.require_outline(self._first_survey(cell).outline)

    def _first_survey(self, cell: QueryCell) -> Survey:
        return next(iter(self._surveys[cell].values()))

    def _executions_in_round(self, cell: QueryCell) -> int:
        ns = self._first_survey(cell).execution.ns
        return round(max(1, ROUND_NS / ns, min(FEW_EXECUTIONS, LONG_ROUND_NS / ns)))

    def turns(self, cell: QueryCell) -> int:
        if cell.workload == "hot-page":
            return 2
        return min(MAX_TURNS, 2 * max(1, self._executions_in_round(cell) // 2))

    def alternates(self, cell: QueryCell) -> bool:
        # A turn can be a single execution, which is up to 30% quicker straight after itself.
        return cell.workload != "hot-page"

    def _prepared(self, session: Session, cell: QueryCell) -> Prepared:
        prepared: Prepared | None = session.state.get(cell)
        if prepared is None:
            server, first = session.server, self._first_survey(cell)
            query = self._query(server, cell)
            prepared = Prepared(self._schemas[server, cell], session.connection, query, str(cell))
            prepared.require_outline(first.outline)
            prepared.touch_pool(first.execution.buffer_reads)
            session.state[cell] = prepared
        return prepared

    def _facts(self, server: Server, cell: QueryCell, execution: Execution) -> dict[str, float]:
        rows = self._first_survey(cell).execution.rows
        if cell != USERS_CELL and execution.rows != rows:
            raise BenchError(
                f"{cell} on server {server.label} gave {execution.rows} rows, not {rows}"
            )
        return execution._asdict() | dict(self._surveys[cell][server].pins) | {"pin_ns": math.nan}

    def measure(self, session: Session, cell: QueryCell, seed: int) -> Turn:
        server = session.server
        with self._explained(server, cell):
            prepared = self._prepared(session, cell)
            if cell.workload == "hot-page":
                query, schema = workloads.HOT_PAGE, self._schemas[server, cell]
                load = pgbench.Load(query.sql, cell.clients, self._duration, query.settings)
                done = pgbench.run(schema, session.connection, load, seed, f"running {cell}")
                facts = self._facts(server, cell, prepared.time(1)[0])
                return Turn([done.ns_per_transaction], done.transactions, facts)

            share = self._executions_in_round(cell) // (self.turns(cell) if self.comparing else 1)
            count = min(MAX_EXECUTIONS, max(1, share) * session.effort)
            executions = prepared.time(count)
            facts = self._facts(server, cell, executions[-1])
            # In each round, so that it meets the noise that the query meets; but not in a
            # comparison, where it would come between the turns of a pair.
            if not self.comparing:
                facts["pin_ns"] = prepared.pin_ns(facts["pins_held"])
            return Turn([execution.ns for execution in executions], count, facts)


EXPERIMENT = Queries
