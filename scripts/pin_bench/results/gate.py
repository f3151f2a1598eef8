"""The gate: is every cell shown to be within the limit, or one shown to be beyond it?"""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from pin_bench.results import stats
from pin_bench.results.record import CellValues, Gate, Outcome
from pin_bench.results.tables import Results

MOST_ROUNDS_ADVISED = 10_000


def _sorted(results: Results) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The rows that are slower by more than the limit, within it, and neither."""
    assert results.run.fail_above is not None
    table, limit = results.comparison, 1 + results.run.fail_above
    slower, within = table["ratio_low"] > limit, table["ratio_high"] <= limit
    return table[slower], table[within], table[~slower & ~within]


def open_cells(results: Results) -> list[CellValues]:
    """Those on which further rounds should be spent. One slower cell decides the gate."""
    slower, _, undecided = _sorted(results)
    if len(slower):
        return []
    # More rounds cannot narrow what the servers' placement leaves open.
    hopeful = undecided[~(_distance(results, undecided) <= 0) | (results.least_half_width == 0)]
    return list(hopeful[results.keys].itertuples(index=False, name=None))


def _distance(results: Results, rows: pd.DataFrame) -> "pd.Series[float]":
    """The half-width, as a log ratio, to which rounds must bring each row to decide it."""
    gaps = (rows["ratio"] / (1 + (results.run.fail_above or 0))).map(math.log)
    return gaps.abs() - results.least_half_width


def _advice(results: Results, undecided: pd.DataFrame) -> str:
    """What would settle it, if the ratios stay where they are."""
    run, least = results.run, results.least_half_width
    distance = _distance(results, undecided)
    if least and (distance <= 0).any():
        why = "saved runs" if not run.paired else "servers that cannot be restarted"
        return (
            f"The intervals of {why} are at least {math.expm1(least):.0%} on each side. Compare "
            "source trees or installations in one run, or raise --fail-above."
        )
    width = np.log(undecided["ratio_high"] / undecided["ratio"]) - least
    if not np.isfinite(width).all() or results.round_count < stats.FIRST_LOOK:
        return (
            f"There were too few undisturbed rounds. Allow at least "
            f"{stats.FIRST_LOOK}: leave out --rounds, raise --time-limit, or choose fewer cells."
        )
    factor = max(2.0, float(((width / distance) ** 2).max()))
    if factor * results.round_count > MOST_ROUNDS_ADVISED:
        return "A cell lies too near the limit for more time to help; move --fail-above."
    if run.stopped_by == "time limit" and run.seconds:
        more = f"--time-limit {math.ceil(factor * run.seconds / 10) * 10}"
    else:
        more = f"--rounds {math.ceil(factor * results.round_count)}"
    return f"About {more} should settle it, or less on a quieter machine."


def judge(results: Results) -> Gate:
    slower, within, undecided = _sorted(results)
    skipped = len(results.run.skipped)
    outcome: Outcome = "passed"
    if len(slower):
        outcome = "failed"
    elif len(undecided) or skipped:
        outcome = "inconclusive"

    cells = len(results.comparison)
    worse = "slower" if results.run.columns.metric == "time" else "up in instructions"
    sentences = [
        f"Gate {outcome}: of {cells:,} cell{'s' * (cells != 1)}, {len(slower)} {worse} by more "
        f"than {(results.run.fail_above or 0) * 100:g}%, {len(within)} within it, "
        f"{len(undecided)} too noisy to judge."
    ]
    if outcome == "inconclusive" and len(undecided):
        sentences.append(_advice(results, undecided))
    if outcome == "inconclusive" and skipped:
        sentences.append(
            f"Skipped, and so not judged: {skipped}. Name only cells that every server can run."
        )
    return Gate(outcome, " ".join(sentences))


def overall(outcomes: Iterable[Outcome]) -> Outcome:
    """Of several experiments' gates."""
    return max(outcomes, key=["passed", "inconclusive", "failed"].index)
