"""Run every experiment briefly, into one report."""

import argparse

from pin_bench.cli import options

SECONDS_EACH = 12


def add_options(parser: argparse.ArgumentParser) -> None:
    options.add_server_option(parser)
    options.add_run_options(parser, f"for each experiment, default {SECONDS_EACH}")
    parser.set_defaults(time_limit=SECONDS_EACH)


def run(args: argparse.Namespace) -> int:
    from pin_bench.cli.suite import run_suite

    return run_suite(args)
