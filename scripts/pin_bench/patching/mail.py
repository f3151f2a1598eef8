"""Commits as `git format-patch` writes them, for `git am`, `git apply` or `patch -p1`."""

import difflib
import re
from collections.abc import Iterator, Sequence

from pin_bench.patching.patch import Commit
from pin_bench.patching.tree import BUFMGR, Tree

# Git knows a patch from a mail by this date.
_SEPARATOR = f"From {'0' * 40} Mon Sep 17 00:00:00 2001"
_AUTHOR = "pin_bench <pin_bench@example.invalid>"


def _lines(text: str) -> list[str]:
    """Unlike str.splitlines(), this does not break at a form feed."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _diff(name: str, old: str, new: str) -> Iterator[str]:
    yield f"diff --git a/{name} b/{name}\n" + ("" if old else "new file mode 100644\n")
    before = f"a/{name}" if old else "/dev/null"
    for line in difflib.unified_diff(_lines(old), _lines(new), before, f"b/{name}"):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def mails(tree: Tree, commits: Sequence[Commit]) -> dict[str, str]:
    """Each commit's text, by the name of its numbered file. Joined, they are an mbox."""
    written = {}
    current: dict[str, str] = {}
    for number, commit in enumerate(commits, 1):
        subject, _, body = commit.message.partition("\n")
        parts = [f"{_SEPARATOR}\nFrom: {_AUTHOR}\n"]
        parts += [f"Subject: [PATCH {number}/{len(commits)}] {subject}\n{body}---\n"]
        for name, text in commit.files.items():
            old = current.get(name) or tree.read_exactly(name)
            line_end = "\r\n" if "\r\n" in (old or tree.read_exactly(BUFMGR)) else "\n"
            current[name] = text.replace("\n", line_end)
            if current[name] != old:
                parts += _diff(name, old, current[name])
        slug = "-".join(re.findall(r"\w+", subject))
        written[f"{number:04}-{slug}.patch"] = "".join(parts) + "\n"
    return written
