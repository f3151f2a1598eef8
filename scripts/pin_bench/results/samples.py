"""Reading samples.csv, even after a spreadsheet has saved it again."""

import io
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any

import pandas as pd

from pin_bench.errors import BenchError
from pin_bench.results.record import Run

# How far a spreadsheet's rounding may move a cell's samples, on average, as a log ratio.
ROUNDING_TOLERANCE = 0.002
NO_VALUE = ("", "nan", "na")  # as programs write a fact that does not apply


def series_name(server: str, cell: Sequence[Any]) -> str:
    """The key of a sum in run.json."""
    return " ".join([server, *(v if isinstance(v, str) else f"{v:.12g}" for v in cell)])


def _read_text(path: Path, cost: str) -> pd.DataFrame:
    """The file as text, from its header on."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        text = "".join(dropwhile(lambda line: cost not in line.lower(), lines))
        if not text:
            raise ValueError(f"no header names the column {cost}")
        separator = max(",;\t|", key=text.partition("\n")[0].count)
        table = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
            index_col=False,
        )
    except ValueError as error:
        raise BenchError(f"cannot read {path}: {error}; save it as CSV in UTF-8") from error
    table = pd.DataFrame({name.strip().lower(): table[name].str.strip() for name in table.columns})
    return table[table.ne("").any(axis="columns")]


def _check_values(path: Path, run: Run, table: pd.DataFrame) -> None:
    found: dict[str, list[float]] = defaultdict(list)
    for server, *cell, ns in table[["server", *run.columns.keys, run.columns.cost]].to_numpy():
        found[series_name(server, cell)].append(math.log(ns) if ns > 0 else math.inf)

    for name, logs in found.items():
        written = run.samples.log_sums.get(name, math.inf)
        if not abs(sum(logs) - written) <= ROUNDING_TOLERANCE * len(logs):
            raise BenchError(
                f"the values in {path} are not those that the run wrote; a spreadsheet may have "
                "rounded them or misread their decimal marks. Restore the original."
            )


def read_samples(path: Path, run: Run) -> pd.DataFrame:
    columns = run.columns.of_samples
    table = _read_text(path, run.columns.cost)
    if missing := [name for name in columns if name not in table]:
        raise BenchError(f"{path} has lost the column {', '.join(missing)}; restore the original")

    # A run that was killed may have written rows that it had no time to count.
    rows = run.samples.rows
    table = table[columns].head(rows if run.status == "running" else len(table)).copy()
    if len(table) != rows:
        raise BenchError(f"{path} has {len(table)} samples, not the run's {rows}; restore it")

    for name in columns:
        if name != "server" and run.columns.keys.get(name) != "text":
            # Either decimal mark reads; the sums catch a thousands separator.
            numbers = pd.to_numeric(table[name].str.replace(",", "."), errors="coerce")
            absent = table[name].str.lower().isin(NO_VALUE if name in run.columns.facts else ())
            if len(bad := table[name][numbers.isna() & ~absent]):
                raise BenchError(f"{path} has {bad.iloc[0]!r} where {name} needs a number")
            table[name] = numbers
    if strangers := set(table["server"]) - {server.label for server in run.servers}:
        raise BenchError(f"{path} names a server {min(strangers)!r} that run.json does not")
    _check_values(path, run, table)
    return table
