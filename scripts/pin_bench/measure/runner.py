"""One run from end to end: servers, scheduler, result folder, report."""

import argparse
import secrets
import shlex
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pin_bench.console import progress, say
from pin_bench.errors import BenchError, redact
from pin_bench.measure.experiment import Cell, Experiment, describe
from pin_bench.measure.scheduler import Lineup, Plan, Scheduler
from pin_bench.measure.settings import with_settings
from pin_bench.results import store
from pin_bench.results.tables import Results
from pin_bench.servers.existing import is_connection_string, public_form
from pin_bench.servers.launcher import Launcher
from pin_bench.servers.machine import describe_machine
from pin_bench.servers.target import Target, resolve

DEFAULT_MARGIN = 0.02


class Unfinished(Exception):
    """A run ended early, and its folder holds what it had taken."""

    def __init__(self, folder: Path, cause: BaseException) -> None:
        self.folder = folder
        self.cause = cause


def command_line(args: argparse.Namespace, seed: int | None) -> str:
    """The command that repeats the run, with no password and no --out."""
    words = ["pin-bench"]
    arguments = iter(args.argv)
    for argument in arguments:
        option, _, value = argument.partition("=")
        if option in ("--out", "--set", "--server"):
            value = value or next(arguments, "")
            if option == "--server" and is_connection_string(value.strip()):
                value = public_form(value.strip())
            words += [] if option == "--out" else [option, redact(value)]
        elif is_connection_string(argument.strip()):
            words.append(public_form(argument.strip()))
        else:
            words.append(argument)
    if seed is not None and args.seed is None:
        words += ["--seed", str(seed)]
    return shlex.join(words)


def line_up(
    experiment: Experiment[Any], wanted: Sequence[Cell], launcher: Launcher
) -> tuple[list[Lineup], dict[Cell, str]]:
    """Start and prepare the servers. Also returns the cells left out, each with its reason."""
    by_needs = defaultdict(list)
    for cell in wanted:
        by_needs[frozenset(experiment.settings(cell).items())].append(cell)

    lineups, skipped = [], {}
    for needs, cells in by_needs.items():
        servers = launcher.start(dict(needs))
        for server in servers:
            with server.explained("preparing"):
                experiment.prepare(server, cells)
        for cell in cells:
            for server in servers:
                if reason := experiment.unfit(server, cell):
                    skipped[cell] = reason
        if fit := [cell for cell in cells if cell not in skipped]:
            lineups.append(Lineup(servers, fit))

    if not lineups:
        reasons = "; ".join(sorted(set(skipped.values())))
        raise BenchError(f"no cell can be measured: {reasons}")
    return lineups, skipped


def measure(
    experiment: Experiment[Any], names: Sequence[str | Target | None], args: argparse.Namespace
) -> tuple[Path, Results]:
    """Measure the named servers into a new result folder."""
    store.check_unused(args.out)
    cells = experiment.cells()  # bad options are refused before any build
    targets = resolve(with_settings(names, args.settings))
    seed = secrets.randbelow(1_000_000) if args.seed is None else args.seed

    with ExitStack() as stack:
        launcher = Launcher(targets, stack)
        seconds = args.time_limit or experiment.default_seconds()
        plan = Plan(seed, args.precision, time.monotonic(), seconds, args.rounds)
        lineups, skipped = line_up(experiment, cells, launcher)

        run: dict[str, Any] = {
            "experiment": experiment.name(),
            "command": command_line(args, seed),
            "seed": seed,
            "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "machine": describe_machine(),
            "servers": [
                {"label": server.label, "restarted": server.throwaway} | server.info
                for server in lineups[0].servers
            ],
            "paired": True,
            "precision": plan.precision,
            "margin": getattr(args, "margin", DEFAULT_MARGIN),
            "cells": [cell for lineup in lineups for cell in lineup.cells],
            "skipped": [{"cell": describe(cell), "reason": why} for cell, why in skipped.items()],
            "notes": experiment.notes,
            "work": experiment.work,
        }
        name = "compare" if len(targets) > 1 else experiment.name()
        recorder = store.Recorder(store.new_folder(args.out, name), run)
        say(f"Measuring {len(run['cells'])} cells into {recorder.folder}")

        try:
            with progress() as show:
                stopped_by = Scheduler(experiment, lineups, plan, recorder, show).run()
        except (KeyboardInterrupt, BenchError) as cause:
            recorder.save("failed" if isinstance(cause, BenchError) else "interrupted")
            raise Unfinished(recorder.folder, cause) from None
        seconds_taken = round(time.monotonic() - plan.started, 1)
        recorder.run |= {"stopped_by": stopped_by, "seconds": seconds_taken}
        recorder.save("finished")
    return recorder.folder, recorder.results()


def run_and_report(
    experiment: Experiment[Any], names: Sequence[str | Target | None], args: argparse.Namespace
) -> int:
    """Measure, write the report, and return the exit code."""
    from pin_bench.output.report import present

    try:
        folder, results = measure(experiment, names, args)
    except Unfinished as stop:
        if store.read_run(stop.folder)["samples"]["rows"]:
            say(f"The samples taken so far are kept in {stop.folder}")
            present(stop.folder, store.load(stop.folder))
        else:
            store.discard_empty(stop.folder)
        raise stop.cause from None
    return present(folder, results, getattr(args, "fail_above", None))
