"""A design as a change to a user's source tree, which is only ever read."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path

from pin_bench.errors import BenchError
from pin_bench.patching import designs, edits
from pin_bench.patching.csource import CSource, UnexpectedSourceError
from pin_bench.patching.flatten import flatten
from pin_bench.servers.debian import debian_source
from pin_bench.servers.history import as_path, is_source_tree
from pin_bench.servers.source import DEBIAN

OLDEST_VERSION = 17

BUFMGR = "src/backend/storage/buffer/bufmgr.c"
HEADER = f"src/backend/storage/buffer/{edits.HEADER_NAME}"
RESOWNER = "src/backend/utils/resowner/resowner.c"
OWNER_HEAD = "utils/resowner_head.h"
OWNER_HEAD_FILE = f"src/include/{OWNER_HEAD}"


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
    if edits.HEADER_NAME in tree.read(BUFMGR) or OWNER_HEAD in tree.read(RESOWNER):
        raise BenchError(f"{name} already has a design patched in; undo that first (patch -R -p1)")
    # `git checkout .` undoes a patch's edits, and leaves the files that it added.
    if left := [file for file in (HEADER, OWNER_HEAD_FILE) if (path / file).exists()]:
        raise BenchError(
            f"{name} has files left from an earlier patch; remove {' and '.join(left)}"
        )
    return tree


def _always_inline(tree: Tree) -> str:
    """The macro was renamed within release branches, so the version does not tell."""
    renamed = "pg_always_inline" in tree.read("src/include/c.h") + tree.read(BUFMGR)
    return "pg_always_inline" if renamed else "pg_attribute_always_inline"


def changed_files(tree: Tree, design: str) -> dict[str, str]:
    """The new text of each file that the design adds or changes."""
    header = flatten(designs.header(design), tree.version, edits.HEADER_NAME)
    files = {HEADER: header.text}
    try:
        bufmgr = CSource(BUFMGR, tree.read(BUFMGR))
        edits.edit_bufmgr(bufmgr, tree.version)
        if "REFCOUNT_BEFORE_ATOMICS" in header.defined:
            edits.overlap_with_atomics(bufmgr, tree.version, _always_inline(tree))
        files[BUFMGR] = bufmgr.text

        if f'"{OWNER_HEAD}"' in header.text:
            resowner = CSource(RESOWNER, tree.read(RESOWNER))
            edits.edit_resowner(resowner)
            files[RESOWNER] = resowner.text
            files[OWNER_HEAD_FILE] = (designs.folder() / "parts" / OWNER_HEAD).read_text()
    except UnexpectedSourceError as error:
        raise BenchError(
            f"{tree.path} is not a PostgreSQL {tree.version} that can be patched: {error}. "
            "Try a release, or a tree with no changes of its own to pinning"
        ) from None
    return dict(sorted(files.items()))


def _lines(text: str) -> list[str]:
    """Unlike str.splitlines(), this does not break at a form feed."""
    return re.findall(r"[^\n]*\n", text)


def diff(tree: Tree, design: str) -> str:
    """For `patch -p1` or `git apply`, under a line that says what it is."""
    summary = flatten(designs.header(design), tree.version, edits.HEADER_NAME).summary
    lines = [f"Change how a backend tracks its buffer pins\n\n{summary}\n\n"]

    for name, text in changed_files(tree, design).items():
        old = tree.read_exactly(name)
        line_end = "\r\n" if "\r\n" in (old or tree.read_exactly(BUFMGR)) else "\n"
        lines.append(f"diff --git a/{name} b/{name}\n" + ("" if old else "new file mode 100644\n"))
        lines += difflib.unified_diff(
            _lines(old),
            _lines(text.replace("\n", line_end)),
            f"a/{name}" if old else "/dev/null",
            f"b/{name}",
        )
    return "".join(lines)
