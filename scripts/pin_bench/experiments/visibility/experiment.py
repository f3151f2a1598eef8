"""Two ways to ask whether a tuple is dead to all, through pin_bench_visibility()."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.experiments.workers.team import TEAM_FACTS, TeamExperiment
from pin_bench.measure.experiment import (
    Plan,
    Purpose,
    Turn,
)
from pin_bench.values import (
    choice,
    list_of,
    names_option,
    option,
)

if TYPE_CHECKING:
    from pin_bench.servers.base import Session

TESTS = {"vacuum": "HeapTupleSatisfiesVacuum", "surely_dead": "HeapTupleIsSurelyDead"}
HINTS = ("unset", "set")
LOOKUPS = "lookups_per_tuple"


class VisibilityCell(NamedTuple):
    workers: int
    test: str
    hints: str


@dataclass(kw_only=True)
class Visibility(TeamExperiment[VisibilityCell]):
    """What it costs to ask the commit log twice about a dead tuple."""

    cell_type = VisibilityCell
    facts = (*TEAM_FACTS, LOOKUPS)

    tests: list[str] | None = names_option(TESTS, "what follows the visibility test")
    hints: list[str] | None = option(list_of(choice(HINTS)), "the tuple's hint bits: unset, set")

    _lookups: dict[tuple[str, str, str], float | None] = field(
        default_factory=dict, init=False, repr=False
    )

    def plan(self, purpose: Purpose) -> Plan[VisibilityCell]:
        grid = product(self.worker_counts(), self.tests or TESTS, self.hints or HINTS)
        cells = list(map(VisibilityCell._make, grid))
        plan = self.team_plan(cells, 30 if purpose.comparing else 15)
        return replace(plan, block=lambda cell: cell.hints)

    def measure(self, session: Session, cell: VisibilityCell, seed: int) -> Turn:
        # On 14 a count waits a second for the statistics collector, so each path gets only one.
        path = session.server.label, cell.test, cell.hints
        count = session.server.info["version_num"] >= 150000 or self._lookups.get(path) is None

        row = self.call(session, "pin_bench_visibility", cell._asdict() | {"count_lookups": count})
        if count:
            self._lookups[path] = row[LOOKUPS]
        return self.turn(row | {LOOKUPS: self._lookups[path]})
