"""Run every experiment briefly, into one report."""

import argparse

from pin_bench.cli import options, running
from pin_bench.errors import BenchError
from pin_bench.measure.sizing import Sizing


def add_options(parser: argparse.ArgumentParser) -> None:
    running.add_experiment_options(parser)
    parser.epilog = "--time-limit is for each experiment, and by default 12 seconds."


def run(args: argparse.Namespace) -> int:
    from pin_bench import api
    from pin_bench.results import folders

    (server,) = options.read_servers(args, [args.server])
    folders.check_unused(args.out)
    folder = args.out or folders.dated_name("all")
    try:
        suite = api.run_all(server, options.read_options(args, Sizing), folder)
    finally:
        if any(folder.glob("*/run.json")):
            running.present(folder, args.png)
    if suite.failures:
        raise BenchError(f"{', '.join(suite.failures)} failed, as shown above")
    return 0
