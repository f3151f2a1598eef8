"""Taking samples of any cells on any servers, in rounds."""

import os
import random
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import count
from typing import Any

from pin_bench.measure.experiment import Cell, Experiment, describe
from pin_bench.results import stats
from pin_bench.results.store import Recorder
from pin_bench.servers.base import Server, Session
from pin_bench.servers.cluster import Cluster, restart

# Taken even past the time limit: fewer give no interval.
MIN_ROUNDS = 2


@dataclass(frozen=True)
class Plan:
    seed: int
    precision: float
    started: float  # by time.monotonic()
    seconds: float
    rounds: int | None  # if given, neither the precision nor the time counts


@dataclass(frozen=True)
class Lineup:
    """Cells, and for each target the running server that measures them."""

    servers: list[Server]
    cells: list[Cell]


def turn_order(servers: int, turn: int) -> list[int]:
    """AB, BA; or ABC, CBA, BCA, ACB, ...: each pair of turns cancels a steady drift."""
    order = [(server + turn // 2) % servers for server in range(servers)]
    return order[::-1] if turn % 2 else order


class Scheduler:
    def __init__(
        self,
        experiment: Experiment[Any],
        lineups: Sequence[Lineup],
        plan: Plan,
        recorder: Recorder,
        show: Callable[[str, float], None],
    ) -> None:
        self._experiment = experiment
        self._lineups = lineups
        self._plan = plan
        self._recorder = recorder
        self._show = show
        self._random = random.Random(plan.seed)

    def run(self) -> str:
        """Take rounds until the plan is met, and return why it stopped."""
        plan = self._plan
        began = time.monotonic()
        for done in count(1):
            for lineup in self._lineups:
                self._take_round(lineup, done)
            self._recorder.save()

            if plan.rounds is not None:
                if done == plan.rounds:
                    return "rounds"
                continue
            if stats.is_look(done) and self._recorder.results().is_precise(plan.precision):
                return "precision"
            now = time.monotonic()
            if done >= MIN_ROUNDS and now + (now - began) / done > plan.started + plan.seconds:
                break
        return "time limit"

    def _take_round(self, lineup: Lineup, number: int) -> None:
        clusters = [server for server in lineup.servers if isinstance(server, Cluster)]
        restart(self._random.sample(clusters, len(clusters)))

        seed = self._random.getrandbits(32)
        self._warm_up(clusters, seed)

        backends: dict[Hashable, list[Cell]] = defaultdict(list)
        for cell in lineup.cells:
            backends[self._experiment.backend_key(cell)].append(cell)

        for cells in self._random.sample(list(backends.values()), len(backends)):
            cpu = self._pick_cpu()
            with ExitStack() as stack:
                sessions = [
                    stack.enter_context(closing(Session(s, cpu, seed))) for s in lineup.servers
                ]
                for cell in cells:
                    self._show(f"Round {number}", self._fraction_done(number))
                    self._measure(sessions, cell, number)

    def _warm_up(self, clusters: list[Cluster], seed: int) -> None:
        def warm_up(cluster: Cluster) -> None:
            with cluster.explained("warming up"), closing(Session(cluster, seed=seed)) as session:
                self._experiment.warm_up(session)

        with ThreadPoolExecutor() as pool:
            list(pool.map(warm_up, clusters))

    def _measure(self, sessions: list[Session], cell: Cell, number: int) -> None:
        experiment = self._experiment
        turns = experiment.turns(cell) if len(sessions) > 1 else 1
        rows = []
        for turn in range(turns):
            seed = self._random.getrandbits(32)
            # If a round must keep to one order, the rounds balance each other.
            place = number - 1 if experiment.alternates(cell) else (number - 1) * turns + turn
            for index in turn_order(len(sessions), place):
                server = sessions[index].server
                with server.explained(f"measuring {describe(cell)}"):
                    result = experiment.measure(sessions[index], cell, seed)
                facts = [result.facts[name] for name in experiment.fact_columns]
                rows += [
                    (server.label, number, turn + 1, *cell, *facts, ns) for ns in result.ns_per_op
                ]
        # Only now, so that an interrupt leaves no sample without its pair.
        self._recorder.add(rows)

    def _pick_cpu(self) -> int | None:
        if not (self._experiment.single_cpu and hasattr(os, "sched_getaffinity")):
            return None
        cpus = sorted(os.sched_getaffinity(0))
        return cpus[int(self._random.random() * len(cpus))]

    def _fraction_done(self, number: int) -> float:
        plan = self._plan
        if plan.rounds is not None:
            return (number - 1) / plan.rounds
        return (time.monotonic() - plan.started) / plan.seconds
