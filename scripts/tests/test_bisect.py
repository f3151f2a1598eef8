"""The search, on histories whose costs are known, and the command on a real tree."""

import json
import math
import random
import shutil
import signal
import subprocess
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import simulated
from conftest import DRIVER
from pin_bench import api
from pin_bench.errors import BenchError, ServerUnusable
from pin_bench.experiments.sweep.experiment import Sweep
from pin_bench.measure import bisect
from pin_bench.measure.search import search
from pin_bench.results import bisection
from pin_bench.results.bisection import Change, Step
from pin_bench.results.recorder import Recorder
from pin_bench.results.stats import Estimate
from pin_bench.servers.debian import debian_source
from support import skip_without_debian_source
from toy_postgres import BUFMGR, commit, git, make_repository, state

CHANGES = st.sampled_from([0.05, -0.05, 0.4, -0.4])


@dataclass
class Fake:
    """Commit n is named str(n), and changes the log cost by changes[n]."""

    count: int
    changes: dict[int, float]
    broken: set[int] = field(default_factory=set)
    noise: float = 0.001
    seed: int = 0
    misleading: int = 0  # so many of the first middles are undecided, and lean the wrong way
    steps: int = 0

    def __post_init__(self):
        self.costs = list(accumulate(self.changes.get(n, 0) for n in range(self.count + 1)))
        self.random = random.Random(self.seed)

    def _step(self, role, commits):
        if self.broken & set(map(int, commits)):
            return None
        self.steps += 1
        costs = [self.costs[int(c)] + self.random.uniform(-1, 1) * self.noise for c in commits]
        half, decided = 2 * self.noise, True
        if role == "middle" and self.misleading:
            self.misleading -= 1
            costs[1] = 0.6 * (costs[0] + costs[2]) - 0.2 * costs[1]
            half, decided = abs(costs[2] - costs[0]), False

        def change(a, b):
            return Change.of(Estimate(b - a, b - a - half, b - a + half))

        parts = [change(*pair) for pair in pairwise(costs)]
        whole = change(costs[0], costs[-1])
        return Step(
            role=role, folder="", commits=commits, whole=whole, parts=parts, decided=decided
        )

    def ends(self, good, bad):
        return self._step("ends", [good, bad])

    def middle(self, first, middle, last):
        return self._step("middle", [first, middle, last])

    def confirm(self, commits, suspect):
        return self._step("confirm", commits)

    def parent(self, commit):
        return str(int(commit) - 1)

    def search(self, only=None):
        numbers = range(self.count + 1) if only is None else sorted({0, *only, self.count})
        return search(list(map(str, numbers)), self, 0.02)


@given(st.integers(1, 300), CHANGES, st.data())
def test_the_culprit_is_found_in_few_steps_unless_it_or_its_parent_is_broken(count, size, data):
    culprit = data.draw(st.integers(1, count))
    broken = data.draw(st.sets(st.integers(0, count), max_size=6)) - {0, count}
    fake = Fake(count, {culprit: size}, broken, seed=data.draw(st.integers(0, 99)))
    finding = fake.search()
    if broken & {culprit, culprit - 1}:
        assert finding.outcome == "unbuildable"
        assert int(finding.after) < culprit <= int(finding.until)
        assert set(range(int(finding.after) + 1, int(finding.until))) <= broken
    else:
        assert (finding.outcome, finding.until) == ("found", str(culprit))
        assert finding.share == pytest.approx(1, abs=0.1)
    assert fake.steps <= math.ceil(math.log2(count)) + 2 + len(broken)


@given(st.sets(st.integers(1, 60), min_size=2, max_size=20), CHANGES)
def test_equal_changes_have_no_culprit(guilty, size):
    finding = Fake(60, dict.fromkeys(guilty, size)).search()
    assert finding.outcome == "spread" and int(finding.until) in guilty
    assert finding.share == pytest.approx(1 / len(guilty), abs=0.05)


@given(st.sets(st.integers(1, 60), min_size=1, max_size=8), st.integers(1, 60), CHANGES)
def test_paths_never_blame_a_commit_for_one_that_they_left_out(only, culprit, size):
    finding = Fake(60, {culprit: size}).search(only)
    assert finding.outcome == ("found" if culprit in {*only, 60} else "elsewhere")
    assert int(finding.after) < culprit <= int(finding.until)


@given(st.integers(1, 40), CHANGES)
def test_the_search_returns_from_a_wrong_turn(culprit, size):
    finding = Fake(40, {culprit: size}, misleading=1).search()
    assert (finding.outcome, finding.until) == ("found", str(culprit))


def test_ends_that_do_not_differ_end_the_search():
    fake = Fake(30, {5: 0.2, 20: -0.19})
    assert (fake.search().outcome, fake.steps) == ("same", 1)


@pytest.fixture
def history(tmp_path, monkeypatch):
    """A real repository, whose servers are simulated: the 6th commit slows 12 pins by 8%."""
    monkeypatch.chdir(tmp_path)
    tree = make_repository(tmp_path / "tree")
    hashes = [git(tree, "rev-parse", "HEAD").strip()]
    hashes += [commit(tree, f"=<b>Commit {n}", {BUFMGR: f"{n}\n"}) for n in range(1, 9)]
    calls = []

    def measure(request):
        numbers = [hashes.index(spec.name.rpartition("@")[2]) for spec in request.servers]
        labels = [spec.label for spec in request.servers]
        if 4 in numbers:
            raise ServerUnusable(labels[numbers.index(4)], "bufmgr.c:1: error")
        calls.append(numbers)
        if len(calls) == 3:
            raise KeyboardInterrupt
        truth = {
            simulated.cell(1): [60] * len(numbers),
            simulated.cell(12): [108 if n >= 6 else 100 for n in numbers],
        }
        truth = {cell: costs for cell, costs in truth.items() if request.only in (None, cell)}
        request.out.mkdir()
        recorder = Recorder(request.out, simulated.run(truth, labels))
        recorder.add(simulated.rows(truth, labels, 30, len(calls), noise=0.3))
        assert request.goal.open_cells(recorder.results()) == []
        recorder.run.stopped_by = request.goal.name
        return recorder.finish()

    monkeypatch.setattr(bisect, "measure", measure)
    return f"{tree}@{hashes[0]}..master", hashes, calls


@pytest.mark.parametrize("out", [None, "out"])
def test_a_search_resumes_and_is_drawn(history, out):
    span, hashes, calls = history
    with pytest.raises(KeyboardInterrupt):
        api.bisect(Sweep(), span, out=out)
    folder = api.bisect(Sweep(), span, out=out)
    record = json.loads((folder / "bisect.json").read_text())
    assert record["culprit"] == hashes[6]
    assert record["cell"]["pins"] == 12 and list(record["skipped"]) == [hashes[4]]
    assert len(calls) == len(record["steps"]) + 1 and calls[2] == calls[3]
    assert f"{hashes[0]}..{hashes[8]}" in record["command"]
    if out:
        summary = api.report(folder)
        assert f"The culprit is {hashes[6][:10]}" in summary
        assert max(map(len, summary.splitlines())) <= 72
        assert "<b>Commit" not in (folder / "report.html").read_text()
        assert (folder / "bisect.svg").exists()
        with pytest.raises(BenchError, match="not empty"):
            api.bisect(Sweep(pins=[1]), span, out=out)


def test_bad_ranges_are_refused_and_leave_no_folder(history):
    span, hashes, _ = history
    tree = span.partition("@")[0]
    for name, searching, message in [
        (tree, None, "GOOD..BAD"),
        (f"{tree}@master..master", None, "one commit"),
        (f"{tree}@master..master~2", None, "not an ancestor"),
        (span, api.Searching(paths=["src/no_such"]), "no commit of the range touches"),
        (f"{tree}@{hashes[4]}..master", None, "bufmgr.c:1: error"),
    ]:
        with pytest.raises(BenchError, match=message):
            api.bisect(Sweep(), name, searching)
    assert list(Path().glob("results/*")) == []


@pytest.mark.slow
def test_a_real_tree_is_searched_across_an_interrupt(tmp_path, cli):
    skip_without_debian_source()
    tree = Path(shutil.copytree(debian_source(18), tmp_path / "tree"))
    shutil.rmtree(tree / "doc")
    make_repository(tree, {})
    original = (tree / BUFMGR).read_text()
    commit(tree, "Add a comment", {BUFMGR: "/* harmless */\n"})
    broken = commit(tree, "Break the build", {BUFMGR: "#error broken\n"})
    (tree / BUFMGR).write_text(original)
    commit(tree, "Mend the build")
    (tree / BUFMGR).write_text(original.replace("ARRAY_ENTRIES 8", "ARRAY_ENTRIES 16"))
    culprit = commit(tree, "Give the array 16 slots")
    before, out = state(tree), tmp_path / "out"

    command = ["bisect", f"{tree}@HEAD~4..HEAD", "--pins", "12", "--patterns", "fifo"]
    with subprocess.Popen(
        [*DRIVER, *command, "--out", out], stderr=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stderr if line.startswith("Step 2"))
        run.send_signal(signal.SIGINT)
        run.communicate()
    assert run.returncode == 130
    first = bisection.load(out).steps[0]

    cli(*command, "--out", out)
    record = bisection.load(out)
    assert (record.culprit, list(record.skipped), record.steps[0]) == (culprit, [broken], first)
    assert state(tree) == before
