"""What to measure. The scheduler decides when; docs/extending.md says how to write one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from pin_bench.values import Options

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

# A cell is one thing to time: a NamedTuple of ints and strs, whose fields become columns.
Cell = Any
C = TypeVar("C", bound=tuple[Any, ...])


@dataclass(frozen=True)
class Purpose:
    """What a plan is made for. An experiment's default cells may depend on it."""

    servers: int = 1
    throwaway: bool = True  # all of them are ours, and none is given by connection string
    # Those that the user has set, each with its values on the servers.
    settings: Mapping[str, Collection[str]] = field(default_factory=dict)
    profiling: bool = False  # one cell is wanted
    counting: bool = False  # callgrind counts the instructions of one backend

    @property
    def comparing(self) -> bool:
        return self.servers > 1


@dataclass(frozen=True)
class Plan(Generic[C]):
    """An experiment's cells, and what they need."""

    cells: list[C]
    seconds: float  # the default of --time-limit
    # Options that change what a cell does. Plots name them, and saved runs must agree in them.
    parameters: Mapping[str, int | str] = field(default_factory=dict)
    # For a throwaway cluster. Cells that differ here get clusters of their own; --set wins.
    settings: Callable[[C], Mapping[str, str]] = lambda cell: {}
    # Cells with equal keys are measured moments apart, so that a report may contrast them.
    block: Callable[[C], Hashable] = lambda cell: cell
    # Cells of a block with equal keys share a fresh backend.
    backend: Callable[[C], Hashable] = lambda cell: cell
    # For each server and cell in a round of a comparison.
    turns: int = 2
    # Untimed work after a restart, given the cluster's cells; done on all clusters at once.
    warm_up: Callable[[Session, Sequence[C]], None] | None = None
    contrib: bool = False  # a source tree must be built with it


@dataclass
class Preparation:
    """What came of getting the servers ready."""

    skipped: dict[Cell, str] = field(default_factory=dict)  # each with its reason
    turns: dict[Cell, int] = field(default_factory=dict)  # in place of the plan's
    details: dict[str, Any] = field(default_factory=dict)  # JSON, kept in run.json for the view
    setup_seconds: float = 0  # spent on the user's set-up; the time limit does not count them


@dataclass(frozen=True)
class Turn:
    """What one server gave for one cell, before the next server's turn."""

    ns_per_op: list[float]  # the samples
    ops: int  # in all of them together
    facts: Mapping[str, float] = field(default_factory=dict)  # one for each of Experiment.facts
    waits: Mapping[str, int] = field(default_factory=dict)  # sightings of each wait event


@dataclass(kw_only=True)
class Experiment(Options, ABC, Generic[C]):
    """Its fields are its options, and the first line of its docstring is its line in --help."""

    cell_type: ClassVar[Any]
    # Further columns of numbers. A turn whose fact `disturbed` is not 0 counts for no verdict.
    facts: ClassVar[tuple[str, ...]] = ()
    axis: ClassVar[str | None] = None  # the field that curves run along, from low to high
    table_file: ClassVar[str] = "results.csv"
    # The backends of a block run on one CPU, so that its noise is common to them.
    single_cpu: ClassVar[bool] = True
    # The function inside which `profile` counts; a pattern for callgrind.
    profiled_function: ClassVar[str | None] = None
    # The options with which `all` runs it.
    brief: ClassVar[Mapping[str, Any]] = {}

    @abstractmethod
    def plan(self, purpose: Purpose) -> Plan[C]:
        """Called once, before any server is built. Bad options are refused here."""

    def prepare(self, servers: Sequence[Server], cells: list[C], seconds: float) -> Preparation:
        """Get servers ready for cells, in a run of so many seconds. Undo it by Server.cleanup."""
        return Preparation()

    @abstractmethod
    def measure(self, session: Session, cell: C, seed: int) -> Turn:
        """Take one turn. Equal arguments must mean equal work on every server."""


def name_of(experiment: Experiment[Any]) -> str:
    return type(experiment).__name__.lower()


def reasons(
    servers: Sequence[Server], cells: list[C], unfit: Callable[[Server, C], str | None]
) -> dict[Cell, str]:
    """For Preparation.skipped: a cell that one server cannot run is skipped on all."""
    return {cell: why for cell in cells for server in servers if (why := unfit(server, cell))}


def describe(cell: Cell) -> str:
    return " ".join(f"{name}={value}" for name, value in cell._asdict().items())
