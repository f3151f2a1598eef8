"""Counting the instructions that a backend runs inside an experiment's timed function."""

import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

from pin_bench.errors import BenchError
from pin_bench.measure.experiment import Cell, Experiment, Purpose, Turn, describe, name_of
from pin_bench.measure.scheduler import MIN_ROUNDS, Scheduler
from pin_bench.servers.base import Server, Session
from pin_bench.servers.cluster import STOP_SECONDS, Cluster
from pin_bench.servers.machine import available_cpus

SEED = 1  # fixed, so that counts repeat


def require(experiment: Experiment[Any], purpose: Purpose, asker: str) -> None:
    if experiment.profiled_function is None:
        raise BenchError(
            f"{name_of(experiment)} does its work in several processes, and {asker} follows "
            "one; try sweep"
        )
    if not purpose.throwaway:
        raise BenchError(f"{asker} starts the server under valgrind, so takes no connection string")
    if shutil.which("valgrind") is None:
        raise BenchError(f"{asker} needs valgrind; install it (Debian: valgrind)")


def plain_name(function: str) -> str:
    """Less the suffixes of a compiler's clones and a symbol's version."""
    return re.split(r"[.@]", function)[0]


def read_callgrind(lines: Iterable[str]) -> Counter[str]:
    """Own instructions by stack, as `caller;function`. The file has no name compression."""
    counts: Counter[str] = Counter()
    stack, is_callee_total = "", False
    for line in lines:
        if line.startswith("fn="):
            # Callers follow after apostrophes, as does the depth of a recursion.
            names = [name for name in line[3:].strip().split("'") if not name.isdigit()]
            stack = ";".join(map(plain_name, reversed(names)))
        elif line[:1].isdigit() and not is_callee_total:
            counts[stack] += sum(map(int, line.split()[1:2]))
        is_callee_total = line.startswith("calls=")
    return +counts


def wrapper(experiment: Experiment[Any], cluster: Cluster, callers: int = 0) -> list[str]:
    return [
        "valgrind",
        "--quiet",
        "--tool=callgrind",
        "--collect-atstart=no",
        f"--toggle-collect={experiment.profiled_function}",
        f"--separate-callers={callers}",
        "--compress-strings=no",
        "--compress-pos=no",
        f"--callgrind-out-file={cluster.folder}/callgrind.%p",
    ]


def _wait_for_exit(cluster: Cluster, pid: int) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    with suppress(ProcessLookupError):
        while time.monotonic() < deadline:
            os.kill(pid, 0)
            time.sleep(0.01)
        raise BenchError(f"a backend of server {cluster.label} did not exit under valgrind")


def count(
    experiment: Experiment[Any], cluster: Cluster, cell: Cell, seed: int
) -> tuple[Turn, Counter[str]]:
    """One turn in a backend of its own, on a cluster that runs under wrapper()."""
    with (
        cluster.explained(f"counting {describe(cell)}"),
        closing(Session(cluster, seed=seed)) as session,
    ):
        turn = experiment.measure(session, cell, seed)
        pid = session.connection.info.backend_pid
    _wait_for_exit(cluster, pid)  # it writes its file as it exits

    output = cluster.folder / f"callgrind.{pid}"
    with output.open(errors="replace") as lines:
        counts = read_callgrind(lines)
    output.unlink()
    if not counts:
        raise BenchError(
            f"callgrind saw no call of {experiment.profiled_function} on server {cluster.label}; "
            "use a build that keeps its symbols"
        )
    return turn, counts


class CountingScheduler(Scheduler):
    """Every round does the same work, and servers take their turns at once."""

    def _is_look(self, number: int) -> bool:
        return number >= MIN_ROUNDS

    def _restart(self, cells: Sequence[Cell]) -> int:
        return self._round_seed()  # each cell has a restart of its own

    def _round_seed(self) -> int:
        return self.recorder.run.seed

    def _blocks(self, cells: Sequence[Cell]) -> list[list[Cell]]:
        return [[cell] for cell in cells]

    def _measure_block(self, cells: list[Cell], number: int, seed: int) -> None:
        """On servers just started, or a count would depend on what the cells before it left."""
        (cell,) = cells
        for cluster in self.servers[cell]:
            assert isinstance(cluster, Cluster)
            cluster.wrapper = wrapper(self.experiment, cluster)
        super()._restart(cells)

        def row(cluster: Server) -> tuple[Any, ...]:
            assert isinstance(cluster, Cluster)
            turn, counts = count(self.experiment, cluster, cell, seed)
            return (cluster.label, number, 1, *cell, round(counts.total() / turn.ops, 4))

        with ThreadPoolExecutor(len(available_cpus())) as pool:
            self.recorder.add(list(pool.map(row, self.servers[cell])))
