"""A git repository of our own, with the source of every server that we build.

A snapshot is the id of a git tree there. It is the cache key, and checking one out rewrites only
the files that differ. The user's .gitignore files keep their own build products out.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.servers.cache import cache_dir, cache_key, locked
from pin_bench.servers.history import read_git
from pin_bench.servers.patches import folders_to_strip
from pin_bench.servers.programs import ProgramFailed, run_program
from pin_bench.servers.spec import Patch

T = TypeVar("T")

BUILD_INPUTS = (
    "configure",
    "configure.ac",
    "GNUmakefile.in",
    "aclocal.m4",
    "config",
    "contrib",
    "src",
)
# The rest of a PostgreSQL tree. A patch to any other file that we lack does not apply.
NOT_BUILD_INPUTS = ("doc/*", ".*", "meson*", "Makefile", "README*", "COPYRIGHT", "HISTORY")

# For a tree that was built in and has lost its .gitignore files.
PRODUCTS = (
    "*.o *.a *.so *.so.* *.bc .deps/ objfiles.txt *stamp* /src/Makefile.global /src/Makefile.port "
    "/src/include/pg_config*.h !/src/include/pg_config_manual.h !*timestamp* !*_stamp.pl "
    "/src/Makefile.custom"
)
SETTINGS = (
    "core.autocrlf=input",
    "core.safecrlf=false",
    "core.compression=1",
    f"core.excludesFile={os.devnull}",
    f"core.attributesFile={os.devnull}",
)
OBJECTS_WORTH_A_PACK = 100


class SnapshotFailed(BenchError):
    """Git failed in our own repository, which may be damaged."""

    def __init__(self, cause: ProgramFailed) -> None:
        super().__init__(str(cause))
        self.words = cause.words


def git(
    *arguments: str, tree: Path | None = None, index: Path | None = None, stdin: str | None = None
) -> str:
    """Run git on our own repository, whatever the user's configuration."""
    repository = cache_dir("snapshots")
    env = {
        "GIT_DIR": str(repository),
        "GIT_WORK_TREE": str(tree or repository),
        "GIT_INDEX_FILE": str(index or repository / "no-index"),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    command = ["git", *(word for setting in SETTINGS for word in ("-c", setting)), *arguments]
    try:
        return run_program(command, "git failed", env, stdin=stdin, cwd=tree or repository).strip()
    except ProgramFailed as error:
        raise SnapshotFailed(error) from None


@contextmanager
def _repository() -> Iterator[Path]:
    repository = cache_dir("snapshots")
    exclude, patterns = repository / "info/exclude", PRODUCTS.replace(" ", "\n") + "\n"
    with locked(repository):
        for left in [*repository.glob("*.lock"), *repository.glob("objects/pack/tmp_*")]:
            left.unlink()  # by a run that was killed
        for left in repository.glob("tmp*"):
            shutil.rmtree(left)
        if not exclude.exists() or exclude.read_text() != patterns:
            run_program(["git", "init", "--bare", "--template=", repository], "git failed")
            exclude.parent.mkdir(exist_ok=True)
            exclude.write_text(patterns)
        yield repository


def repairing(work: Callable[[], T]) -> T:
    """Do work that takes and uses snapshots; if our repository fails it, again with a new one."""
    try:
        return work()
    except SnapshotFailed:
        repository = cache_dir("snapshots")
        with locked(repository):
            try:
                git("fsck", "--no-dangling")
            except SnapshotFailed:
                say(f"Repairing the cache: {repository} is damaged")
                shutil.rmtree(repository)
            for index in repository.glob("index-*"):
                index.unlink()
        return work()


def of_working_tree(tree: Path) -> str:
    inputs = [name for name in BUILD_INPUTS if (tree / name).exists()]
    with _repository() as repository:
        index = repository / f"index-{cache_key(tree, inputs)}"
        git("add", "--all", "--", *inputs, tree=tree, index=index)
        return git("write-tree", tree=tree, index=index)


def of_commit(tree: Path, commit: str) -> str:
    """Copies only the objects that we lack, so the next commit costs next to nothing."""
    top = read_git(tree, "ls-tree", commit, "--", *BUILD_INPUTS)
    if not re.search(r"\tconfigure$.*\tsrc$", top, re.MULTILINE | re.DOTALL):
        raise BenchError(f"commit {commit} in {tree} is not a PostgreSQL tree")
    listing = read_git(tree, "ls-tree", "-r", "-t", commit, "--", *BUILD_INPUTS)
    objects = "\n".join(set(re.findall(r"^\d+ (?:blob|tree) (\w+)", listing, re.MULTILINE)))

    with _repository():
        known = git("cat-file", "--batch-check=%(objectname)", "--buffer", stdin=objects + "\n")
        if missing := re.findall(r"^(\w+) missing$", known, re.MULTILINE):
            wanted = "".join(f"{name}\n" for name in missing)
            pack = read_git(tree, "pack-objects", "-q", "--stdout", "--window=0", stdin=wanted)
            few = len(missing) < OBJECTS_WORTH_A_PACK
            git(*(["unpack-objects", "-q"] if few else ["index-pack", "--stdin"]), stdin=pack)
        snapshot = git("mktree", stdin=top)

    # Products that were committed would pass for up to date.
    products = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]
    with _editing(snapshot) as run:
        run("update-index", "--force-remove", "-z", "--stdin", stdin=run(*products))
        return run("write-tree")


@contextmanager
def _editing(snapshot: str) -> Iterator[Callable[..., str]]:
    """Yield git, with the snapshot in its index and no files."""
    with _repository() as repository, tempfile.TemporaryDirectory(dir=repository) as folder:

        def run(*arguments: str, stdin: str | None = None) -> str:
            return git(*arguments, tree=Path(folder), index=Path(folder, ".index"), stdin=stdin)

        run("read-tree", snapshot)
        yield run


def with_changes(snapshot: str, changes: Mapping[str, str]) -> str:
    """A snapshot like the given one, but with these texts in these files."""
    with _editing(snapshot) as run:
        for name, text in changes.items():
            blob = run("hash-object", "-w", "--stdin", stdin=text)
            run("update-index", "--add", "--cacheinfo", "100644", blob, name)
        return run("write-tree")


def with_patch(snapshot: str, patch: Patch) -> str:
    options = ["--cached", "--whitespace=nowarn", f"-p{folders_to_strip(patch)}"]
    options += [f"--exclude={pattern}" for pattern in NOT_BUILD_INPUTS]
    with _editing(snapshot) as run:
        try:
            run("apply", *options, stdin=patch.diff)
        except SnapshotFailed as error:
            if re.search(r"failed to read|object file|loose object|packed object", error.words):
                raise
            raise ProgramFailed(f"{patch.name} does not apply", error.words) from None
        return run("write-tree")
