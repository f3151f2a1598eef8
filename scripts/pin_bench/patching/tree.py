"""A user's source tree, which is only ever read, and a draft of changes to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pin_bench.errors import BenchError
from pin_bench.patching.csource import CSource, UnexpectedSourceError
from pin_bench.servers.debian import debian_source
from pin_bench.servers.history import as_path, is_source_tree
from pin_bench.servers.source import DEBIAN

OLDEST_VERSION = 17

BUFFER = "src/backend/storage/buffer"
BUFMGR = f"{BUFFER}/bufmgr.c"
RESOWNER = "src/backend/utils/resowner/resowner.c"
TYPEDEFS = "src/tools/pgindent/typedefs.list"


@dataclass(frozen=True)
class Tree:
    path: Path
    version: int

    def read(self, name: str) -> str:
        """A file's text with Unix line ends, or nothing if there is no such file."""
        return self.read_exactly(name).replace("\r\n", "\n")

    def read_exactly(self, name: str) -> str:
        file = self.path / name
        return file.read_bytes().decode(errors="surrogateescape") if file.exists() else ""


def _supported(name: str, version: re.Match[str] | None) -> int:
    if version is None or int(version[1]) < OLDEST_VERSION:
        raise BenchError(
            f"{name} is {f'PostgreSQL {version[1]}' if version else 'of no known version'}; "
            f"designs can be patched into {OLDEST_VERSION} and later"
        )
    return int(version[1])


def open_tree(name: str) -> Tree:
    """The tree that --source names: a folder, or debian:N."""
    if match := DEBIAN.fullmatch(name.strip()):
        path = debian_source(_supported(name, match))
    else:
        path = as_path(name)
    if not is_source_tree(path):
        raise BenchError(
            f"{name} is not a PostgreSQL source tree, as it has no {BUFMGR}; "
            "give the top folder of one, or debian:18"
        )

    version = re.search(r"^PACKAGE_VERSION='(\d+)", Tree(path, 0).read("configure"), re.M)
    tree = Tree(path, _supported(name, version))
    signs = ("InitPrivateRefCounts", "PinBufferByHint", "ReleaseListedPins")
    if any(sign in tree.read(file) for sign in signs for file in (BUFMGR, RESOWNER)):
        raise BenchError(
            f"{name} already has a design patched in; undo that first, with git reset or "
            "git apply -R"
        )
    return tree


@dataclass
class Draft:
    """A tree as the edits so far have left it."""

    tree: Tree
    files: dict[str, str] = field(default_factory=dict)

    @property
    def version(self) -> int:
        return self.tree.version

    def read(self, name: str) -> str:
        if text := self.files.get(name) or self.tree.read(name):
            return text
        raise UnexpectedSourceError(f"it has no {name}")

    def add(self, name: str, text: str) -> None:
        # `git checkout .` undoes a patch's edits, and leaves the files that it added.
        if (self.tree.path / name).exists():
            raise BenchError(f"{self.tree.path} has a file from an earlier patch; remove {name}")
        self.files[name] = text

    @contextmanager
    def edit(self, name: str) -> Iterator[CSource]:
        code = CSource(name, self.read(name))
        yield code
        self.files[name] = code.text

    def insert_text(self, name: str, before: str, text: str) -> None:
        """For a file that is not C: insert above the one line that starts with `before`."""
        old = self.read(name)
        if (found := old.count(f"\n{before}")) != 1:
            raise UnexpectedSourceError(f"{name} has {found} of `{before.strip()}`, not 1")
        self.files[name] = old.replace(f"\n{before}", f"\n{text}{before}")

    def add_to_build(self, stem: str, following: str) -> None:
        """List a new file of the buffer manager above another."""
        self.insert_text(f"{BUFFER}/Makefile", f"\t{following}.o", f"\t{stem}.o \\\n")
        self.insert_text(f"{BUFFER}/meson.build", f"  '{following}.c'", f"  '{stem}.c',\n")

    def change_typedefs(self, add: str, remove: tuple[str, ...] = ()) -> None:
        names = [name for name in self.read(TYPEDEFS).splitlines() if name not in remove]
        names.insert(next(i for i, name in enumerate(names) if name > add), add)
        self.files[TYPEDEFS] = "".join(f"{name}\n" for name in names)
