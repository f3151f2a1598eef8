"""Private refcount designs side by side: tables alone, or with --source in real servers."""

import argparse

from pin_bench.cli import options, running
from pin_bench.errors import BenchError
from pin_bench.measure.sizing import Judging, Sizing
from pin_bench.patching import designs


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        metavar="DIR",
        help=f"build a server for each design, and compare them with {designs.SOURCE_HELP}",
    )
    options.add_options(parser, Judging, "verdicts, with --source")
    running.add_experiment_options(parser)


def run(args: argparse.Namespace) -> int:
    from pin_bench import api

    if args.source is None:
        if args.fail_above is not None:
            raise BenchError("--fail-above judges servers, so it needs --source")
        return running.run_experiment(args)
    if args.server:
        raise BenchError("--server is for the tables alone, and cannot go with --source")

    chosen = options.read_options(args, args.experiment_class)
    (source,) = options.read_servers(args, [args.source])
    sizing, judging = options.read_options(args, Sizing), options.read_options(args, Judging)
    return running.measure_and_present(
        args, lambda: api.compare_designs(chosen, source, sizing, judging, args.out)
    )
