"""Show one cell's cost by server function, or the difference between two servers."""

import argparse

from pin_bench.cli import options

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
    options.add_set_option(parser)
    options.add_out_option(parser)


def run(args: argparse.Namespace) -> int:
    from pin_bench.measure.profiler import profile
    from pin_bench.output.profile import present_profile

    return present_profile(profile(args))
