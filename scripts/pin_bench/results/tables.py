"""A run's samples, and the tables that derive from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pin_bench.errors import BenchError
from pin_bench.results import stats
from pin_bench.results.record import CellValues, Run, ServerRecord
from pin_bench.results.stats import Estimate

RATIO = ["ratio", "ratio_low", "ratio_high"]


def select(table: pd.DataFrame, cell: Mapping[Any, object]) -> pd.DataFrame:
    """The rows that have these values."""
    return table[table[list(cell)].eq(pd.Series(cell)).all(axis="columns")]


def _as_text(value: str | None) -> str:
    """One line, which no spreadsheet takes for a formula."""
    line = " ".join("".join(c if c.isprintable() else " " for c in value or "").split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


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

    @property
    def is_series(self) -> bool:
        return any(server.follows for server in self.servers)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each (baseline, candidate): the first server, and in a series the step before."""
        base, *others = self.servers
        return [
            (baseline, server.label)
            for server in others
            for baseline in dict.fromkeys([base.label, server.follows or base.label])
        ]

    def against(self, baseline: str | int) -> "Results":
        """With another server first, named by its label or its position from 1."""
        places = {str(n): n for n in range(1, len(self.labels) + 1)}
        places |= {label: n for n, label in enumerate(self.labels, 1)}
        if len(self.labels) == 1:
            raise BenchError(f"{self.folder} has one server, so no baseline can be chosen")
        if (
            place := baseline if baseline in places.values() else places.get(str(baseline))
        ) is None:
            listed = ", ".join(f"{n} ({label})" for n, label in enumerate(self.labels, 1))
            raise BenchError(f"{self.folder} has no server {baseline}; choose one of: {listed}")
        servers = list(self.servers)
        servers.insert(0, servers.pop(int(place) - 1))
        # The gate judged other pairs.
        run = self.run if place == 1 else replace(self.run, servers=servers, gate=None)
        return Results(run, self.samples, self.folder)

    def _over_rounds(
        self, rounds: pd.DataFrame, alpha: float = stats.ALPHA, tick: float = stats.TICK
    ) -> Estimate:
        """Of the column `log_ns`. Disturbed rounds give a rough figure if there is no other."""
        clean = rounds["log_ns"][~rounds["disturbed"]]
        if clean.empty:
            return Estimate(stats.estimate(rounds["log_ns"]).value, math.nan, math.nan)
        if self.run.columns.metric == "instructions":
            return stats.count_estimate(clean, alpha)
        return stats.estimate(clean, alpha, tick)

    @cached_property
    def turns(self) -> pd.DataFrame:
        """The median of each turn's samples, as `log_ns`."""
        samples = self.samples.assign(disturbed=self.samples.get("disturbed", 0) > 0)
        by_turn = samples.groupby([*self.keys, "server", "round", "turn"])
        turns = by_turn.agg({self.run.columns.cost: "median", "disturbed": "any"}).reset_index()
        turns["log_ns"] = np.log(turns.pop(self.run.columns.cost))
        return turns

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """One figure for each cell, server and round: `log_ns` and `ns_per_op`."""
        rounds = _medians(self.turns, [*self.keys, "server", "round"])
        return rounds.assign(**{self.run.columns.cost: np.exp(rounds["log_ns"])})

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each cell and server, with its interval over rounds."""
        names = [*self.keys, "server"]
        tick = stats.TICK if self.run.format_version > 1 else 0  # a folder keeps its figures
        rows = [
            (*key, *self._over_rounds(rounds, tick=tick).exp(), int((~rounds["disturbed"]).sum()))
            for key, rounds in self.rounds.groupby(names)
        ]
        table = pd.DataFrame(rows, columns=[*names, *self.run.columns.estimate, "rounds"])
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
        if len(pairs) and pairs["disturbed"].all():
            return Estimate(math.nan, math.nan, math.nan)
        return self._over_rounds(pairs).exp() if len(pairs) else None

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
            return {
                cell: self._over_rounds(rows, alpha) for cell, rows in rounds.groupby(self.keys)
            }

        if self.run.paired:
            return by_cell(self.paired_rounds(baseline, candidate))
        before, after = (by_cell(select(self.rounds, {"server": s})) for s in (baseline, candidate))
        return {cell: stats.difference(after[cell], before[cell]) for cell in before.keys() & after}

    @cached_property
    def alpha(self) -> float:
        """The error rate of each row of the comparison."""
        cells = len(self.turns[self.keys].drop_duplicates())
        return stats.cell_alpha(cells * len(self.pairs), self.run.sequential)

    def verdict(self, ratio: Estimate) -> str:
        return stats.verdict(ratio, self.run.margin, self.run.columns.directions)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """One row for each cell and pair of servers."""
        rows = []
        for pair in self.pairs:
            for cell, log_ratio in self._log_ratios(*pair, self.alpha).items():
                ratio = log_ratio.widened(self.least_half_width).exp()
                rows.append((*pair, *cell, *ratio, self.verdict(ratio)))
        table = pd.DataFrame(rows, columns=["baseline", "candidate", *self.keys, *RATIO, "verdict"])

        cost, unit = self.run.columns.cost, self.run.columns.unit
        costs = self.table[[*self.keys, "server", cost]]
        for side in ("baseline", "candidate"):
            table = table.merge(costs.rename(columns={"server": side, cost: f"{side}_{unit}"}))
        table["paired"] = self.run.paired
        for name in ("commit", "subject") if self.is_series else ():
            texts = {one.label: _as_text(getattr(one.origin, name)) for one in self.servers}
            table[name] = table["candidate"].map(texts)
        return self._in_order(table, "candidate")

    def _over_all_cells(self, rounds: pd.DataFrame, alpha: float) -> Estimate:
        """From the rounds that have every cell: a gate leaves off those that it has decided."""
        clean = rounds[~rounds["disturbed"]].groupby("round")["log_ns"]
        means = clean.mean()[clean.size() == len(rounds[self.keys].drop_duplicates())]
        if means.empty:
            return Estimate(0, math.nan, math.nan)
        return self._over_rounds(means.to_frame().assign(disturbed=False), alpha)

    def geometric_mean(self, baseline: str, candidate: str) -> Estimate:
        """Of a pair's ratios in all cells."""
        ratios = select(self.comparison, {"baseline": baseline, "candidate": candidate})["ratio"]
        if len(ratios) == 1:
            alpha = self.alpha
        else:
            alpha = stats.cell_alpha(len(self.pairs), self.run.sequential)
        if self.run.paired:
            spread = self._over_all_cells(self.paired_rounds(baseline, candidate), alpha)
        else:
            sides = (select(self.rounds, {"server": label}) for label in (candidate, baseline))
            spread = stats.difference(*(self._over_all_cells(side, alpha) for side in sides))
        centre = float(np.log(ratios).mean())
        half = spread.high - spread.value + self.least_half_width
        return Estimate(centre, centre, centre).widened(half).exp()

    def combination(self, weights: Sequence[float], cell: CellValues) -> Estimate:
        """A weighted sum of the servers' log costs in one cell, paired by turn."""
        turns = select(self.turns, dict(zip(self.keys, cell, strict=True)))
        weight = turns["server"].map(dict(zip(self.labels, weights, strict=True)))
        by_turn = turns.assign(log_ns=turns["log_ns"] * weight).groupby(["round", "turn"])
        sums = by_turn.agg({"log_ns": "sum", "disturbed": "any"}).reset_index()
        alpha = stats.cell_alpha(len(self.cells), self.run.sequential)
        return self._over_rounds(_medians(sums, ["round"]), alpha)

    def is_precise(self, precision: float) -> bool:
        if len(self.labels) == 1:
            return stats.is_precise(self.table["ns_low"], self.table["ns_high"], precision)
        reachable = (1 + precision) * math.exp(self.least_half_width) - 1
        table = self.comparison
        return stats.is_precise(table["ratio_low"], table["ratio_high"], reachable)
