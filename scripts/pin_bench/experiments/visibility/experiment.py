"""Two ways to ask whether a tuple is dead to all, through pin_bench_visibility()."""

from __future__ import annotations

import argparse
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.cli.options import choice, list_of
from pin_bench.experiments.workers.team import TEAM_FACTS, TeamExperiment
from pin_bench.measure.experiment import Turn

if TYPE_CHECKING:
    from pin_bench.servers.base import Session

TESTS = ("vacuum", "surely_dead")
HINTS = ("unset", "set")
LOOKUPS = "lookups_per_tuple"


class VisibilityCell(NamedTuple):
    workers: int
    test: str
    hints: str


class Visibility(TeamExperiment[VisibilityCell]):
    """What it costs to ask the commit log twice about a dead tuple."""

    cell_type = VisibilityCell
    fact_columns = (*TEAM_FACTS, LOOKUPS)

    def __init__(self, args: argparse.Namespace, comparing: bool) -> None:
        super().__init__(args, comparing)
        self._lookups: dict[tuple[str, str, str], float | None] = {}

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group("what to measure")
        cls.add_team_options(group)
        for option, names, what in (
            ("--tests", TESTS, "what follows the visibility test"),
            ("--hints", HINTS, "the tuple's hint bits"),
        ):
            group.add_argument(
                option,
                type=list_of(choice(names)),
                default=names,
                metavar="NAME,...",
                help=f"{what}: {', '.join(names)}",
            )

    def cells(self) -> list[VisibilityCell]:
        grid = product(self.worker_counts(), self.args.tests, self.args.hints)
        return list(map(VisibilityCell._make, grid))

    def default_seconds(self) -> float:
        return 30 if self.comparing else 15

    def measure(self, session: Session, cell: VisibilityCell, seed: int) -> Turn:
        # On 14 a count waits a second for the statistics collector, so each path gets only one.
        path = session.server.label, cell.test, cell.hints
        count = session.server.info["version_num"] >= 150000 or self._lookups.get(path) is None

        row = self.call(session, "pin_bench_visibility", cell._asdict() | {"count_lookups": count})
        if count:
            self._lookups[path] = row[LOOKUPS]
        return self.turn(row | {LOOKUPS: self._lookups[path]})


EXPERIMENT = Visibility
