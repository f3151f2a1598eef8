"""Turning a design and the parts it includes into one header for one server.

Conditions on the server's version and on REFCOUNT_ macros are settled here, so
the result has no trace of the other designs or of the benchmark.
"""

import operator
import re
from dataclasses import dataclass, field
from pathlib import Path

from pin_bench.errors import BenchError

_DIRECTIVE = re.compile(r"\s*#\s*(\w+)\s*(.*)")
_SWITCH = re.compile(r"(REFCOUNT_\w+)\s*(/\*.*)?$")
_VERSION_TEST = re.compile(r"PG_VERSION_NUM (<|>=) (\d+0000)$")
_COMPARISONS = {"<": operator.lt, ">=": operator.ge}
_FILE_NAME_LINE = re.compile(r"\A/\*\n \* \S+\.h\n \*\t\t")

# Templates: each must stay below the macros that configure it.
_INCLUDED_IN_PLACE = ("lib/simplehash.h", "lib/radixtree.h", "lib/sort_template.h")


@dataclass(frozen=True)
class Header:
    text: str
    summary: str  # the design's opening comment
    defined: set[str]  # its macros


def _needs_switch(word: str, rest: str, for_compiler: bool) -> bool:
    """Whether a directive leaves to the compiler a macro that is settled, and dropped, here."""
    if word in ("if", "elif"):
        return re.search(r"defined\W*REFCOUNT_", rest) is not None
    is_switch = _SWITCH.match(rest) is not None
    return is_switch and (word == "undef" or (word == "define" and for_compiler))


@dataclass
class _Flattener:
    version: int
    defined: set[str] = field(default_factory=set)
    includes: set[str] = field(default_factory=set)
    lines: list[str] = field(default_factory=list)

    def add_file(self, path: Path) -> None:
        text = _FILE_NAME_LINE.sub("/*\n * ", path.read_text(encoding="utf-8"))
        # For each open #if: whether its current branch is taken, or None if
        # that is left to the compiler.
        branches: list[bool | None] = []

        for line in text.splitlines():
            match = _DIRECTIVE.match(line)
            word, rest = (match[1], match[2].strip()) if match else ("", "")

            if word in ("if", "ifdef", "ifndef"):
                branches.append(self._settle(word, rest))
                if branches[-1] is not None:
                    continue
            elif word in ("else", "elif", "endif") and not branches:
                raise BenchError(f"{path}: `{line}` has no #if")
            elif word == "else" and branches[-1] is not None:
                branches[-1] = not branches[-1]
                continue
            elif word == "elif" and branches[-1] is not None:
                raise BenchError(f"{path}: write #else and a nested #if in place of `{line}`")
            elif word == "endif" and branches.pop() is not None:
                continue

            if False in branches:
                continue
            if _needs_switch(word, rest, for_compiler=None in branches):
                raise BenchError(
                    f"{path}: `{line}` would not mean the same in a patch. Test a REFCOUNT_ macro "
                    "with #ifdef or #ifndef; define it under no condition but those and "
                    "`#if PG_VERSION_NUM >= 190000`, and do not undefine it"
                )
            if word == "include" and None not in branches:
                self._include(path, line, rest[1:].partition('"')[0])
            elif not (word == "define" and self._define(rest)):
                self.lines.append(line)

    def _settle(self, word: str, condition: str) -> bool | None:
        if word != "if" and (switch := _SWITCH.match(condition)):
            return (switch[1] in self.defined) == (word == "ifdef")
        if test := _VERSION_TEST.match(condition):
            return bool(_COMPARISONS[test[1]](self.version * 10000, int(test[2])))
        return None

    def _define(self, definition: str) -> bool:
        """Note a macro.  True if it is only a switch, and so of no further use."""
        self.defined.add(re.split(r"\W", definition)[0])
        return _SWITCH.match(definition) is not None

    def _include(self, includer: Path, line: str, name: str) -> None:
        # utils/ holds headers that a patch adds to the server's own.
        if not name.startswith("utils/") and (includer.parent / name).is_file():
            self.lines.append("")
            self.add_file(includer.parent / name)
        elif name in _INCLUDED_IN_PLACE:
            self.lines.append(line)
        else:
            self.includes.add(line)


def flatten(design: Path, version: int, name: str) -> Header:
    """Header `name`, holding `design` as major version `version` sees it."""
    flattener = _Flattener(version)
    flattener.add_file(design)
    body = re.sub(r" /\* NOLINT.*?\*/", "", "\n".join(flattener.lines))
    for macro in flattener.defined:
        if macro.startswith("REFCOUNT_") and len(re.findall(rf"\b{macro}\b", body)) == 1:
            body = re.sub(rf"^#define {macro} .*[^\\\n]\n", "", body, flags=re.M)
    opening, _, body = body.partition(" */\n") if body.startswith("/*\n") else ("/*\n", "", body)
    guard = name.upper().replace(".", "_")
    text = "\n".join(
        [
            f"/*\n * {name}\n *\t\tThis backend's pins on shared buffers.  For bufmgr.c only.\n *",
            opening.removeprefix("/*\n") + " */",
            f"#ifndef {guard}\n#define {guard}\n",
            *sorted(flattener.includes),
            f"\n{body}\n\n#endif /* {guard} */\n",
        ]
    )
    summary = re.sub(r"^ \* ?", "", opening.removeprefix("/*\n"), flags=re.M).strip()
    return Header(re.sub(r"\n{3,}", "\n\n", text), summary, flattener.defined)
