"""What the experiments that run background workers have in common."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pin_bench.errors import BenchError
from pin_bench.measure.experiment import (
    C,
    Cell,
    Experiment,
    Plan,
    Preparation,
    Turn,
    reasons,
)
from pin_bench.servers.machine import cpu_count
from pin_bench.values import (
    Kind,
    integer,
    list_of,
    option,
)

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

# As in the extension.
MAX_WORKERS = 4096
MAX_AWAY = 0.02

MAX_CPU = 1023
SAMPLES = 11
ATTEMPTS = 3  # at a turn in which other processes take the workers' CPUs
SPARE_SLOTS = 8  # for the server's own workers
TEAM_FACTS = ("spread", "running", "oversubscribed", "handoff_ns", "disturbed")


def default_workers(cpus: int) -> list[int]:
    """At most six counts: one, two, and doublings up to all CPUs."""
    return sorted({1, min(2, cpus), *(max(1, cpus // part) for part in (8, 4, 2, 1))})


def cpu_list(text: str) -> list[int]:
    """'0-3,8', as taskset takes it; or 'none'."""

    def span(item: str) -> range:
        ends = [integer(0, MAX_CPU)(end) for end in item.split("-", 1)]
        if ends[0] > ends[-1]:
            raise BenchError(f"{item!r} runs backwards")
        return range(ends[0], ends[-1] + 1)

    if text.strip().lower() == "none":
        return []
    return list(dict.fromkeys(cpu for cpus in list_of(Kind(span, "N"))(text) for cpu in cpus))


def cpu_list_text(cpus: Sequence[int]) -> str:
    """What cpu_list() would read as this list."""
    spans: list[list[int]] = []
    for cpu in cpus:
        if spans and spans[-1][-1] == cpu - 1:
            spans[-1][1:] = [cpu]
        else:
            spans.append([cpu])
    return ",".join("-".join(map(str, ends)) for ends in spans) or "none"


def is_disturbed(row: Mapping[str, Any]) -> bool:
    """Were workers off their CPUs in all of a turn's samples?"""
    return not row["oversubscribed"] and row["running"] < (1 - MAX_AWAY) * row["workers"]


def slots(cell: Cell) -> int:
    return int(cell.workers + getattr(cell, "connections", 0))


@dataclass(kw_only=True)
class TeamExperiment(Experiment[C]):
    """An experiment whose cells have a field `workers`, and perhaps idle `connections`."""

    axis = "workers"
    single_cpu = False

    workers: list[int] | None = option(
        list_of(integer(1, MAX_WORKERS)),
        "default: up to the number of CPUs; more are marked as oversubscribed",
    )
    cpus: list[int] | None = option(
        Kind(cpu_list, "LIST", cpu_list_text),
        "bind workers to these in turn, as in 0-3,8, or to none (default: a core each, socket by "
        "socket)",
    )

    def worker_counts(self) -> list[int]:
        return sorted(self.workers or default_workers(len(self.cpus or ()) or cpu_count()))

    def team_plan(self, cells: list[C], seconds: float) -> Plan[C]:
        settings = {"max_worker_processes": str(max(map(slots, cells)) + SPARE_SLOTS)}
        parameters = {} if self.cpus is None else {"cpus": cpu_list_text(self.cpus)}
        # The backend only leads the workers, so one will do for a block.
        return Plan(cells, seconds, parameters, lambda cell: settings, backend=lambda cell: None)

    def _lacks_slots(self, server: Server, cell: Cell) -> str | None:
        free = server.free_worker_slots
        if slots(cell) <= free:
            return None
        if ("connections" if slots(cell) > cell.workers else "workers") in self.given():
            raise BenchError(
                f"max_worker_processes leaves server {server.label} {free} worker slots, and the "
                f"run needs {slots(cell)}; raise the setting, or ask for fewer"
            )
        return f"max_worker_processes leaves only {free} worker slots"

    def prepare(self, servers: Sequence[Server], cells: list[C], seconds: float) -> Preparation:
        topology = {}
        for server in servers:
            with server.explained("preparing"), server.connect() as db:
                ((topology[server.label],),) = db.execute(
                    "SELECT json_agg(c) FROM pin_bench_cpus() c"
                )
            allowed = sorted(cpu["cpu"] for cpu in topology[server.label])
            if missing := sorted(set(self.cpus or ()) - set(allowed)):
                raise BenchError(
                    f"--cpus names {cpu_list_text(missing)}, but server {server.label} can run "
                    f"only on {cpu_list_text(allowed)}"
                )
        skipped = reasons(servers, cells, self._lacks_slots)
        return Preparation(skipped, details={"topology": topology})

    def call(self, session: Session, function: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The row of a team's SQL function."""
        rows = []
        for _ in range(ATTEMPTS):
            rows += session.call(function, {**arguments, "cpus": self.cpus, "samples": SAMPLES})
            if not is_disturbed(rows[-1]):
                break
        return max(rows, key=lambda row: row["running"])

    def turn(self, row: dict[str, Any]) -> Turn:
        row = row | {"disturbed": is_disturbed(row)}
        facts = {name: math.nan if row[name] is None else float(row[name]) for name in self.facts}
        # Only the profiler reads a turn's ops, and it cannot follow workers.
        return Turn(list(row["ns_samples"]), 0, facts)
