"""A search of real commits: each step is a comparison, and bisect.json keeps what it showed."""

import fcntl
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count, pairwise
from pathlib import Path
from typing import Any, Literal

from pin_bench.console import say
from pin_bench.errors import BenchError, ServerUnusable
from pin_bench.measure.command import command_line
from pin_bench.measure.experiment import Experiment, name_of
from pin_bench.measure.runner import Request, Unfinished, measure, plan_for
from pin_bench.measure.scheduler import Goal
from pin_bench.measure.search import CULPRIT_SHARE, differs, search
from pin_bench.measure.sizing import Judging, Searching, Sizing
from pin_bench.results import bisection, folders
from pin_bench.results.bisection import Bisection, Change, Step
from pin_bench.results.record import CellValues
from pin_bench.results.stats import Estimate
from pin_bench.results.tables import Results
from pin_bench.servers import history
from pin_bench.servers.series import SHORT_HASH
from pin_bench.servers.spec import ServerSpec

# The ends are measured until the change is this many times its interval's half-width.
ENDS_CLARITY = 2
# A contrast that is known to this share of the change is a tie if it still includes 0.
MIDDLE_TIE = 0.3
CONFIRM_TIE = 0.12


def _between(results: Results, first: int, last: int, cell: CellValues) -> Estimate:
    weights = [(n == last) - (n == first) for n in range(len(results.labels))]
    return results.combination(weights, cell)


def _changes(results: Results) -> dict[CellValues, Estimate]:
    return {cell: _between(results, 0, 1, cell) for cell in results.cells}


def most_changed(results: Results) -> CellValues:
    """Of those that are shown to differ, if any is."""
    changes = _changes(results)
    return max(
        changes, key=lambda c: (differs(changes[c], results.run.margin), abs(changes[c].value))
    )


def open_at_ends(results: Results) -> list[CellValues]:
    changes = _changes(results)
    best = changes[most_changed(results)]
    clear = abs(best.value) >= ENDS_CLARITY * (best.high - best.value)
    if clear and differs(best, results.run.margin):
        return []
    return [cell for cell, change in changes.items() if results.verdict(change.exp()) != "same"]


def open_contrast(results: Results, weights: Sequence[float], tie: float) -> list[CellValues]:
    """The run's one cell, until the sign of a weighted sum of its log costs is known."""
    (cell,) = results.cells
    contrast = results.combination(weights, cell)
    whole = _between(results, 0, len(weights) - 1, cell)
    tied = contrast.high - contrast.value <= tie * abs(whole.value)
    # More rounds cannot narrow counts that agree.
    exact = results.run.columns.metric != "time" and results.is_precise(0.002)
    return [] if differs(contrast, 0) or tied or exact else [cell]


@dataclass
class Steps:
    """A search's Measurer. It measures only what the record lacks."""

    experiment: Experiment[Any]
    spec: ServerSpec
    searching: Searching
    tree: Path
    folder: Path
    record: Bisection

    def save(self) -> None:
        folders.write_json(self.folder / bisection.FILE, self.record)

    def parent(self, commit: str) -> str:
        parent = history.commit_at(self.tree, f"{commit}^")
        self.record.subjects[parent.hash] = parent.subject
        return parent.hash

    def ends(self, good: str, bad: str) -> Step:
        step = self._step("ends", [good, bad], open_at_ends, None)
        assert step is not None
        return step

    def middle(self, first: str, middle: str, last: str) -> Step | None:
        commits = [first, middle, last]
        return self._step(
            "middle", commits, lambda r: open_contrast(r, [-1, 2, -1], MIDDLE_TIE), middle
        )

    def confirm(self, commits: list[str], suspect: str) -> Step | None:
        """Until the suspect is shown to hold a culprit's share of the change, or less."""
        at, weights = commits.index(suspect), [0.0] * len(commits)
        for place, weight in (at, 1), (at - 1, -1), (-1, -CULPRIT_SHARE), (0, CULPRIT_SHARE):
            weights[place] += weight
        return self._step(
            "confirm", commits, lambda r: open_contrast(r, weights, CONFIRM_TIE), commits[at - 1]
        )

    def _step(
        self,
        role: Literal["ends", "middle", "confirm"],
        commits: list[str],
        open_cells: Callable[[Results], list[CellValues]],
        new: str | None,
    ) -> Step | None:
        for step in self.record.steps:
            if (step.role, step.commits) == (role, commits):
                return step
        if new in self.record.skipped:
            return None

        short = [commit[:SHORT_HASH] for commit in commits]
        say(f"Step {len(self.record.steps) + 1} ({role}): {' '.join(short)}")
        try:
            results = self._measure(commits, Goal("decision", open_cells, sequential=True))
        except ServerUnusable as error:
            if new is None or error.label != new[:SHORT_HASH]:
                raise
            say(f"Skipping {error.label}: {error}")
            self.record.skipped[new] = str(error)
            self.save()
            return None

        cell = most_changed(results) if role == "ends" else results.cells[0]
        self.record.cell = dict(zip(results.keys, cell, strict=True))
        places = range(len(commits))
        step = Step(
            role=role,
            folder=results.folder.name,
            commits=commits,
            whole=Change.of(_between(results, 0, places[-1], cell)),
            parts=[Change.of(_between(results, *pair, cell)) for pair in pairwise(places)],
            decided=results.run.stopped_by == "decision",
        )
        self.record.steps.append(step)
        self.save()
        return step

    def _measure(self, commits: list[str], goal: Goal) -> Results:
        # A step that was interrupted keeps its folder.
        names = (self.folder / f"step-{number:02}" for number in count(1))
        request = Request(
            self.experiment,
            [replace(self.spec, name=f"{self.tree}@{c}", label=c[:SHORT_HASH]) for c in commits],
            Sizing(time_limit=self.searching.time_limit),
            Judging(metric=self.searching.metric, margin=self.searching.margin),
            next(name for name in names if not name.exists()),
            goal,
            only=tuple(self.record.cell.values()) if self.record.cell else None,
        )
        try:
            return measure(request)
        except Unfinished as stop:
            raise stop.cause from None


def _new_record(
    experiment: Experiment[Any], spec: ServerSpec, searching: Searching
) -> tuple[Path, Bisection]:
    if (ends := history.split_range(spec.name or "")) is None:
        raise BenchError("bisect needs a git repository and a range, as in ~/postgres@GOOD..BAD")
    tree, paths = ends[0], searching.paths or []
    good, bad = (history.commit_at(tree, name) for name in ends[1:])
    line = history.commits_between(tree, *ends[1:])
    if not line:
        raise BenchError(f"{ends[1]} and {ends[2]} are one commit; give two, as in GOOD..BAD")
    if line[0].parent != good.hash:
        raise BenchError(
            f"{ends[1]} came into {ends[2]} by a merge, and bisect follows first parents; start "
            f"from {line[0].parent or line[0].hash}, or end on the branch that was merged"
        )
    chosen = history.commits_between(tree, good.hash, bad.hash, paths) if paths else line
    if not chosen:
        raise BenchError(
            f"no commit of the range touches {', '.join(paths)}; give --paths from the top of "
            "the tree, as in src/backend/storage/buffer"
        )

    subjects = {commit.hash: commit.subject for commit in [good, *chosen, bad]}
    words = ["bisect", f"{tree}@{good.hash}..{bad.hash}"]
    words += ["--experiment", name_of(experiment)] * (name_of(experiment) != "sweep")
    return tree, Bisection(
        command=command_line(words, [spec], experiment, searching),
        metric=searching.metric,
        margin=searching.margin,
        paths=paths,
        commits=list(subjects),
        subjects=subjects,
    )


def _folder(out: Path | None, command: str) -> Path:
    """The one in which this very search was begun, or else a new one."""
    for folder in [out] if out else sorted(Path("results").glob("*-bisect*"), reverse=True):
        with suppress(BenchError, OSError):
            record = bisection.load(folder)
            if record.command == command and (out or record.finding is None):
                say(f"Resuming the search in {folder}")
                return folder
    return folders.new_folder(out, "bisect")


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BenchError(f"another run is searching in {folder}; name a new --out") from None
        yield
    finally:
        os.close(descriptor)


def bisect(
    experiment: Experiment[Any], spec: ServerSpec, searching: Searching, out: Path | None
) -> Path:
    """Search, or go on searching, and return the folder."""
    tree, record = _new_record(experiment, spec, searching)
    plan_for(replace(experiment), [spec, spec], searching.metric)  # refuse bad options first
    folder = _folder(out, record.command)
    with _alone_in(folder):
        if bisection.is_bisection(folder):
            record = bisection.load(folder)
        steps = Steps(experiment, spec, searching, tree, folder, record)
        steps.save()
        candidates = len(record.commits) - 1
        say(
            f"Searching {candidates} commits, in about {math.ceil(math.log2(candidates)) + 2} steps"
        )
        try:
            record.finding = search(record.commits, steps, searching.margin)
        except (KeyboardInterrupt, BenchError):
            if record.steps:
                say(f"The steps so far are kept in {folder}; the same command resumes the search")
            elif not any(folder.glob("step-*")):  # so that a mended command can have the folder
                (folder / bisection.FILE).unlink()
                if out is None:
                    folder.rmdir()
            raise
        record.culprit = record.finding.until if record.finding.outcome == "found" else None
        steps.save()
    return folder
