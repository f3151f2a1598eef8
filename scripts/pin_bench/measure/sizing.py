"""The options that say how long a run goes on, and how a comparison is judged."""

from dataclasses import dataclass
from typing import get_args

from pin_bench.results.record import Metric
from pin_bench.values import PERCENT, SECONDS, Kind, Options, choice, integer, list_of, option

# A gated run stops as soon as it is decided, so it can be given longer.
GATE_TIME_FACTOR = 6


METRIC = choice(get_args(Metric))
METRIC_HELP = "time (the default), or instructions, which callgrind counts with no noise"


@dataclass(kw_only=True)
class Sizing(Options):
    """How to run."""

    precision: float = option(
        PERCENT, "stop once every interval is this narrow on each side (default: 1%)", 0.01
    )
    time_limit: float | None = option(
        SECONDS, "else stop by this time, builds not counted (default: by the cells)"
    )
    rounds: int | None = option(integer(1, 10_000), "take exactly N rounds instead")
    seed: int | None = option(integer(0, 2**32 - 1), "default: a new one, recorded")


@dataclass(kw_only=True)
class Judging(Options):
    """Verdicts."""

    metric: Metric = option(METRIC, METRIC_HELP, "time")
    margin: float = option(PERCENT, "an interval within this of 1 is 'same' (default: 2%)", 0.02)
    fail_above: float | None = option(
        PERCENT,
        "a gate: exit with 0 if every cell is shown to be slower by no more than this, 1 if one "
        "is shown to be slower by more, and 3 if time runs out first",
    )


@dataclass(kw_only=True)
class Searching(Options):
    """How to bisect."""

    paths: list[str] | None = option(
        list_of(Kind(str, "DIR")), "suspect only the commits that touch these folders or files"
    )
    metric: Metric = option(METRIC, METRIC_HELP, "time")
    margin: float = option(PERCENT, "ends within this do not differ (default: 2%)", 0.02)
    time_limit: float | None = option(
        SECONDS, "for a step that stays undecided, builds not counted (default: by the cells)"
    )
