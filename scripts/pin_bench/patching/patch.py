"""A design, or the series, as commits to a user's source tree."""

import json
import os
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pin_bench.errors import BenchError
from pin_bench.patching import designs, lookup_steps, materials, refcount_steps, seam
from pin_bench.patching.csource import CSource, UnexpectedSourceError
from pin_bench.patching.materials import Materials
from pin_bench.patching.tree import BUFFER, Draft, Tree, open_tree

__all__ = ["Commit", "Tree", "changed_files", "commits", "open_tree"]


@dataclass(frozen=True)
class Step:
    """A commit of the series. Its C and its message are in src/series, under its name."""

    edit: Callable[[Draft, Materials], None]
    needs: str | None = None


STEPS = {
    "table": Step(refcount_steps.table),
    "owner": Step(refcount_steps.owner, needs="table"),
    "inline": Step(refcount_steps.inline, needs="owner"),
    "lookup": Step(lookup_steps.lookup),
    "direct": Step(lookup_steps.direct, needs="lookup"),
}


@dataclass(frozen=True)
class Commit:
    message: str
    files: dict[str, str]  # the text of each file that it, or a commit before it, has changed


def commits(tree: Tree, design: str, steps: Sequence[str] | None = None) -> list[Commit]:
    """For `ours`, the given steps of the series or else all. Another design is one commit."""
    if steps is not None and design != designs.OURS:
        raise BenchError(f"only {designs.OURS} has steps; {design} is one commit")
    try:
        if design == designs.OURS:
            return list(_series(tree, designs.STEPS if steps is None else steps))
        return [_design(tree, design)]
    except UnexpectedSourceError as error:
        raise BenchError(
            f"{tree.path} is not a PostgreSQL {tree.version} that can be patched: {error}. "
            "Try a release, or patch the tree as it was before that change and then rebase"
        ) from None


def changed_files(tree: Tree, design: str, steps: Sequence[str] | None = None) -> dict[str, str]:
    """The new text of each file that the design adds or changes."""
    return commits(tree, design, steps)[-1].files


def _series(tree: Tree, wanted: Sequence[str]) -> Iterator[Commit]:
    draft = Draft(tree)
    done: list[str] = []
    for name in sorted(set(wanted), key=designs.STEPS.index):
        step = STEPS[name]
        if step.needs and step.needs not in done:
            raise BenchError(f"the step {name} builds on {step.needs}; add that to --steps")
        done.append(name)
        ours = Materials(tree, tuple(done))
        step.edit(draft, ours)
        message = f"{ours.text(f'{name}/message.txt')}\n{_gain(done)}"
        yield Commit(message, dict(sorted(draft.files.items())))


def _gain(done: Sequence[str]) -> str:
    """The part of a message that gives the series' speed before and after the latest step."""
    gains = json.loads((materials.folder() / "gains.json").read_text())
    position = designs.STEPS.index(done[-1])
    lines = [textwrap.fill(gains["method"], 72), ""]
    for work, speeds in gains["times as fast"].items():
        before, after = [1, *(speeds[name] for name in designs.STEPS)][position : position + 2]
        lines.append(f"  {work:<48}{before:5.2f} -> {after:.2f}")
    if len(done) <= position:
        lines += ["", "Those figures include refcount commits that this series leaves out."]
    return "\n".join(lines) + "\n"


def _with_parts(header: Path) -> set[Path]:
    """A design's header, and all the files of ours that it includes."""
    found, waiting = set(), [header]
    while waiting:
        file = Path(os.path.normpath(waiting.pop()))
        if file not in found and file.is_file():
            if not file.is_relative_to(designs.folder()):
                raise BenchError(f"{header} includes {file}; move that into {designs.folder()}")
            found.add(file)
            names = CSource(file.name, file.read_text(encoding="utf-8")).includes()
            waiting += [file.parent / name for name in names]
    return found


def _design(tree: Tree, design: str) -> Commit:
    """The header and its parts go in as they are, so they mean what they do in the extension."""
    draft, header = Draft(tree), designs.header(design)
    for file in _with_parts(header):
        place = file.relative_to(designs.folder()).as_posix()
        draft.add(f"{BUFFER}/refcount/{place}", file.read_text(encoding="utf-8"))
    seam.replace_table(draft, f"refcount/{header.name}", Materials(tree, ()).code("table/bufmgr.c"))
    seam.route_pins(draft, do_move=True)
    message = f"Track private refcounts with the design {design}\n\nSee refcount/{header.name}.\n"
    return Commit(message, dict(sorted(draft.files.items())))
