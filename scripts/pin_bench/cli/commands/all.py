"""Run every experiment briefly, into one report."""

import argparse

from pin_bench.cli import options, running
from pin_bench.measure.sizing import Judging


def add_options(parser: argparse.ArgumentParser) -> None:
    running.add_experiment_options(parser)
    parser.epilog = "--time-limit is for each experiment, and by default 12 seconds."


def run(args: argparse.Namespace) -> int:
    return running.run_all(args, options.read_servers(args, [args.server]), Judging())
