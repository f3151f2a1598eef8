"""What the commands that measure have in common: their options, output and exit code."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pin_bench.cli import options
from pin_bench.console import say, show
from pin_bench.errors import BenchError
from pin_bench.measure.sizing import Judging, Sizing
from pin_bench.servers.spec import ServerSpec

if TYPE_CHECKING:
    from pin_bench.results.tables import Results

GATE_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}


def add_png_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--png", action="store_true", help="write each plot as a PNG file too")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_png_option(parser)
    options.add_out_option(parser)
    options.add_options(parser, Sizing, "how long to run")
    options.add_server_settings(parser)


def present(folder: Path, png: bool, baseline: str | None = None) -> None:
    from pin_bench import api

    summary = api.report(folder, png, baseline)
    say(f"Tables, plots and report.html are in {folder}")
    show(f"\n{summary.rstrip()}")


def measure_and_present(args: argparse.Namespace, measure: Callable[[], Results]) -> int:
    from pin_bench import api

    try:
        results = measure()
    except api.Unfinished as stop:
        say(f"The samples taken so far are kept in {stop.results.folder}")
        present(stop.results.folder, args.png)
        raise stop.cause from None
    present(results.folder, args.png)
    return GATE_EXIT_CODES[results.run.gate.outcome] if results.run.gate else 0


def add_experiment_options(parser: argparse.ArgumentParser) -> None:
    """For the command that has an experiment's name."""
    options.add_server_option(parser)
    add_run_options(parser)


def run_experiment(args: argparse.Namespace) -> int:
    from pin_bench import api

    experiment = options.read_options(args, args.experiment_class)
    (server,) = options.read_servers(args, [args.server])
    sizing = options.read_options(args, Sizing)
    return measure_and_present(args, lambda: api.run(experiment, server, sizing, args.out))


def run_all(args: argparse.Namespace, servers: Sequence[ServerSpec], judging: Judging) -> int:
    from pin_bench import api
    from pin_bench.results import folders

    folders.check_unused(args.out)
    folder = args.out or folders.dated_name("all")
    try:
        suite = api.run_all(servers, options.read_options(args, Sizing), judging, folder)
    finally:
        if any(folder.glob("*/run.json")):
            present(folder, args.png)
    if suite.failures:
        raise BenchError(f"{', '.join(suite.failures)} failed, as shown above")
    return GATE_EXIT_CODES[suite.gate or "passed"]
