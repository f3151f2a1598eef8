"""Print a diff that puts a refcount design into a PostgreSQL source tree."""

import argparse
import sys

from pin_bench.cli.options import argument_type
from pin_bench.patching import designs


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "design",
        metavar="DESIGN",
        nargs="?",
        type=argument_type(designs.parse),
        default=designs.OURS,
        help=f"{', '.join(designs.names())} (default: {designs.OURS})",
    )
    parser.add_argument(
        "--source", required=True, metavar="DIR", help=f"{designs.SOURCE_HELP}; it is not changed"
    )


def run(args: argparse.Namespace) -> int:
    from pin_bench.patching import patch

    text = patch.diff(patch.open_tree(args.source), args.design)
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    return 0
