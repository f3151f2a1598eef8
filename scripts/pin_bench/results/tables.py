"""A run's samples, and the tables that derive from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pin_bench.results import stats
from pin_bench.results.record import CellValues, Run, ServerRecord
from pin_bench.results.stats import Estimate

RATIO = ["ratio", "ratio_low", "ratio_high"]


def select(table: pd.DataFrame, cell: Mapping[Any, object]) -> pd.DataFrame:
    """The rows that have these values."""
    return table[table[list(cell)].eq(pd.Series(cell)).all(axis="columns")]


def _over_rounds(
    rounds: pd.DataFrame, alpha: float = stats.ALPHA, tick: float = stats.TICK
) -> Estimate:
    """Of the column `log_ns`. Disturbed rounds give a rough figure if there is no other."""
    clean = rounds["log_ns"][~rounds["disturbed"]]
    if clean.empty:
        return Estimate(stats.estimate(rounds["log_ns"]).value, math.nan, math.nan)
    return stats.estimate(clean, alpha, tick)


def _medians(table: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The median `log_ns` of each group's undisturbed rows, or of all if it has none."""
    only_disturbed = table.groupby(by)["disturbed"].transform("all")
    kept = table[~table["disturbed"] | only_disturbed]
    return kept.groupby(by).agg({"log_ns": "median", "disturbed": "all"}).reset_index()


def _differences(new: pd.DataFrame, base: pd.DataFrame, pair: list[str]) -> pd.DataFrame:
    """Log ratios between the rows that agree in `pair`."""
    both = new.merge(base, on=pair, suffixes=("", "_base"))
    return both[pair].assign(
        log_ns=both["log_ns"] - both["log_ns_base"],
        disturbed=both["disturbed"] | both["disturbed_base"],
    )


@dataclass
class Results:
    run: Run  # as in run.json
    samples: pd.DataFrame  # as in samples.csv
    folder: Path = Path()

    @property
    def keys(self) -> list[str]:
        """The columns that name a cell."""
        return list(self.run.columns.keys)

    @property
    def cells(self) -> list[CellValues]:
        return self.run.cells

    @property
    def servers(self) -> list[ServerRecord]:
        return self.run.servers

    @property
    def labels(self) -> list[str]:
        return [server.label for server in self.servers]

    @property
    def round_count(self) -> int:
        return int(self.samples.groupby("server")["round"].nunique().min())

    @cached_property
    def turns(self) -> pd.DataFrame:
        """The median of each turn's samples, as `log_ns`."""
        samples = self.samples.assign(disturbed=self.samples.get("disturbed", 0) > 0)
        by_turn = samples.groupby([*self.keys, "server", "round", "turn"])
        turns = by_turn.agg({"ns_per_op": "median", "disturbed": "any"}).reset_index()
        turns["log_ns"] = np.log(turns.pop("ns_per_op"))
        return turns

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """One figure for each cell, server and round: `log_ns` and `ns_per_op`."""
        rounds = _medians(self.turns, [*self.keys, "server", "round"])
        return rounds.assign(ns_per_op=np.exp(rounds["log_ns"]))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each cell and server, with its interval over rounds."""
        names = [*self.keys, "server"]
        tick = stats.TICK if self.run.format_version > 1 else 0  # a folder keeps its figures
        rows = [
            (*key, *_over_rounds(rounds, tick=tick).exp(), int((~rounds["disturbed"]).sum()))
            for key, rounds in self.rounds.groupby(names)
        ]
        table = pd.DataFrame(rows, columns=[*names, "ns_per_op", "ns_low", "ns_high", "rounds"])
        facts = self.samples.groupby(names)[self.run.columns.facts].median()
        table = facts.reset_index().merge(table)
        return self._in_order(table[[*table.columns.drop("server"), "server"]], "server")

    @cached_property
    def waits(self) -> pd.DataFrame:
        """For each cell, the share of sightings of its backends that fell to each wait event."""
        names = ["server", *self.keys]
        in_order = sorted(
            self.run.waits,
            key=lambda w: (self.labels.index(w.server), self.cells.index(w.cell), -w.sightings),
        )
        rows = [(wait.server, *wait.cell, wait.event, wait.sightings) for wait in in_order]
        table = pd.DataFrame(rows, columns=[*names, "wait_event", "sightings"])
        return table.assign(
            share=table["sightings"] / table.groupby(names)["sightings"].transform("sum")
        )

    def contrast(self, cell: Mapping[Any, object], base: Mapping[Any, object]) -> Estimate | None:
        """One cell's time over another's, paired by round. They must share a block."""
        pairs = _differences(select(self.rounds, cell), select(self.rounds, base), ["round"])
        return _over_rounds(pairs).exp() if len(pairs) else None

    def _in_order(self, table: pd.DataFrame, server_column: str) -> pd.DataFrame:
        """By server, then curve, then along the curve."""
        curve = sorted(self.keys, key=lambda key: key == self.run.columns.axis)
        position = table[server_column].map(self.labels.index)
        ordered = table.assign(position=position).sort_values(["position", *curve])
        return ordered.drop(columns="position").reset_index(drop=True)

    @cached_property
    def least_half_width(self) -> float:
        """What a comparison's rounds cannot show, as a log ratio. It widens every interval."""
        unseen = 0.0 if all(s.restarted for s in self.servers) else stats.RESTART_ALLOWANCE
        if self.run.paired:
            return unseen
        by_cell = self.rounds.groupby([*self.keys, "server"])["log_ns"]
        relative = self.rounds["log_ns"] - by_cell.transform("median")
        speeds = relative.groupby([self.rounds["server"], self.rounds["round"]]).median()
        return max(unseen, stats.drift_allowance([speeds[label] for label in self.labels]))

    def paired_rounds(self, baseline: str, candidate: str) -> pd.DataFrame:
        """One log ratio, as `log_ns`, for each cell and round."""
        new, base = (self.turns[self.turns["server"] == one] for one in (candidate, baseline))
        pairs = _differences(new, base, [*self.keys, "round", "turn"])
        return _medians(pairs, [*self.keys, "round"])

    def _log_ratios(self, baseline: str, candidate: str, alpha: float) -> dict[Any, Estimate]:
        def by_cell(rounds: pd.DataFrame) -> dict[Any, Estimate]:
            return {cell: _over_rounds(rows, alpha) for cell, rows in rounds.groupby(self.keys)}

        if self.run.paired:
            return by_cell(self.paired_rounds(baseline, candidate))
        before, after = (by_cell(select(self.rounds, {"server": s})) for s in (baseline, candidate))
        return {cell: stats.difference(after[cell], before[cell]) for cell in before.keys() & after}

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """One row for each cell and candidate, against the first server."""
        baseline, *candidates = self.labels
        cells = len(self.turns[self.keys].drop_duplicates())
        alpha = stats.cell_alpha(cells * len(candidates), self.run.sequential)

        rows = []
        for candidate in candidates:
            for cell, log_ratio in self._log_ratios(baseline, candidate, alpha).items():
                ratio = log_ratio.widened(self.least_half_width).exp()
                verdict = stats.verdict(ratio, self.run.margin)
                rows.append((baseline, candidate, *cell, *ratio, verdict))
        table = pd.DataFrame(rows, columns=["baseline", "candidate", *self.keys, *RATIO, "verdict"])

        times = self.table[[*self.keys, "server", "ns_per_op"]]
        for side in ("baseline", "candidate"):
            table = table.merge(times.rename(columns={"server": side, "ns_per_op": f"{side}_ns"}))
        return self._in_order(table.assign(paired=self.run.paired), "candidate")

    def is_precise(self, precision: float) -> bool:
        if len(self.labels) == 1:
            return stats.is_precise(self.table["ns_low"], self.table["ns_high"], precision)
        reachable = (1 + precision) * math.exp(self.least_half_width) - 1
        table = self.comparison
        return stats.is_precise(table["ratio_low"], table["ratio_high"], reachable)
