"""A parallel sequential scan over wide rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pin_bench.errors import BenchError
from pin_bench.measure import plans

if TYPE_CHECKING:
    from pin_bench.measure.schema import Schema
    from pin_bench.servers.base import Connection

BYTES_PER_ROW = 8192 // 7
MAX_WORKERS = 1024

# Each gives c1 back, so that the two differ in cost alone.
FILTERS = {"cheap": "c1", "costly": "round(sqrt(c1::numeric * c1))::int"}


def create_table(schema: Schema, rows: int) -> None:
    schema.create()
    with schema.connect() as connection:
        # The table's own limit on workers would otherwise follow from its size.
        connection.execute(
            f"CREATE TABLE wide (c1 int, c2 char(1000)) WITH (parallel_workers = {MAX_WORKERS})"
        )
        connection.execute(f"INSERT INTO wide SELECT c1, '' FROM generate_series(0, {rows - 1}) c1")


def settings(workers: int) -> dict[str, str]:
    return {
        "max_parallel_workers_per_gather": str(workers),
        "parallel_leader_participation": "on",
        "parallel_setup_cost": "0",
        "parallel_tuple_cost": "0",
        "jit": "off",
    }


def query(filter_name: str, percent: int) -> str:
    """OFFSET keeps the count above the Gather, so that every selected row goes through it."""
    selected = f"SELECT c1 FROM wide WHERE {FILTERS[filter_name]} % 100 < {percent} OFFSET 0"
    return f"SELECT count(*) FROM ({selected}) selected"


def check(
    connection: Connection, sql: str, workers: int, rows: int, percent: int, what: str
) -> None:
    """Run the scan once, and require its plan, all its workers and its answer."""
    nodes = plans.executed(connection, sql)
    gather = {"Gather": 1} if workers else {}
    plans.require(nodes, {"Aggregate": 1, **gather, "Seq Scan": 1}, what)

    below_count = nodes[1]
    if (launched := below_count.get("Workers Launched", 0)) != workers:
        raise BenchError(
            f"{what} got {launched} of its {workers} workers; "
            "raise max_worker_processes and max_parallel_workers, or lower --workers"
        )
    right = rows // 100 * percent + min(rows % 100, percent)
    if below_count["Actual Rows"] != right:
        raise BenchError(f"{what} selected {below_count['Actual Rows']:.0f} rows, not {right}")
