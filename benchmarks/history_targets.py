"""Whether `bisect` names the right commit, how soon a series is judged, and how counts repeat.

RUNS in the environment sets how often a part is repeated.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import EIGHT_CELLS, busy_loops, compare, run_driver, run_parts
from pin_bench import api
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
SLOWDOWN = 1.05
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

    def harmless(self, number: int) -> str:
        """It moves the code after it, as any real commit does."""
        function = f"int unused_{number}(void); int unused_{number}(void) {{ return {number}; }}\n"
        place = "/*\n * ReadBuffer -- "
        return self.commit(f"Add unused function {number}", place, function + place)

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
    trial = 8
    servers = [f"{history.tree}@{commit}" for commit in (history.base, history.delay(trial))]
    ratio = compare(ONE_CELL, servers, api.Sizing(rounds=20)).comparison["ratio"].iloc[0]
    history.git("reset", "--quiet", "--hard", history.base)
    return max(1, round(trial * (SLOWDOWN - 1) / max(ratio - 1, 0.01)))


def _bisect(loops: int) -> None:
    with new_history() as history:
        multiplications, right = calibrated_delay(history), 0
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
                    history.harmless(salt + number)

            out, span = history.tree.parent / f"run-{run}", f"{history.tree}@{history.base}..HEAD"
            with busy_loops(loops):
                cost = run_driver("bisect", span, *ONE_CELL.words(), "--out", out)
            record = bisection.load(out)
            right += record.culprit == culprit
            if run == 0 or record.culprit != culprit:
                print((out / "bisect.txt").read_text())
            print(
                f"ends {record.steps[0].whole.ratio:.3f}, {len(record.steps)} steps, "
                f"{cost.seconds:.0f} s, {'right' if record.culprit == culprit else 'WRONG'}",
                flush=True,
            )
        print(f"Beside {loops} busy loops: the right culprit in {right} runs of {RUNS}")


def bisect() -> None:
    _bisect(0)


def bisect_busy() -> None:
    _bisect(BUSY_LOOPS)


def series() -> None:
    with new_history() as history:
        history.commit("Give the refcount array 16 slots", f"{SLOTS}8", f"{SLOTS}16")
        history.harmless(1)
        history.delay(8)
        history.harmless(2)
        span, out = f"{history.tree}@{history.base}..HEAD", history.tree.parent / "series"
        resolve([span])
        cost = run_driver("compare", span, *EIGHT_CELLS.words(), "--out", out)
        print((out / "compare.txt").read_text())
        results = api.load(out)
        table = results.comparison
        own = table[(table["baseline"] == results.labels[1])]["verdict"]
        print(f"4 patches on 8 cells: {cost.seconds:.0f} s after the builds")
        print(f"The harmless patch 2: {own.value_counts().to_dict()}")


def instructions() -> None:
    cells, counts = Sweep(pins=[12], patterns=["fifo", "random"]), []
    for loops in (0, BUSY_LOOPS):
        with busy_loops(loops), tempfile.TemporaryDirectory() as out:
            judging = api.Judging(metric="instructions")
            counts.append(api.compare(cells, ["18", "18"], judging=judging, out=out).samples)
    both = counts[0].merge(counts[1], how="outer", on=list(counts[0].columns))
    extremes = both.groupby("pattern")["instructions_per_op"].agg(["min", "max"])
    print(extremes)
    spread = (extremes["max"] / extremes["min"] - 1).max()
    print(f"Counts of one server, alone and beside {BUSY_LOOPS} busy loops, differ by {spread:.5%}")


if __name__ == "__main__":
    run_parts(bisect, bisect_busy, series, instructions)
