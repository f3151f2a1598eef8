"""Find the commit that made a pin slower, or faster."""

import argparse

from pin_bench.cli import options, running
from pin_bench.measure.sizing import Searching

TAKES_EXPERIMENT = True


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("range", metavar="DIR@GOOD..BAD", help="a git repository and two commits")
    options.add_options(parser, Searching, "how to search")
    options.add_out_option(parser)
    running.add_png_option(parser)
    options.add_server_settings(parser)


def run(args: argparse.Namespace) -> int:
    from pin_bench import api

    experiment = options.read_options(args, args.experiment_class)
    (commits,) = options.read_servers(args, [args.range])
    folder = api.bisect(experiment, commits, options.read_options(args, Searching), args.out)
    running.present(folder, args.png)
    return 0
