"""Intervals over rounds, verdicts, and the rule for when to stop.

A round, with its restart, is the unit of replication: samples within one share an address
layout and physical pages, and so are not independent. docs/method.md gives the reasons.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

ALPHA = 0.05
TRIM = 0.2  # of the rounds, at each end

# Stopping when intervals look narrow favours runs whose spread was underestimated, and a
# trimmed mean's interval is a little short in the far tail. Comparisons pay for both here.
STOPPING_ALLOWANCE = 0.5
# A gate stops at the first look at which an interval clears its limit, so it has many chances to
# be wrong. This share at each look keeps either kind of error under ALPHA over all of them.
SEQUENTIAL_ALLOWANCE = 0.1

# A clock moves in steps, so short samples can tie. This is about a step, as a log ratio.
TICK = 0.005

FIRST_LOOK = 10
LOOK_GROWTH = 1.25

# The least that two runs are taken to differ by for no reason in the server, as a log ratio.
MIN_DRIFT = 0.03
# How far two starts of one server can differ, likewise. docs/results.md has the measurement.
RESTART_ALLOWANCE = 0.08
# How closely a count of instructions repeats, likewise.
COUNT_REPEATABILITY = 0.001


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def exp(self) -> "Estimate":
        with np.errstate(over="ignore"):
            return Estimate(*map(float, np.exp(self)))

    def widened(self, by: float) -> "Estimate":
        return Estimate(self.value, self.low - by, self.high + by)


def estimate(rounds: ArrayLike, alpha: float = ALPHA, tick: float = 0) -> Estimate:
    """The trimmed mean of one value for each round.

    One round gives no interval. Rounds that came out equal are taken to spread by `tick`.
    """
    values = np.sort(np.asarray(rounds, dtype=float))
    cut = int(len(values) * TRIM)
    kept = values[cut : len(values) - cut]
    centre = float(kept.mean())
    if len(values) < 2:
        return Estimate(centre, math.nan, math.nan)
    # Yuen's standard error. scipy's one-sample form divides by the nominal trim, which is
    # far too wide when there are few rounds.
    variance = np.clip(values, kept[0], kept[-1]).var() if kept[0] < kept[-1] else tick**2
    spread = variance * len(values)
    error = math.sqrt(spread / (len(kept) * (len(kept) - 1)))
    half = float(stdtrit(len(kept) - 1, 1 - alpha / 2)) * error
    return Estimate(centre, centre - half, centre + half)


def count_estimate(rounds: ArrayLike, alpha: float = ALPHA) -> Estimate:
    """Of the logs of instruction counts. Rounds that agree need no statistics."""
    values = np.asarray(rounds, dtype=float)
    found = estimate(values, alpha)
    agree = len(values) > 1 and np.ptp(values) <= COUNT_REPEATABILITY
    half = np.maximum(0 if agree else found.high - found.value, COUNT_REPEATABILITY)
    return Estimate(found.value, found.value, found.value).widened(float(half))


def cell_alpha(cells: int, sequential: bool = False) -> float:
    """Each cell's error rate, such that a whole table's is at most ALPHA (Bonferroni)."""
    return ALPHA * (SEQUENTIAL_ALLOWANCE if sequential else STOPPING_ALLOWANCE) / cells


def difference(after: Estimate, before: Estimate) -> Estimate:
    """Of two independent estimates."""
    centre = after.value - before.value
    half = math.hypot(before.high - before.value, after.high - after.value)
    return Estimate(centre, centre - half, centre + half)


def drift_allowance(round_speeds: Sequence[ArrayLike]) -> float:
    """A run's rounds cannot show its offset from another run; take it to be like theirs."""
    base, *others = (float(np.std(np.asarray(speeds))) for speeds in round_speeds)
    return max(MIN_DRIFT, 2 * math.hypot(base, max(others)))


def verdict(ratio: Estimate, margin: float, words: tuple[str, str] = ("faster", "slower")) -> str:
    if 1 - margin <= ratio.low and ratio.high <= 1 + margin:
        return "same"
    if ratio.high < 1:
        return words[0]
    if ratio.low > 1:
        return words[1]
    return "unresolved"


def is_look(rounds: int) -> bool:
    """Is this one of the few, fixed round counts at which a run may stop early?"""
    look = FIRST_LOOK
    while look < rounds:
        look = math.ceil(look * LOOK_GROWTH / 2) * 2
    return look == rounds


def is_precise(lows: ArrayLike, highs: ArrayLike, precision: float) -> bool:
    """The stopping rule sees the intervals' widths only, never where they lie."""
    widths = np.asarray(highs, dtype=float) / np.asarray(lows, dtype=float)
    return bool(np.all(np.sqrt(widths) <= 1 + precision))
