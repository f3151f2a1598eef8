"""What bisect.json holds."""

import math
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from pin_bench.errors import BenchError
from pin_bench.results.record import FORMAT_VERSION, Metric
from pin_bench.results.stats import Estimate

FILE = "bisect.json"

Outcome = Literal["found", "same", "unresolved", "spread", "elsewhere", "unbuildable"]


class Change(Struct):
    """A later commit's cost over an earlier one's."""

    ratio: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, log: Estimate) -> "Change":
        value, low, high = log.exp()
        return cls(value, low, high) if 0 < low <= high < math.inf else cls(value, None, None)

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.ratio, self.low or math.nan, self.high or math.nan)

    @property
    def log(self) -> Estimate:
        return Estimate(*map(math.log, self.estimate))


class Step(Struct, kw_only=True):
    """One comparison, in a result folder of its own."""

    role: Literal["ends", "middle", "confirm"]
    folder: str
    commits: list[str]  # oldest first
    whole: Change  # from the first to the last
    parts: list[Change]  # from each to the next
    decided: bool  # before its time ran out


class Finding(Struct, kw_only=True):
    outcome: Outcome
    # Between these two commits lies the change, or the largest part of it that was found.
    after: str | None = None
    until: str | None = None
    change: Change | None = None
    share: float | None = None  # of the change between the ends, as log ratios


class Bisection(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    command: str
    culprit: str | None = None
    finding: Finding | None = None  # None until the search ends
    metric: Metric
    margin: float
    paths: list[str]
    cell: dict[str, int | str] | None = None
    steps: list[Step] = []
    skipped: dict[str, str] = {}  # commits that do not build or start, each with the error
    commits: list[str]  # the ends and the candidates between them, oldest first
    subjects: dict[str, str]


def is_bisection(folder: Path) -> bool:
    return (folder / FILE).is_file()


def load(folder: Path) -> Bisection:
    path = folder / FILE
    try:
        record = msgspec.json.decode(path.read_bytes(), type=Bisection)
    except msgspec.DecodeError as error:
        raise BenchError(f"{path} is damaged: {error}; restore it") from error
    if record.format_version > FORMAT_VERSION:
        raise BenchError(f"{path} is of a later format than this pin_bench reads; upgrade it")
    return record
