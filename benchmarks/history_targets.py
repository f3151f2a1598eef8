"""Whether `bisect` names the right commit, how soon a series is judged, and how counts repeat.

RUNS in the environment sets how often a part is repeated.
"""

import math
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import pandas as pd

from harness import EIGHT_CELLS, busy_loops, compare, run_driver, run_parts
from pin_bench import api
from pin_bench.console import say
from pin_bench.experiments.sweep.experiment import Sweep
from pin_bench.results import bisection
from pin_bench.servers.debian import debian_source
from pin_bench.servers.target import resolve

RUNS = int(os.environ.get("RUNS", "10"))
BUSY_LOOPS = 3
BUFMGR = "src/backend/storage/buffer/bufmgr.c"
READ_BUFFER = "\nReadBuffer(Relation reln, BlockNumber blockNum)\n{"
SLOTS = "define REFCOUNT_ARRAY_ENTRIES "

COMMITS, CULPRIT, BROKEN = 30, 19, 15  # the search tries the broken one first
SLOWDOWN = 0.05
CALIBRATIONS = 4
ONE_CELL = Sweep(pins=[1], patterns=["fifo"])


class History:
    """A git repository of PostgreSQL 18, whose commits edit the buffer manager."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree
        shutil.copytree(debian_source(18), tree, ignore=shutil.ignore_patterns("sgml"))
        self.git("init", "--quiet")
        self.git("add", "--all")
        self.base = self.commit("Import PostgreSQL 18")

    def git(self, *arguments: str) -> str:
        settings = ["-c", "user.name=pin_bench", "-c", "user.email=pin_bench@example.org"]
        command = ["git", "-C", str(self.tree), *settings, "-c", "gc.auto=0", *arguments]
        return subprocess.check_output(command, text=True).strip()

    def commit(self, subject: str, old: str = "", new: str = "") -> str:
        text = (self.tree / BUFMGR).read_text()
        assert old in text
        (self.tree / BUFMGR).write_text(text.replace(old, new, 1))
        self.git("commit", "--quiet", "--no-gpg-sign", "--all", "--message", subject)
        return self.git("rev-parse", "HEAD")

    def harmless(self, number: int, moving: bool = False) -> str:
        """A comment; or an unused function, which moves the code after it and so can cost time."""
        function = f"int unused_{number}(void); int unused_{number}(void) {{ return {number}; }}"
        text, place = function if moving else f"/* {number} */", "/*\n * ReadBuffer -- "
        return self.commit(f"Make harmless edit {number}", place, f"{text}\n{place}")

    def delay(self, multiplications: int) -> str:
        """Each multiplication waits for the one before, and the lookup for the last. x86 only."""
        chain = 'asm volatile("imul $1, %0, %0" : "+r"(blockNum));' * multiplications
        return self.commit("Delay ReadBuffer()", READ_BUFFER, READ_BUFFER + chain)


@contextmanager
def new_history() -> Iterator[History]:
    with tempfile.TemporaryDirectory() as folder:
        yield History(Path(folder, "postgres"))


def calibrated_delay(history: History) -> int:
    """The number of multiplications that slows a pin by SLOWDOWN on this machine."""
    losses: dict[int, float] = {}
    count = 12
    while count not in losses and len(losses) < CALIBRATIONS:
        servers = [f"{history.tree}@{commit}" for commit in (history.base, history.delay(count))]
        table = compare(ONE_CELL, servers, api.Sizing(rounds=30)).comparison
        losses[count] = table["ratio"].iloc[0] - 1
        history.git("reset", "--quiet", "--hard", history.base)
        if abs(losses[count] - SLOWDOWN) < SLOWDOWN / 10:
            break
        # The processor hides the first few, so the loss grows faster than their number.
        count = max(1, round(count * math.sqrt(SLOWDOWN / max(losses[count], 0.01))))
    return min(losses, key=lambda tried: abs(losses[tried] - SLOWDOWN))


def _bisect(loops: int, moving: bool = False) -> None:
    with new_history() as history:
        multiplications, right = calibrated_delay(history), 0
        seconds, ratios = [], []
        for run in range(RUNS):
            # New code each time, so that only the first commit's build is cached.
            history.git("reset", "--quiet", "--hard", history.base)
            salt = int.from_bytes(os.urandom(2), "big") * 100
            for number in range(1, COMMITS + 1):
                if number == CULPRIT:
                    culprit = history.delay(multiplications)
                elif number == BROKEN:
                    history.commit("Break the build", "", "#error broken\n")
                elif number == BROKEN + 1:
                    history.commit("Mend the build", "#error broken\n", "")
                else:
                    history.harmless(salt + number, moving)

            out, span = history.tree.parent / f"run-{run}", f"{history.tree}@{history.base}..HEAD"
            with busy_loops(loops):
                cost = run_driver("bisect", span, *ONE_CELL.words(), "--out", out)
            record = bisection.load(out)
            right += record.culprit == culprit
            seconds.append(cost.seconds)
            ratios.append(record.steps[0].whole.ratio)
            say(f"{(out / 'bisect.txt').read_text()}\nIt took {cost.seconds:.0f} s.")
        print(
            f"Beside {loops} busy loops, among {COMMITS} commits that "
            f"{'move code' if moving else 'edit comments'}, `bisect` named the right one in "
            f"{right} runs of {RUNS}. It slowed a pin by {median(ratios) - 1:.1%}. A search took "
            f"{median(seconds):.0f} s with its builds, and at most {max(seconds):.0f} s."
        )


def bisect() -> None:
    _bisect(0)


def bisect_busy() -> None:
    _bisect(BUSY_LOOPS)


def bisect_moved_code() -> None:
    _bisect(0, moving=True)


def series() -> None:
    with new_history() as history:
        history.commit("Give the refcount array 16 slots", f"{SLOTS}8", f"{SLOTS}16")
        history.harmless(1)
        history.delay(8)
        history.harmless(2)
        span, out = f"{history.tree}@{history.base}..HEAD", history.tree.parent / "series"
        resolve([span])
        cost = run_driver("compare", span, *EIGHT_CELLS.words(), "--out", out)
        say((out / "compare.txt").read_text())
        results = api.load(out)
        table = results.comparison
        own = table[(table["baseline"] == results.labels[1])]["verdict"]
        print(f"A series of 4 patches on 8 cells took {cost.seconds:.0f} s after the builds.")
        tally = ", ".join(f"{count} {name}" for name, count in own.value_counts().items())
        print(f"The cells of a harmless patch between two that matter: {tally}.")


def instructions() -> None:
    cells, counts = Sweep(pins=[12], patterns=["fifo", "random"]), []
    for loops in (0, BUSY_LOOPS):
        with busy_loops(loops), tempfile.TemporaryDirectory() as out:
            judging = api.Judging(metric="instructions")
            counts.append(api.compare(cells, ["18", "18"], judging=judging, out=out).samples)
    both = pd.concat(counts)
    extremes = both.groupby("pattern")["instructions_per_op"].agg(["min", "max"])
    spread = (extremes["max"] / extremes["min"] - 1).max()
    print(f"Counts of instructions, alone and beside busy loops, differed by {spread:.5%}.")


if __name__ == "__main__":
    run_parts(bisect, bisect_busy, bisect_moved_code, series, instructions)
