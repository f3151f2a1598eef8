"""What the experiments that run background workers have in common."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pin_bench.cli.options import integer, list_of
from pin_bench.errors import BenchError
from pin_bench.measure.experiment import C, Cell, Experiment, Turn

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

# As in src/team.h and src/team.c.
MAX_WORKERS = 4096
MAX_AWAY = 0.02

MAX_CPU = 1023
SAMPLES = 11
ATTEMPTS = 3  # at a turn in which other processes take the workers' CPUs
SPARE_SLOTS = 8  # for the server's own workers
TEAM_FACTS = ("spread", "running", "oversubscribed", "handoff_ns")

# The logical replication launcher has its slot even while it does not run, as on a standby.
FREE_SLOTS = """
    SELECT current_setting('max_worker_processes')::int
        - (current_setting('max_logical_replication_workers') <> '0')::int
"""


def default_workers(cpus: int) -> list[int]:
    """At most six counts: one, two, and doublings up to all CPUs."""
    return sorted({1, min(2, cpus), *(max(1, cpus // part) for part in (8, 4, 2, 1))})


def cpu_list(text: str) -> list[int]:
    """'0-3,8', as taskset takes it; or 'none'."""

    def span(item: str) -> range:
        ends = [integer(0, MAX_CPU)(end) for end in item.split("-", 1)]
        if ends[0] > ends[-1]:
            raise argparse.ArgumentTypeError(f"{item!r} runs backwards")
        return range(ends[0], ends[-1] + 1)

    if text.strip().lower() == "none":
        return []
    return list(dict.fromkeys(cpu for cpus in list_of(span)(text) for cpu in cpus))


def cpu_list_text(cpus: Sequence[int]) -> str:
    """What cpu_list() would read as this list."""
    spans: list[list[int]] = []
    for cpu in cpus:
        if spans and spans[-1][-1] == cpu - 1:
            spans[-1][1:] = [cpu]
        else:
            spans.append([cpu])
    return ",".join("-".join(map(str, ends)) for ends in spans) or "none"


def is_disturbed(row: Any) -> Any:
    """Were workers off their CPUs in all of a turn's samples? Takes a row or a table."""
    return (row["oversubscribed"] == 0) & (row["running"] < (1 - MAX_AWAY) * row["workers"])


class TeamExperiment(Experiment[C]):
    """An experiment whose cells have a field `workers`."""

    axis = "workers"
    single_cpu = False

    def __init__(self, args: argparse.Namespace, comparing: bool) -> None:
        super().__init__(args, comparing)
        if args.cpus is not None:
            self.work["cpus"] = cpu_list_text(args.cpus)

    @classmethod
    def add_team_options(cls, group: argparse._ArgumentGroup) -> None:
        group.add_argument(
            "--workers",
            type=list_of(integer(1, MAX_WORKERS)),
            metavar="N,...",
            help="default: up to the number of CPUs; more are marked as oversubscribed",
        )
        group.add_argument(
            "--cpus",
            type=cpu_list,
            metavar="LIST",
            help="bind workers to these in turn, as in 0-3,8, or to none (default: a core each, "
            "socket by socket)",
        )

    def worker_counts(self) -> list[int]:
        if self.args.workers:
            return sorted(self.args.workers)
        if self.args.cpus:
            return default_workers(len(self.args.cpus))
        if hasattr(os, "sched_getaffinity"):
            return default_workers(len(os.sched_getaffinity(0)))
        return default_workers(os.cpu_count() or 1)

    def slots(self, cell: Cell) -> int:
        return int(cell.workers)

    def chose_size(self, cell: Cell) -> bool:
        """Did the user ask for as many slots as this cell needs?"""
        return bool(self.args.workers)

    def settings(self, cell: C) -> Mapping[str, str]:
        return {"max_worker_processes": str(max(map(self.slots, self.cells())) + SPARE_SLOTS)}

    def prepare(self, server: Server, cells: list[C]) -> None:
        with server.connect() as connection:
            cpus = connection.execute("SELECT json_agg(c) FROM pin_bench_cpus() c").fetchall()
            slots = connection.execute(FREE_SLOTS).fetchall()
        allowed = sorted(cpu["cpu"] for cpu in cpus[0][0])
        if missing := sorted(set(self.args.cpus or ()) - set(allowed)):
            raise BenchError(
                f"--cpus names {cpu_list_text(missing)}, but server {server.label} can run only "
                f"on {cpu_list_text(allowed)}"
            )
        self.notes.setdefault("topology", {})[server.label] = cpus[0][0]
        self.notes.setdefault("worker_slots", {})[server.label] = slots[0][0]

    def unfit(self, server: Server, cell: C) -> str | None:
        free = self.notes["worker_slots"][server.label]
        if self.slots(cell) <= free:
            return None
        if self.chose_size(cell):
            raise BenchError(
                f"max_worker_processes leaves server {server.label} {free} worker slots, and the "
                f"run needs {self.slots(cell)}; raise the setting, or ask for fewer"
            )
        return f"max_worker_processes leaves only {free} worker slots"

    def call(self, session: Session, function: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The row of a team's SQL function."""
        from psycopg.rows import dict_row

        arguments = {**arguments, "cpus": self.args.cpus, "samples": SAMPLES}
        named = ", ".join(f"{name} => %({name})s" for name in arguments)
        query = f"SELECT * FROM {function}({named.replace('%(cpus)s', '%(cpus)s::int[]')})"
        cursor = session.connection.cursor(row_factory=dict_row)
        rows = []
        for _ in range(ATTEMPTS):
            rows += cursor.execute(query, arguments).fetchall()
            if not is_disturbed(rows[-1]):
                break
        return max(rows, key=lambda row: row["running"])

    def turn(self, row: Mapping[str, Any]) -> Turn:
        samples: Sequence[float] = row["ns_samples"]
        facts = {k: math.nan if row[k] is None else float(row[k]) for k in self.fact_columns}
        # Only the profiler reads a turn's ops, and it cannot follow workers.
        return Turn(list(samples), 0, facts)
