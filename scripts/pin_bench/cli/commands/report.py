"""Redraw a result folder's tables, plots and report, with no server."""

import argparse
from pathlib import Path


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")


def run(args: argparse.Namespace) -> int:
    from pin_bench.cli.suite import present_suite
    from pin_bench.output.report import present
    from pin_bench.results import store

    if "parts" in store.read_run(args.folder):
        return present_suite(args.folder)
    return present(args.folder, store.load(args.folder))
