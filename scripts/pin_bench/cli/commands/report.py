"""Redraw a result folder's tables, plots and report, with no server."""

import argparse
from pathlib import Path

from pin_bench.cli import running


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "--baseline",
        metavar="N|LABEL",
        help="in a comparison, the server to compare the others with (default: the first)",
    )
    running.add_png_option(parser)


def run(args: argparse.Namespace) -> int:
    running.present(args.folder, args.png, args.baseline)
    return 0
