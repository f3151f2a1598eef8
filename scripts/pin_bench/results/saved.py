"""Comparing result folders that were measured at different times."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pin_bench.errors import BenchError
from pin_bench.measure.runner import command_line
from pin_bench.output.report import present
from pin_bench.results import store
from pin_bench.results.tables import Results
from pin_bench.servers.target import distinct_labels


def _common_cells(runs: Sequence[Results], args: argparse.Namespace) -> pd.DataFrame:
    """The cells in every run, narrowed by options such as --pins and --layers."""
    keys = runs[0].keys
    cells = runs[0].samples[keys].drop_duplicates()
    for other in runs[1:]:
        cells = cells.merge(other.samples[keys].drop_duplicates())
    for key in keys:
        wanted = getattr(args, key, None) or getattr(args, f"{key}s", None)
        if isinstance(wanted, list):
            cells = cells[cells[key].isin(wanted)]
    if cells.empty:
        raise BenchError("the folders have no cell in common; run them with the same options")
    return cells


def _check_equal_work(
    folders: Sequence[Path], runs: Sequence[Results], cells: pd.DataFrame
) -> None:
    def work(results: Results) -> dict[str, object]:
        table = cells.merge(results.table)
        facts = {name: list(map(int, table[name])) for name in results.experiment.work_facts}
        return {**facts, **results.run["work"]}

    base = work(runs[0])
    for folder, other in zip(folders, map(work, runs), strict=True):
        if names := [name for name in base | other if base.get(name) != other.get(name)]:
            raise BenchError(
                f"{folders[0]} and {folder} did different work: they differ in "
                f"{', '.join(names)}; run them with the same options and pool size"
            )


def compare_saved(folders: Sequence[Path], args: argparse.Namespace) -> int:
    """Join the folders' samples in a new one, marked as unpaired, and report on that."""
    if args.settings:
        raise BenchError("--set cannot change a result that is already saved")
    runs = [store.load(folder) for folder in folders]
    for folder, results in zip(folders, runs, strict=True):
        if len(results.labels) > 1:
            raise BenchError(f"{folder} is itself a comparison; use `report` on it")
        if results.experiment is not runs[0].experiment:
            raise BenchError(f"{folder} and {folders[0]} are of different experiments")

    cells = _common_cells(runs, args)
    _check_equal_work(folders, runs, cells)
    labels = distinct_labels([str(folder) for folder in folders])
    servers, rows = [], []
    for label, results in zip(labels, runs, strict=True):
        samples = results.samples.merge(cells).assign(server=label)
        rows += list(samples.itertuples(index=False, name=None))
        servers.append(
            results.servers[0]
            | {"label": label, "machine": results.run["machine"], "command": results.run["command"]}
            | {"status": results.run["status"]}
        )

    inherited = "experiment", "seed", "started", "machine", "notes", "work"
    run = {key: runs[0].run[key] for key in inherited}
    run |= {"command": command_line(args, None), "servers": servers, "skipped": []}
    run |= {"paired": False, "margin": args.margin, "cells": cells.to_dict("split")["data"]}

    recorder = store.Recorder(store.new_folder(args.out, "compare"), run)
    recorder.add(rows)
    recorder.save("finished")
    return present(recorder.folder, recorder.results(), args.fail_above)
