"""Tell whether servers, or saved result folders, differ from the first."""

import argparse
from pathlib import Path

from pin_bench.cli import options
from pin_bench.errors import BenchError

TAKES_EXPERIMENT = True


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "baseline", metavar="BASE", help=f"{options.SERVER_HELP}; or a result folder"
    )
    parser.add_argument("candidates", metavar="CANDIDATE", nargs="+", help="likewise")
    options.add_verdict_options(parser)
    options.add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    from pin_bench.measure.runner import run_and_report
    from pin_bench.results import store
    from pin_bench.results.saved import compare_saved

    names = [args.baseline, *args.candidates]
    saved = [name for name in names if store.is_result_folder(name)]
    if not saved:
        return run_and_report(args.experiment_class(args, comparing=True), names, args)
    if len(saved) < len(names):
        raise BenchError(
            f"{saved[0]} is a result folder, and not all the others are; "
            "compare servers with servers, or folders with folders"
        )
    return compare_saved([Path(name).expanduser() for name in names], args)
