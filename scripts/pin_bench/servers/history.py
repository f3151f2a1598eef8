"""Reading a user's git repository, and the names that point into it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pin_bench.errors import BenchError
from pin_bench.servers.programs import ProgramFailed, run_program


@dataclass(frozen=True)
class Commit:
    hash: str
    subject: str
    parent: str | None  # the first one's hash


def as_path(name: str) -> Path:
    """Absolute. A file keeps its name, even if it is a link."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
    return path.resolve() if os.path.isdir(path) else path.absolute()  # noqa: PTH112 (never raises)


def is_source_tree(folder: Path) -> bool:
    return os.access(folder / "src/backend/storage/buffer/bufmgr.c", os.F_OK)


def _is_repository(folder: Path) -> bool:
    return any(os.access(folder / sign, os.F_OK) for sign in (".git", "objects/pack"))


def split_revision(name: str) -> tuple[Path, str] | None:
    """The parts of TREE@REVISION. Both may have an @ of their own."""
    if not is_source_tree(as_path(name)):
        for at in re.finditer(r"(?<=.)@", name):
            tree = as_path(name[: at.start()])
            if is_source_tree(tree) or _is_repository(tree):
                return tree, name[at.end() :]
    return None


def split_range(name: str) -> tuple[Path, str, str] | None:
    """The parts of TREE@A..B. As in git, an end that is left out is HEAD."""
    if parts := split_revision(name.strip()):
        ends = re.split(r"\.\.\.?", parts[1], maxsplit=1)
        if len(ends) == 2:
            return parts[0], ends[0] or "HEAD", ends[1] or "HEAD"
    return None


def read_git(tree: Path, *arguments: str, stdin: str | None = None) -> str:
    # Git distrusts another owner's repository for the programs that it can name. Whoever asks
    # us to build this one runs its makefiles anyway.
    command = ["git", "-c", f"safe.directory={tree.resolve()}", "-c", "core.fsmonitor=false"]
    command += ["-C", str(tree), *arguments]
    return run_program(command, f"git cannot read {tree}", {"GIT_OPTIONAL_LOCKS": "0"}, stdin=stdin)


def _commits(tree: Path, *selection: str) -> list[Commit]:
    listing = read_git(
        tree, "rev-list", "--encoding=UTF-8", "--format=%x00%P%x00%s%x00", *selection
    )
    listing = listing.encode(errors="surrogateescape").decode(errors="replace")
    return [
        Commit(hash, subject, parents.partition(" ")[0] or None)
        for hash, parents, subject in re.findall(r"commit (\w+)\n\0(.*?)\0(.*?)\0", listing)
    ]


def commit_at(tree: Path, revision: str) -> Commit:
    try:
        found = read_git(tree, "rev-parse", "--verify", "--quiet", "--end-of-options", revision)
    except ProgramFailed as error:
        if error.words:
            raise BenchError(str(error)) from None
        found = ""
    commits = _commits(tree, "-1", found.strip(), "--") if found else []
    if not commits:
        raise BenchError(f"{tree} has no git revision {revision!r}")
    return commits[0]


def commits_since_fork(
    tree: Path, upstream: str, tip: str, paths: Sequence[str] = ()
) -> list[Commit]:
    """The commits of tip's own line that upstream lacks, oldest first."""
    span = f"{commit_at(tree, upstream).hash}..{commit_at(tree, tip).hash}"
    return _commits(tree, "--first-parent", "--reverse", span, "--", *paths)


def commits_between(tree: Path, good: str, bad: str, paths: Sequence[str] = ()) -> list[Commit]:
    """From after `good` to `bad` by first parents; with paths, only those that touch one."""
    if _commits(tree, "-1", f"{commit_at(tree, bad).hash}..{commit_at(tree, good).hash}", "--"):
        raise BenchError(
            f"{good} is not an ancestor of {bad} in {tree}; put the older one first, or start "
            f"from `git merge-base {good} {bad}`"
        )
    return commits_since_fork(tree, good, bad, paths)


def checked_out(tree: Path, paths: Sequence[str]) -> tuple[Commit, bool] | None:
    """A working tree's HEAD, and whether these paths differ from it. None if git has neither."""
    try:
        read_git(tree, "cat-file", "-e", "HEAD:./configure")
    except ProgramFailed:
        return None
    changes = read_git(tree, "status", "--porcelain", "--untracked-files=normal", "--", *paths)
    return commit_at(tree, "HEAD"), bool(changes)
