"""Taking samples of any cells on any servers, in rounds."""

import os
import random
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import count
from typing import Any

from pin_bench.measure.experiment import Cell, Experiment, Plan, describe
from pin_bench.results import stats
from pin_bench.results.recorder import Recorder
from pin_bench.results.tables import Results
from pin_bench.servers.base import Server, Session
from pin_bench.servers.cluster import Cluster, restart
from pin_bench.servers.machine import available_cpus

# Taken even past the time limit: fewer give no interval.
MIN_ROUNDS = 2


@dataclass(frozen=True)
class Goal:
    """When a run is done."""

    name: str  # recorded as the reason for stopping
    open_cells: Callable[[Results], Collection[Cell]]  # those that need more rounds
    # It looks at where the intervals lie, not only at their widths, so they must be wider.
    sequential: bool = False


def precision_goal(precision: float) -> Goal:
    """All cells go on together, so that each has the same rounds."""
    return Goal("precision", lambda results: [] if results.is_precise(precision) else results.cells)


@dataclass(frozen=True)
class Budget:
    started: float  # by time.monotonic()
    seconds: float
    rounds: int | None  # if given, neither the goal nor the time counts


def turn_order(servers: int, number: int) -> list[int]:
    """The order of all turns in a round: AB, then BA in the next; or ABC, CBA, BCA, ACB, ...

    No server takes two turns running, for it would find warm caches. Each pair of rounds
    cancels a steady drift.
    """
    order = [(server + number // 2) % servers for server in range(servers)]
    return order[::-1] if number % 2 else order


@dataclass
class Scheduler:
    experiment: Experiment[Any]
    plan: Plan[Any]
    servers: Mapping[Cell, Sequence[Server]]  # for each cell, the running servers to compare
    turns: Mapping[Cell, int]  # in place of the plan's
    recorder: Recorder

    def __post_init__(self) -> None:
        self._random = random.Random(self.recorder.run.seed)

    def run(self, goal: Goal, budget: Budget, show: Callable[[str, float], None]) -> str:
        """Take rounds until the goal is met or the budget is spent, and return which."""
        cells = list(self.servers)
        since, done_before = time.monotonic(), 0  # of the rounds with these cells
        for number in count(1):
            seed = self._restart(cells)
            for block in self._blocks(cells):
                elapsed = (time.monotonic() - budget.started) / budget.seconds
                show(f"Round {number}", (number - 1) / budget.rounds if budget.rounds else elapsed)
                self._measure_block(block, number, seed)
            self.recorder.save()

            if budget.rounds is not None:
                if number == budget.rounds:
                    return "rounds"
                continue
            now = time.monotonic()
            next_round = (now - since) / (number - done_before)
            if self._is_look(number):
                still_open = set(goal.open_cells(self.recorder.results()))
                if not still_open.intersection(cells):
                    return goal.name
                cells = [cell for cell in cells if cell in still_open]
                since, done_before = now, number
            if number >= MIN_ROUNDS and now + next_round > budget.started + budget.seconds:
                break
        return "time limit"

    def _is_look(self, number: int) -> bool:
        return stats.is_look(number)

    def _round_seed(self) -> int:
        return self._random.getrandbits(32)

    def _restart(self, cells: Sequence[Cell]) -> int:
        """Begin a round, and return its seed."""
        cells_on: dict[Cluster, list[Cell]] = defaultdict(list)
        for cell in cells:
            for server in self.servers[cell]:
                if isinstance(server, Cluster):
                    cells_on[server].append(cell)
        restart(self._random.sample(list(cells_on), len(cells_on)))
        seed = self._round_seed()

        def warm_up(cluster: Cluster) -> None:
            if self.plan.warm_up is not None:
                with cluster.explained("warming up"), closing(Session(cluster, seed=seed)) as one:
                    self.plan.warm_up(one, cells_on[cluster])

        with ThreadPoolExecutor() as pool:
            list(pool.map(warm_up, cells_on))
        return seed

    def _blocks(self, cells: Sequence[Cell]) -> list[list[Cell]]:
        """All in random order, but that a block rises along the axis."""
        blocks: dict[Hashable, list[Cell]] = defaultdict(list)
        for cell in self._random.sample(cells, len(cells)):
            blocks[self.plan.block(cell)].append(cell)
        axis = self.experiment.axis
        return [
            sorted(block, key=lambda cell: getattr(cell, axis) if axis else 0)
            for block in self._random.sample(list(blocks.values()), len(blocks))
        ]

    def _measure_block(self, cells: list[Cell], number: int, seed: int) -> None:
        cpu = None
        if self.experiment.single_cpu and hasattr(os, "sched_setaffinity"):
            cpu = self._random.choice(available_cpus())

        with ExitStack() as stack:
            sessions: dict[tuple[Server, Hashable], Session] = {}
            for cell in cells:
                keys = [(server, self.plan.backend(cell)) for server in self.servers[cell]]
                for key in keys:
                    if key not in sessions:
                        sessions[key] = stack.enter_context(closing(Session(key[0], cpu, seed)))
                self._measure_cell([sessions[key] for key in keys], cell, number)

    def _measure_cell(self, sessions: list[Session], cell: Cell, number: int) -> None:
        turns = self.turns.get(cell, self.plan.turns) if len(sessions) > 1 else 1
        rows, waits = [], []
        for turn in range(1, turns + 1):
            seed = self._random.getrandbits(32)
            for index in turn_order(len(sessions), number - 1):
                server = sessions[index].server
                with server.explained(f"measuring {describe(cell)}"):
                    result = self.experiment.measure(sessions[index], cell, seed)
                facts = [result.facts[name] for name in self.experiment.facts]
                rows += [(server.label, number, turn, *cell, *facts, ns) for ns in result.ns_per_op]
                waits += [(server.label, cell, *seen) for seen in result.waits.items()]
        # Only now, so that an interrupt leaves no sample without its pair.
        self.recorder.add(rows, waits)
