"""A run's samples, and the tables that derive from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pin_bench import experiments
from pin_bench.measure.experiment import Experiment
from pin_bench.results import stats


@dataclass
class Results:
    run: dict[str, Any]  # as in run.json
    samples: pd.DataFrame  # as in samples.csv

    @property
    def experiment(self) -> type[Experiment[Any]]:
        return experiments.named(self.run["experiment"])

    @property
    def keys(self) -> list[str]:
        """The columns that name a cell."""
        return list(self.experiment.cell_type._fields)

    @property
    def servers(self) -> list[dict[str, Any]]:
        return list(self.run["servers"])

    @property
    def labels(self) -> list[str]:
        return [server["label"] for server in self.servers]

    @property
    def round_count(self) -> int:
        return int(self.samples.groupby("server")["round"].nunique().min())

    @cached_property
    def turns(self) -> pd.DataFrame:
        """The median of each turn's samples, as `log_ns`."""
        by_turn = self.samples.groupby([*self.keys, "server", "round", "turn"])
        turns = by_turn["ns_per_op"].median().reset_index()
        turns["log_ns"] = np.log(turns.pop("ns_per_op"))
        return turns

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """One figure for each cell, server and round: `log_ns` and `ns_per_op`."""
        rounds = self.turns.groupby([*self.keys, "server", "round"])["log_ns"].median()
        return rounds.reset_index().assign(ns_per_op=np.exp(rounds.to_numpy()))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each cell and server, with its interval over rounds."""
        names = [*self.keys, "server"]
        rows = [
            (*key, *stats.estimate(rounds).exp(), len(rounds))
            for key, rounds in self.rounds.groupby(names)["log_ns"]
        ]
        table = pd.DataFrame(rows, columns=[*names, "ns_per_op", "ns_low", "ns_high", "rounds"])
        facts = self.samples.groupby(names)[list(self.experiment.fact_columns)].median()
        table = facts.reset_index().merge(table)
        return self._in_order(table[[*table.columns.drop("server"), "server"]], "server")

    def _in_order(self, table: pd.DataFrame, server_column: str) -> pd.DataFrame:
        """By server, then curve, then along the curve."""
        curve = sorted(self.keys, key=lambda key: key == self.experiment.axis)
        position = table[server_column].map(self.labels.index)
        ordered = table.assign(position=position).sort_values(["position", *curve])
        return ordered.drop(columns="position").reset_index(drop=True)

    def _paired_ratios(self, candidate: str, alpha: float) -> dict[Any, stats.Estimate]:
        times = self._side_by_side
        pairs = (times[candidate] - times[self.labels[0]]).dropna()
        by_round = pairs.groupby([*self.keys, "round"]).median().reset_index(name="log_ratio")
        return {
            cell: stats.estimate(rounds, alpha).exp()
            for cell, rounds in by_round.groupby(self.keys)["log_ratio"]
        }

    @cached_property
    def _side_by_side(self) -> pd.DataFrame:
        return self.turns.pivot(
            index=[*self.keys, "round", "turn"], columns="server", values="log_ns"
        )

    def _unpaired_ratios(self, candidate: str, alpha: float) -> dict[Any, stats.Estimate]:
        runs = [self.rounds[self.rounds["server"] == one] for one in (self.labels[0], candidate)]
        speeds = []
        for run in runs:
            relative = run["log_ns"] - run.groupby(self.keys)["log_ns"].transform("median")
            speeds.append(relative.groupby(run["round"]).median())
        drift = stats.drift_allowance(speeds)

        before, after = (dict(iter(run.groupby(self.keys)["log_ns"])) for run in runs)
        return {
            cell: stats.unpaired(before[cell], after[cell], alpha, drift).exp()
            for cell in before
            if cell in after
        }

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """One row for each cell and candidate, against the first server."""
        baseline, *candidates = self.labels
        cells = len(self.turns[self.keys].drop_duplicates())
        alpha = stats.cell_alpha(cells * len(candidates))
        ratios = self._paired_ratios if self.run["paired"] else self._unpaired_ratios

        rows = [
            (baseline, candidate, *cell, *ratio, stats.verdict(ratio, self.run["margin"]))
            for candidate in candidates
            for cell, ratio in ratios(candidate, alpha).items()
        ]
        columns = [*self.keys, "ratio", "ratio_low", "ratio_high", "verdict"]
        table = pd.DataFrame(rows, columns=["baseline", "candidate", *columns])

        times = self.table[[*self.keys, "server", "ns_per_op"]]
        for side in ("baseline", "candidate"):
            table = table.merge(times.rename(columns={"server": side, "ns_per_op": f"{side}_ns"}))
        return self._in_order(table.assign(paired=self.run["paired"]), "candidate")

    def is_precise(self, precision: float) -> bool:
        if len(self.labels) > 1:
            lows, highs = self.comparison["ratio_low"], self.comparison["ratio_high"]
        else:
            lows, highs = self.table["ns_low"], self.table["ns_high"]
        return stats.is_precise(lows, highs, precision)
