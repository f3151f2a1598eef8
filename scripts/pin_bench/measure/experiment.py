"""What the scheduler needs of an experiment. docs/extending.md says how to write one."""

from __future__ import annotations

import argparse
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

# A cell is one thing to time: a NamedTuple of ints and strs, whose fields become columns.
Cell = Any
C = TypeVar("C", bound=tuple[Any, ...])


@dataclass(frozen=True)
class Turn:
    """What one server gave for one cell, before the next server's turn."""

    ns_per_op: list[float]  # the samples
    ops: int  # in all of them together
    facts: Mapping[str, float] = field(default_factory=dict)  # a value for each of fact_columns


class Experiment(ABC, Generic[C]):
    """The first line of a subclass's docstring is its line in --help."""

    cell_type: ClassVar[Any]
    fact_columns: ClassVar[tuple[str, ...]] = ()
    work_facts: ClassVar[tuple[str, ...]] = ()  # those of them that saved runs must agree in
    axis: ClassVar[str | None] = None  # the field that curves run along
    table_file: ClassVar[str] = "results.csv"

    # Run all servers' backends on one CPU, so that its noise is common to a pair.
    single_cpu: ClassVar[bool] = True
    # Turns for each server in a round of a comparison.
    paired_turns: ClassVar[int] = 2
    # The function inside which `profile` counts; a pattern for callgrind.
    profiled_function: ClassVar[str | None] = None

    def __init__(self, args: argparse.Namespace, comparing: bool) -> None:
        self.args = args
        self.comparing = comparing
        # JSON, kept in run.json for the view: whatever else the figures depend on.
        self.notes: dict[str, Any] = {}
        # Options that change what a cell does. Plots name them, and saved runs must agree in them.
        self.work: dict[str, int | str] = {}

    @classmethod
    def name(cls) -> str:
        return cls.__module__.split(".")[-2]

    @classmethod
    @abstractmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        """Options that choose cells. compare and profile take them too."""

    @classmethod
    def add_command_options(cls, parser: argparse.ArgumentParser) -> None:
        """Options for the experiment's own command alone."""

    @classmethod
    def command(cls, args: argparse.Namespace) -> int:
        """The command that has the experiment's name."""
        from pin_bench.measure.runner import run_and_report

        return run_and_report(cls(args, comparing=False), [args.server], args)

    @abstractmethod
    def cells(self) -> list[C]:
        """Cells that share a backend are measured in this order."""

    def cell_to_profile(self) -> C:
        return self.cells()[0]

    @abstractmethod
    def default_seconds(self) -> float:
        """The default of --time-limit."""

    def time_limit_is_under(self, seconds: float) -> bool:
        """Did the user ask for so short a run? `profile` has no such option."""
        return (getattr(self.args, "time_limit", None) or seconds) < seconds

    def settings(self, cell: C) -> Mapping[str, str]:
        """What a throwaway cluster needs for this cell, data_checksums included.

        Cells that differ in it get clusters of their own. The user's --set wins. A server
        given by connection string is taken as it is.
        """
        return {}

    def prepare(self, server: Server, cells: list[C]) -> None:
        """Called once for each server. Undo it through server.cleanup."""

    def unfit(self, server: Server, cell: C) -> str | None:
        """Why the server cannot run the cell, which is then skipped on all and listed."""
        return None

    def warm_up(self, session: Session) -> None:
        """Untimed work after a restart, done on all servers at once."""

    def backend_key(self, cell: C) -> Hashable:
        """Cells with equal keys share one fresh backend in each round."""
        return cell

    def turns(self, cell: C) -> int:
        """For an experiment in which some cells' turns are far longer than others'."""
        return self.paired_turns

    def alternates(self, cell: C) -> bool:
        """Must a server never take two turns running, since the second would find warm caches?"""
        return False

    @abstractmethod
    def measure(self, session: Session, cell: C, seed: int) -> Turn:
        """Take one turn. Equal arguments must mean equal work on every server."""


def describe(cell: Cell) -> str:
    return " ".join(f"{name}={value}" for name, value in cell._asdict().items())
