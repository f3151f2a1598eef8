"""An object tree in which one snapshot after another is built, each by what differs."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pin_bench.console import say
from pin_bench.servers import cache, snapshots
from pin_bench.servers.conda import conda_prefix
from pin_bench.servers.programs import ProgramFailed, make_jobs, run_build_tool
from pin_bench.servers.recipe import PREFIX, Recipe

CONFIGURE_INPUTS = (
    "configure",
    "src/Makefile.global.in",
    "src/include/pg_config.h.in",
    "src/template",
    "src/makefiles",
)
BUILD_TOOLS = ("bison", "flex", "perl")
WORKSPACES_KEPT = 4

# What a run needs, each after those that it links with.
CLIENTS = ("initdb", "pg_config", "psql", "pgbench")
PARTS = (
    "src/port",
    "src/common",
    "src/timezone",
    "src/backend",
    "src/backend/utils/mb/conversion_procs",
    "src/backend/snowball",
    "src/include",
    "src/interfaces/libpq",
    "src/fe_utils",
    *(f"src/bin/{client}" for client in CLIENTS),
    "src/pl",
    "src/makefiles",
    "config",
)

# Two makes can be in one folder at once, and one must not read a list of dependencies that the
# other's compiler is writing. So new lists go elsewhere until the build is over.
NEW_DEPENDENCIES = ".deps.new"

_ONLY_IN_POSTGRES = re.compile(r"src/backend/(?!snowball/|jit/llvm/|utils/mb/conversion_).*\.c")
_REMADE_WHEN_MISSING = re.compile(r".*(\.(o|a|Po|bc|dylib|so[.\d]*)|/objfiles\.txt|/postgres)")


def _share(file: str, copy: str) -> None:
    try:
        os.link(file, copy)
    except OSError:  # not every file system has links
        shutil.copy2(file, copy)


class Workspace:
    def __init__(self, folder: Path, recipe: Recipe, lock: int) -> None:
        self.folder = folder
        self._recipe = recipe
        self._lock = lock
        self._tools = [conda_prefix(t) / "bin" for t in BUILD_TOOLS if shutil.which(t) is None]
        self._index = folder / ".index"
        self._configured = folder / ".configured"
        self._busy = folder / ".busy"  # there, from its start, while a build is unfinished
        self._installed = folder / ".installed"  # names the installation of these very objects
        self._changed: list[str] = []

    def _run(self, *command: str, failure: str) -> str:
        return run_build_tool(command, failure, self._tools, cwd=self.folder, pass_fds=[self._lock])

    def make(self, *arguments: str) -> str:
        command = ["make", "-s", make_jobs(), *arguments]
        if b"Po_files" in (self.folder / "src/Makefile.global.in").read_bytes():
            command += [f"DEPDIR={NEW_DEPENDENCIES}", "Po_files=$(wildcard .deps/*.Po)"]
        return self._run(*command, failure="PostgreSQL did not build")

    def _git(self, *arguments: str) -> list[str]:
        output = snapshots.git(*arguments, tree=self.folder, index=self._index)
        return list(filter(None, output.split("\0")))

    def _remove(self, *patterns: str) -> None:
        for file in [file for pattern in patterns for file in self.folder.glob(pattern)]:
            file.unlink(missing_ok=True)

    def _undo_unfinished_build(self) -> None:
        """Whatever it wrote may be half written."""
        started = self._busy.stat().st_mtime_ns
        for name, status in cache.files_under(self.folder):
            if status.st_mtime_ns >= started and not name.startswith("."):
                (self.folder / name).unlink()
        self._remove(".installed", ".index.lock")

    def _can_be_repaired(self) -> bool:
        """Remove what is damaged, if git or make is sure to bring it back."""
        try:
            sources = set(self._git("ls-files", "-z"))
        except snapshots.SnapshotFailed:
            return False
        if not (sources and self._configured.exists()):
            return False
        if self._busy.exists():
            self._undo_unfinished_build()
            return (self.folder / "src/Makefile.global").exists()
        for name in cache.damaged_files(self.folder):
            if not (name in sources or name[0] == "." or _REMADE_WHEN_MISSING.fullmatch(name)):
                say(f"Repairing the cache: {self.folder / name} is damaged")
                return False
            if name != self._index.name:
                (self.folder / name).unlink(missing_ok=True)
            self._remove(".installed", re.sub(r"\.deps/(.*)\.Po$", r"\1.o", name))
        return True

    def _check_out(self, snapshot: str) -> None:
        """Also remove the products that make does not know to be out of date."""
        self._changed = self._git("diff-index", "-z", "--cached", "--name-only", snapshot)
        if not all(map(_ONLY_IN_POSTGRES.fullmatch, self._changed)):
            self._remove(".installed", *(f"src/bin/{client}/{client}" for client in CLIENTS))
            self._remove("src/interfaces/libpq/libpq*.so*", "src/interfaces/libpq/libpq*.dylib")
        for name in map(Path, self._changed):
            if "makefile" in name.name.lower() or name.suffix == ".mk":
                self._remove(str(name.parent / "**/*.o"), str(name.parent / "**/*-stamp"))
        self._git("read-tree", "--reset", "-u", snapshot)
        # psql's help is made from the manual, and may be empty.
        (self.folder / "doc/src/sgml/ref").mkdir(parents=True, exist_ok=True)

    def prepare(self, snapshot: str) -> None:
        self.folder.mkdir(exist_ok=True)
        if not self._can_be_repaired():
            shutil.rmtree(self.folder)
            self.folder.mkdir()
            self._check_out(snapshot)
            say("The first build of a version takes some minutes; later ones take seconds")
            arguments = ["--enable-option-checking=fatal", *self._recipe.configure_arguments()]
            self._run("sh", "configure", *arguments, failure="configure failed")
            self._configured.touch()
            cache.take_inventory(self.folder)
            self._mark_busy()
        else:
            self._mark_busy()
            self._check_out(snapshot)

    def _mark_busy(self) -> None:
        """File times are coarse, so wait for one that no finished file has."""
        self._busy.touch()
        before = self._busy.stat().st_mtime_ns
        while self._busy.stat().st_mtime_ns == before:
            self._busy.touch()

    def finish(self) -> None:
        for name, _ in cache.files_under(self.folder):
            if f"/{NEW_DEPENDENCIES}/" in name:
                place = self.folder / name.replace(NEW_DEPENDENCIES, ".deps")
                place.parent.mkdir(exist_ok=True)
                (self.folder / name).replace(place)
        self._busy.unlink()
        cache.take_inventory(self.folder)

    def _last_installation(self, contrib: bool) -> Path | None:
        """One that differs from the wanted one in the server's binary alone."""
        with suppress(OSError):
            folder, _, kind = self._installed.read_text().partition("\n")
            if kind == f"{contrib=}" and not cache.damaged_files(Path(folder)):
                return Path(folder)
        return None

    def install(self, destination: Path, contrib: bool) -> None:
        if last := self._last_installation(contrib):
            self.make("-C", "src/backend", "postgres")
            shutil.copytree(last / PREFIX, destination / PREFIX, True, copy_function=_share)
            (destination / PREFIX / "bin/postgres").unlink()
            shutil.copy(self.folder / "src/backend/postgres", destination / PREFIX / "bin")
        else:
            self.make("-C", "src/backend", "generated-headers")
            parts = [*PARTS, *["contrib"] * contrib]
            parts += ["src/backend/jit/llvm"] * ("--with-llvm" in self._recipe.configure)
            variables = [f"DESTDIR={destination}", "NO_GENERATED_HEADERS=1"]
            for part in parts:
                self.make("-C", part, "all", *variables)
                self.make("-C", part, "install", *variables)
            self.make("-C", "src", "install-local", *variables)
        self._installed.write_text(f"{destination}\n{contrib=}")


@contextmanager
def workspace_with(snapshot: str, recipe: Recipe) -> Iterator[Workspace]:
    """A locked and configured workspace, with the snapshot checked out."""
    inputs = snapshots.git("rev-parse", *(f"{snapshot}:{name}" for name in CONFIGURE_INPUTS))
    folder = cache.cache_dir("workspaces") / cache.cache_key(recipe.identity(), inputs)
    with cache.locked(folder) as lock:
        workspace = Workspace(folder, recipe, lock)
        workspace.prepare(snapshot)
        try:
            yield workspace
        except ProgramFailed:  # make has cleaned up, as it cannot when it is killed
            workspace.finish()
            raise
        workspace.finish()
    cache.forget_old("workspaces", WORKSPACES_KEPT)
