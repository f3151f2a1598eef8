"""Print the patch series, or a refcount design, for a PostgreSQL source tree."""

import argparse
import sys
from pathlib import Path

from pin_bench.cli.options import argument_type
from pin_bench.errors import BenchError
from pin_bench.patching import designs
from pin_bench.values import choice, list_of


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "design",
        metavar="DESIGN",
        nargs="?",
        type=argument_type(designs.parse),
        default=designs.OURS,
        help=f"{', '.join(designs.names())} (default: {designs.OURS}, the series)",
    )
    parser.add_argument(
        "--source", required=True, metavar="DIR", help=f"{designs.SOURCE_HELP}; it is not changed"
    )
    parser.add_argument(
        "--steps",
        metavar="LIST",
        type=argument_type(list_of(choice(designs.STEPS))),
        help=f"the commits of the series to keep (default: {','.join(designs.STEPS)})",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="write a numbered file for each commit in this new or empty folder, and print no mbox",
    )


def run(args: argparse.Namespace) -> int:
    from pin_bench.patching import mail, patch

    tree = patch.open_tree(args.source)
    mails = mail.mails(tree, patch.commits(tree, args.design, args.steps))
    files = {name: text.encode(errors="surrogateescape") for name, text in mails.items()}
    if args.out is None:
        sys.stdout.buffer.write(b"".join(files.values()))
    else:
        _write(files, args.out.expanduser())
    return 0


def _write(files: dict[str, bytes], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise BenchError(f"{folder} is not empty; give --out a new folder")
        for name, text in files.items():
            (folder / name).write_bytes(text)
            print(folder / name)
    except OSError as error:
        raise BenchError(f"cannot write in {folder}: {error.strerror}") from None
