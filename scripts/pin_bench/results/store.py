"""The result folder: run.json and samples.csv, from which all else in it derives."""

import csv
import io
import json
import math
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, dropwhile
from pathlib import Path
from typing import Any, get_type_hints

import pandas as pd

from pin_bench import experiments
from pin_bench.errors import BenchError
from pin_bench.measure.experiment import Experiment
from pin_bench.results.tables import Results
from pin_bench.signals import uninterrupted

FORMAT_VERSION = 1
RUN_KEYS = {
    "experiment",
    "command",
    "seed",
    "status",
    "servers",
    "machine",
    "samples",
    "paired",
    "work",
}

# How far a spreadsheet's rounding may move a cell's samples, on average, as a log ratio.
ROUNDING_TOLERANCE = 0.002


def sample_columns(experiment: type[Experiment[Any]]) -> list[str]:
    cell = [*experiment.cell_type._fields, *experiment.fact_columns]
    return ["server", "round", "turn", *cell, "ns_per_op"]


def check_unused(folder: Path | None) -> None:
    if folder is not None and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise BenchError(f"{folder} is not empty, and results are never overwritten; name another")


def new_folder(asked: Path | None, name: str) -> Path:
    if asked is not None:
        check_unused(asked)
        asked.mkdir(parents=True, exist_ok=True)
        return asked
    stem = f"results/{time.strftime('%Y%m%d-%H%M%S')}-{name}"
    for attempt in count(1):
        folder = Path(stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


def discard_empty(folder: Path) -> None:
    """Remove a run that took no sample, so that the same command can be tried again."""
    for name in ("run.json", "samples.csv"):
        (folder / name).unlink()
    if not folder.is_symlink() and not folder.samefile(Path.cwd()):
        folder.rmdir()


def write_json(path: Path, content: dict[str, Any]) -> None:
    """All or nothing, even on a full disk."""
    partial = path.with_suffix(".partial")
    try:
        partial.write_text(json.dumps({"format_version": FORMAT_VERSION} | content, indent=2))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _series_name(server: str, cell: Sequence[Any]) -> str:
    return " ".join([server, *(v if isinstance(v, str) else f"{v:.12g}" for v in cell)])


class Recorder:
    """Writes a run as it goes. run.json counts and sums the rows that are safely in samples.csv."""

    def __init__(self, folder: Path, run: dict[str, Any]) -> None:
        experiment = experiments.named(run["experiment"])
        self.folder = folder
        self.run = dict(run)
        self._columns = sample_columns(experiment)
        self._cell = slice(3, 3 + len(experiment.cell_type._fields))
        self._rows: list[Sequence[Any]] = []
        self._unsaved: list[Sequence[Any]] = [self._columns]
        self._log_sums: dict[str, float] = defaultdict(float)
        # Of two runs given one folder, only the first gets it.
        (folder / "samples.csv").touch(exist_ok=False)
        self.save()

    def add(self, rows: Sequence[Sequence[Any]]) -> None:
        with uninterrupted():
            self._rows += rows
            self._unsaved += rows
            for row in rows:
                self._log_sums[_series_name(row[0], row[self._cell])] += math.log(row[-1])

    def save(self, status: str = "running") -> None:
        log_sums = {name: round(total, 4) for name, total in self._log_sums.items()}
        self.run |= {"status": status, "samples": {"rows": len(self._rows), "log_sums": log_sums}}
        try:
            with uninterrupted():
                with (self.folder / "samples.csv").open("a", encoding="utf-8", newline="") as file:
                    csv.writer(file, lineterminator="\n").writerows(self._unsaved)
                self._unsaved = []
                write_json(self.folder / "run.json", self.run)
        except OSError as error:
            raise OSError(
                f"cannot write to {self.folder}: {error.strerror}. The rounds saved before are "
                "kept; make room, and `report` will draw them."
            ) from error

    def results(self) -> Results:
        return Results(self.run, pd.DataFrame(self._rows, columns=self._columns))


def is_result_folder(name: str) -> bool:
    # Unlike pathlib, os.path raises nothing for a name that could not be a path.
    return os.path.isfile(os.path.expanduser(f"{name}/run.json"))  # noqa: PTH111, PTH113


def read_run(folder: Path) -> dict[str, Any]:
    path = folder / "run.json"
    if not path.is_file():
        raise BenchError(f"{folder} is not a result folder: it has no run.json")
    try:
        run = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise BenchError(f"{path} is damaged: {error}") from error
    if run.get("format_version") != FORMAT_VERSION:
        raise BenchError(
            f"{path} has format version {run.get('format_version')}, and this pin_bench reads "
            f"{FORMAT_VERSION}; upgrade pin_bench"
        )
    return run


def _read_cells(path: Path) -> pd.DataFrame:
    """The file as text, from its header on, however a spreadsheet has saved it again."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        text = "".join(dropwhile(lambda line: "ns_per_op" not in line.lower(), lines))
        if not text:
            raise ValueError("no header names the column ns_per_op")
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


def _read_samples(path: Path, run: dict[str, Any]) -> pd.DataFrame:
    experiment = experiments.named(run["experiment"])
    columns = sample_columns(experiment)
    table = _read_cells(path)
    if missing := [name for name in columns if name not in table]:
        raise BenchError(f"{path} has lost the column {', '.join(missing)}; restore the original")

    # A run that was killed may have written rows that it had no time to count.
    rows = run["samples"]["rows"]
    table = table[columns].head(rows if run["status"] == "running" else len(table)).copy()
    if len(table) != rows:
        raise BenchError(f"{path} has {len(table)} samples, not the run's {rows}; restore it")

    types = {"server": str} | get_type_hints(experiment.cell_type)
    for name in columns:
        if types.get(name) is not str:
            # Either decimal mark reads; the sum below catches a thousands separator.
            numbers = pd.to_numeric(table[name].str.replace(",", "."), errors="coerce")
            bad = table[name][numbers.isna() & (table[name] != "nan")]
            if len(bad):
                raise BenchError(f"{path} has {bad.iloc[0]!r} where {name} needs a number")
            table[name] = numbers
    if strangers := set(table["server"]) - {server["label"] for server in run["servers"]}:
        raise BenchError(f"{path} names a server {min(strangers)!r} that run.json does not")
    return table


def _check_values(path: Path, results: Results) -> None:
    written = results.run["samples"]["log_sums"]
    found: dict[str, list[float]] = defaultdict(list)
    for server, *cell, ns in results.samples[["server", *results.keys, "ns_per_op"]].to_numpy():
        found[_series_name(server, cell)].append(math.log(ns) if ns > 0 else math.inf)

    for name, logs in found.items():
        if not abs(sum(logs) - written.get(name, math.inf)) <= ROUNDING_TOLERANCE * len(logs):
            raise BenchError(
                f"the values in {path} are not those that the run wrote; a spreadsheet may have "
                "rounded them or misread their decimal marks. Restore the original."
            )


def load(folder: Path) -> Results:
    run = read_run(folder)
    if "parts" in run:
        raise BenchError(f"{folder} holds several experiments; name one of its subfolders")
    if missing := RUN_KEYS - run.keys():
        raise BenchError(f"{folder / 'run.json'} is damaged: no {', '.join(sorted(missing))}")
    if run["experiment"] not in experiments.names():
        raise BenchError(f"{folder} is of the experiment {run['experiment']!r}; upgrade pin_bench")
    if run["samples"]["rows"] == 0:
        raise BenchError(f"{folder} holds no samples: its run ended before it took any")
    results = Results(run, _read_samples(folder / "samples.csv", run))
    _check_values(folder / "samples.csv", results)
    return results
