"""Show one cell's cost by server function, or the difference between two servers."""

import argparse

from pin_bench.cli import options, running
from pin_bench.console import say, show

TAKES_EXPERIMENT = True


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("servers", metavar="SERVER", nargs="*", help="one or two, as for compare")
    parser.add_argument("--server", action="append", default=[], help=argparse.SUPPRESS)
    parser.add_argument(
        "--perf-event",
        default="cycles",
        metavar="EVENT",
        help="what perf samples (default: cycles; cpu-clock needs no hardware counters)",
    )
    options.add_server_settings(parser)
    options.add_out_option(parser)
    running.add_png_option(parser)


def run(args: argparse.Namespace) -> int:
    from pin_bench import api
    from pin_bench.output.profile import write_profile

    experiment = options.read_options(args, args.experiment_class)
    servers = options.read_servers(args, [*args.servers, *args.server] or [None])
    folder = api.profile(experiment, servers, args.perf_event, args.out)
    summary = write_profile(folder, args.png)
    say(f"profile.csv, profile.txt and flame.svg are in {folder}")
    show(f"\n{summary.rstrip()}")
    return 0
