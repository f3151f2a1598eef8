"""Whether `compare` sees real patches to PostgreSQL 18, and how soon after an edit."""

import argparse
import re
import secrets
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from harness import EIGHT_CELLS, compare, run_driver
from pin_bench import api
from pin_bench.servers.debian import debian_source

BUFMGR = "src/backend/storage/buffer/bufmgr.c"


def edit(base: Path, tree: Path, pattern: str, replacement: str) -> None:
    """Make the tree differ from the base by one line, which no cache has seen."""
    replacement += f" /* {secrets.token_hex(4)} */"
    text, count = re.subn(pattern, replacement, (base / BUFMGR).read_text(), flags=re.MULTILINE)
    assert count == 1
    (tree / BUFMGR).write_text(text)


def main(args: argparse.Namespace) -> None:
    base = args.source or debian_source(18)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tree = shutil.copytree(base, folder / "tree")
        run_driver("compare", base, tree, "--pins", 1, "--rounds", 1, "--out", folder / "warm")

        edit(base, tree, r"(define REFCOUNT_ARRAY_ENTRIES) \d+", r"\1 16")
        cost = run_driver("compare", base, tree, *EIGHT_CELLS.words(), "--out", folder / "slots")
        print(f"From a one-line edit to a verdict on 8 cells: {cost.seconds:.1f} s")
        print((folder / "slots/compare.txt").read_text())
        table = api.load(folder / "slots").comparison
        print("16 slots, at 12 pins:", *table[table["pins"] == 12]["verdict"])

        # Each multiplication waits for the one before, and the lookup for the last.
        chain = 'asm volatile("imul $1, %0, %0" : "+r"(blockNum));' * args.multiplications
        edit(base, tree, r"^ReadBuffer\(.*\n\{", rf"\g<0> {chain}")
        runs = pd.concat(
            compare(EIGHT_CELLS, [str(base), str(tree)], api.Sizing()).comparison
            for _ in range(args.runs)
        )
        runs["slower"] = runs["verdict"] == "slower"
        print(f"\nA delay in ReadBuffer(): mean ratio, and runs of {args.runs} that say slower")
        print(runs.groupby(["pattern", "pins"]).agg({"ratio": "mean", "slower": "sum"}).round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="a tree of 18 (default: Debian's)")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--multiplications", type=int, default=10, help="the delay; x86 only")
    main(parser.parse_args())
