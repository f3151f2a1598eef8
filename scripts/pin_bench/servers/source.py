"""Building PostgreSQL from a user's tree, which is only ever read.

A git repository of our own takes snapshots of the tree. A snapshot's id is the cache key, and
checking one out rewrites only the files that differ, so one object tree serves a baseline and
all its patches. The tree's .gitignore files keep its own build products out.
"""

import hashlib
import os
import re
import shutil
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from pin_bench.console import say
from pin_bench.servers.cache import cache_dir
from pin_bench.servers.conda import conda_prefix
from pin_bench.servers.installation import Installation
from pin_bench.servers.programs import make_jobs, require_compiler, run_program
from pin_bench.servers.scratch import scratch_dir

# Aligned functions keep an edit to one from moving the others within their cache lines.
CONFIGURE = (
    "--prefix=/postgresql",
    "--enable-depend",
    "--without-icu",
    "--without-readline",
    "--without-zlib",
    "CFLAGS=-O2 -falign-functions=64",
)
BUILD_INPUTS = (
    "configure",
    "configure.ac",
    "GNUmakefile.in",
    "aclocal.m4",
    "config",
    "contrib",
    "doc",
    "src",
)
CONFIGURE_INPUTS = (
    "configure",
    "src/Makefile.global.in",
    "src/include/pg_config.h.in",
    "src/template",
    "src/makefiles",
)
BUILD_TOOLS = ("bison", "flex", "perl")
BUILDS_KEPT = 30

# For a tree that was built in and has lost its .gitignore files.
PRODUCTS = (
    "*.o *.a *.so *.so.* *.bc .deps/ objfiles.txt *stamp* /src/Makefile.global /src/Makefile.port "
    "/src/include/pg_config*.h !/src/include/pg_config_manual.h !*timestamp* !*_stamp.pl "
    "/src/Makefile.custom"
)


def is_source_tree(folder: Path) -> bool:
    return (folder / "src/backend/storage/buffer/bufmgr.c").is_file()


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _git(*arguments: str | Path, tree: Path, index: Path) -> str:
    """Run git on our own repository, whatever the user's configuration."""
    env = {
        "GIT_DIR": str(cache_dir("snapshots")),
        "GIT_WORK_TREE": str(tree),
        "GIT_INDEX_FILE": str(index),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    settings = ["-c", "core.autocrlf=input", "-c", "core.safecrlf=false"]
    settings += ["-c", "core.compression=1"]
    return run_program(["git", *settings, *arguments], "git failed", env, cwd=tree).strip()


def _snapshot(tree: Path, index: Path) -> str:
    repository = cache_dir("snapshots")
    with FileLock(f"{repository}.lock"):
        if not (repository / "info/exclude").exists():
            run_program(["git", "init", "--bare", "--template=", repository], "git failed")
            (repository / "info").mkdir(exist_ok=True)
            (repository / "info/exclude").write_text(PRODUCTS.replace(" ", "\n") + "\n")
        _git("add", "--all", "--", *BUILD_INPUTS, tree=tree, index=index)
        return _git("write-tree", tree=tree, index=index)


def snapshot(tree: Path, revision: str | None = None) -> str:
    """The id of the tree's content: as it is on disk, or at a git revision."""
    if revision is None:
        return _snapshot(tree, cache_dir("snapshots") / f"index-{_short_hash(tree)}")

    users_git = ["git", "-C", str(tree)]
    content = run_program(
        [*users_git, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}"],
        f"{tree} has no git revision {revision!r}",
    ).strip()
    known = cache_dir("snapshots") / f"revision-{_short_hash(tree, content)}"
    if not known.exists():
        with scratch_dir() as folder:
            archive, export = folder / "tree.tar", folder / "tree"
            run_program(
                [*users_git, "archive", "-o", archive, content, *BUILD_INPUTS],
                f"{revision!r} in {tree} is not a PostgreSQL tree",
            )
            with tarfile.open(archive) as tar:
                tar.extractall(export, filter="tar")
            known.write_text(_snapshot(export, folder / "index"))
    return known.read_text()


def with_changes(content: str, changes: Mapping[str, str]) -> str:
    """The id of a snapshot like the given one, but with these texts in these files."""
    with scratch_dir() as tree:
        for name, text in changes.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(text.encode(errors="surrogateescape"))
        for command in (["read-tree", content], ["add", "--force", "--", *changes]):
            _git(*command, tree=tree, index=tree / ".index")
        return _git("write-tree", tree=tree, index=tree / ".index")


def _tool_path() -> dict[str, str]:
    missing = [tool for tool in BUILD_TOOLS if shutil.which(tool) is None]
    folders = [os.environ["PATH"], *(str(conda_prefix(tool) / "bin") for tool in missing)]
    return {"PATH": os.pathsep.join(folders)}


def _recipe(configure: Sequence[str]) -> tuple[str, ...]:
    """All that decides a build, other than its source."""
    require_compiler()
    return (run_program(["cc", "--version"], "the C compiler failed"), *CONFIGURE, *configure)


def make(workspace: Path, *arguments: str, failure: str) -> str:
    return run_program(["make", "-s", *arguments], failure, _tool_path(), cwd=workspace)


def _check_out(content: str, workspace: Path) -> None:
    """Objects do not depend on their makefiles, so those under a changed one must go."""
    index = workspace / ".index"
    changed = _git("diff-index", "--cached", "--name-only", content, tree=workspace, index=index)
    for name in map(Path, changed.splitlines()):
        if "makefile" in name.name.lower() or name.suffix == ".mk":
            for stale in list((workspace / name.parent).rglob("*.o")):
                stale.unlink()
    _git("read-tree", "--reset", "-u", content, tree=workspace, index=index)


@contextmanager
def built_workspace(content: str, configure: Sequence[str] = ()) -> Iterator[Path]:
    """A locked object tree, with the given snapshot checked out and built."""
    root = cache_dir("workspaces")
    inputs = [f"{content}:{name}" for name in CONFIGURE_INPUTS]
    key = _short_hash(_recipe(configure), _git("rev-parse", *inputs, tree=root, index=root / "-"))
    workspace = root / key
    configured = workspace / ".configured"

    with FileLock(f"{workspace}.lock"):
        workspace.mkdir(exist_ok=True)
        _check_out(content, workspace)
        if not configured.exists():
            say("The first build of a version takes some minutes; later ones take seconds")
            # The user's CFLAGS and the like would make two builds differ.
            unset = [f"-u{name}" for name in ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")]
            run_program(
                ["env", *unset, "sh", "configure", "CC=cc", *CONFIGURE, *configure],
                "configure failed",
                _tool_path(),
                cwd=workspace,
            )
            configured.touch()
        make(workspace, make_jobs(), "COPT=", "PROFILE=", failure="PostgreSQL did not build")
        yield workspace


def _forget_old_builds() -> None:
    builds = [path for path in cache_dir("builds").iterdir() if re.fullmatch(r"\w+", path.name)]
    for old in sorted(builds, key=lambda path: path.stat().st_mtime)[:-BUILDS_KEPT]:
        shutil.rmtree(old)


def build(
    tree: Path,
    revision: str | None = None,
    configure: Sequence[str] = (),
    changes: Mapping[str, str] | None = None,
) -> Installation:
    """`configure` adds arguments to the standard ones; `changes` replaces files' texts."""
    content = snapshot(tree.resolve(), revision)
    if changes:
        content = with_changes(content, changes)
    built = cache_dir("builds") / _short_hash(content, _recipe(configure))

    with FileLock(f"{built}.lock"):
        if not built.exists():
            say(f"Building {tree}" + (f" at {revision}" if revision else ""))
            partial = built.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            with built_workspace(content, configure) as workspace:
                install = ["install", make_jobs(), f"DESTDIR={partial}"]
                make(workspace, *install, failure="PostgreSQL did not install")
            partial.rename(built)
            _forget_old_builds()
        built.touch()
    return Installation(built / "postgresql/bin/pg_config")
