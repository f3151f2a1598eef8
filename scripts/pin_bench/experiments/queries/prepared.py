"""One query in one backend: preparing it, checking it, and timing it."""

from __future__ import annotations

import math
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.errors import BenchError
from pin_bench.measure import plans

if TYPE_CHECKING:
    from pin_bench.experiments.queries.workloads import Query
    from pin_bench.measure.schema import Schema
    from pin_bench.servers.base import Connection

NAME = "pin_bench"
MAX_EXECUTIONS = 100_000  # as in the extension

MEDIANS = """
    SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY ns),
        percentile_disc(0.5) WITHIN GROUP (ORDER BY rows),
        percentile_disc(0.5) WITHIN GROUP (ORDER BY buffer_hits),
        percentile_disc(0.5) WITHIN GROUP (ORDER BY buffer_reads)
    FROM pin_bench_query(%s, %s)
"""


class Execution(NamedTuple):
    ns: float
    rows: int
    buffer_hits: int
    buffer_reads: int


class Prepared:
    """A query that is planned, has the intended plan, and has run once to warm the caches."""

    def __init__(self, schema: Schema, connection: Connection, query: Query, what: str) -> None:
        self._server = schema.server
        self._connection = schema.enter(connection, query.settings)
        self._query = query
        self._what = f"{what} on server {schema.server.label}"

        if query.timeout is not None:
            connection.execute("SELECT set_config('statement_timeout', %s, false)", [query.timeout])
        # Binary results need the extended protocol, which refuses a second statement.
        connection.execute(f"PREPARE {NAME} AS {query.sql}", binary=True)
        nodes = self._warm_up()
        if query.timeout is not None:
            # Counting its pins makes an execution slower.
            connection.execute("RESET statement_timeout")
        if query.plan is not None:
            plans.require(nodes, query.plan, self._what)
        self.outline = plans.outline(nodes)
        self._is_parallel = any(node.get("Workers Launched") for node in nodes)

    def _warm_up(self) -> list[plans.Node]:
        self._evict()
        return plans.executed(self._connection, f"EXECUTE {NAME}")

    def _evict(self) -> None:
        if self._query.evicted:
            self._connection.execute("SELECT pin_bench_evict(%s::regclass)", [self._query.evicted])

    def touch_pool(self, reads: int) -> None:
        """From 19 on a read takes the pool's next buffer, and first use of one costs a fault."""
        info = self._server.info
        if self._query.evicted and self._server.throwaway and info["version_num"] >= 190000:
            for _ in range(info["shared_buffers"] // reads):
                self._warm_up()

    def require_outline(self, first: list[str]) -> None:
        if self.outline != first:
            both = plans.contrasted({"At first": first, "Now": self.outline})
            raise BenchError(
                f"the plan of {self._what} has changed during the run.\n{both}\n"
                "Settle it with a planner setting, such as --set enable_seqscan=off."
            )

    def require_answer(self) -> None:
        if self._query.answer is None:
            return
        rows = self._connection.execute(f"EXECUTE {NAME}").fetchall()
        for number, (row, right) in enumerate(zip_longest(rows, self._query.answer()), 1):
            if row != right:
                raise BenchError(
                    f"{self._what} gave a wrong answer: row {number} is {row}, not {right}"
                )

    def time(self, executions: int) -> list[Execution]:
        """The medians of that many executions; or, if each needs an eviction, every one."""
        batches = [1] * executions if self._query.evicted else [executions]
        results: list[Execution] = []
        for size in batches:
            self._evict()
            results += map(Execution._make, self._connection.execute(MEDIANS, [NAME, size]))
        return results

    def pins(self) -> dict[str, float]:
        self._evict()
        (counts,) = self._connection.execute("SELECT * FROM pin_bench_query_pins(%s)", [NAME])
        held, peak = (math.nan if count is None else count for count in counts)
        return {"pins_held": held, "pins_peak": peak}

    def pin_ns(self, held: float) -> float:
        """What the server's tight loop pays for a pin while it holds that many."""
        if self._is_parallel:
            return math.nan  # the pins of several processes are no share of the leader's time
        pins = min(int(held) if held >= 1 else 1, self._server.info["shared_buffers"] // 4)
        ((ns,),) = self._connection.execute("SELECT ns_per_op FROM pin_bench(%s, 'random')", [pins])
        return float(ns)
