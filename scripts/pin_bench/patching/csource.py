"""Editing C in PostgreSQL's layout, at places that a parser finds.

Code is matched by its tokens, so spacing and comments do not matter. An edit says how many
places it expects, and raises on any other number.
"""

import hashlib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache

import tree_sitter_c
from tree_sitter import Language, Node, Parser, Query, QueryCursor

_C = Language(tree_sitter_c.language())

# Macros that stand where the grammar allows no name. The parser sees spaces instead.
_ATTRIBUTES = re.compile(rb"\b(?:PGDLLIMPORT|pg_noinline|pg_(?:attribute_)?always_inline)\b")
_ATOM = re.compile(rb"\w+|\S")
_CONDITIONALS = ("preproc_ifdef", "preproc_if", "preproc_else")
_DEFINITIONS = ("function_definition", "declaration", "type_definition", "preproc_def")


class UnexpectedSourceError(Exception):
    """The file does not have what an edit relies on."""


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _decode(code: bytes | None) -> str:
    return (code or b"").decode(errors="surrogateescape")


@lru_cache(maxsize=16)
def _parse(code: bytes) -> Node:
    return Parser(_C).parse(_ATTRIBUTES.sub(lambda word: b" " * len(word[0]), code)).root_node


@cache
def _query(kind: str) -> Query:
    return Query(_C, f"({kind}) @node")


def _tokens(node: Node) -> Iterator[str]:
    if node.child_count == 0 and node.type != "comment" and _word(node):
        yield _word(node)
    for child in node.children:
        yield from _tokens(child)


def _word(node: Node | None) -> str:
    return _decode(node.text).strip() if node else ""


def _top_level(root: Node) -> Iterator[Node]:
    for node in root.children:
        yield from _top_level(node) if node.type in _CONDITIONALS else [node]


def _defined_name(node: Node) -> str:
    while inner := node.child_by_field_name("declarator") or node.child_by_field_name("name"):
        node = inner
    return _word(node)


class CSource:
    """The text of a file, or of one definition in it."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._code = _encode(text)

    @property
    def text(self) -> str:
        return _decode(self._code)

    @property
    def _root(self) -> Node:
        return _parse(self._code)

    def _nodes(self, kind: str) -> list[Node]:
        nodes = QueryCursor(_query(kind)).captures(self._root).get("node", [])
        return sorted(nodes, key=lambda node: node.start_byte)

    @property
    def _without_comments(self) -> bytes:
        """With spaces in their place, so that offsets hold."""
        code = bytearray(self._code)
        for comment in self._nodes("comment"):
            code[comment.start_byte : comment.end_byte] = b" " * len(comment.text or b"")
        return bytes(code)

    def _expect(self, found: int, times: int, what: str) -> None:
        if found != times:
            raise UnexpectedSourceError(f"{self.name} has {found} of {what}, not {times}")

    def _splice(self, start: int, end: int, text: str) -> None:
        self._code = self._code[:start] + _encode(text) + self._code[end:]

    def _line_start(self, offset: int) -> int:
        return self._code.rfind(b"\n", 0, offset) + 1

    def _line_end(self, offset: int) -> int:
        return self._code.find(b"\n", offset - 1) + 1 or len(self._code)

    def _above_comment(self, offset: int) -> int:
        """The start of the line, or of the comment that stands just above it."""
        start = self._line_start(offset)
        above = self._root.descendant_for_byte_range(max(start - 2, 0), max(start - 1, 0))
        if above is None or above.type != "comment":
            return start
        comment = self._line_start(above.start_byte)
        return start if self._code[comment : above.start_byte].strip() else comment

    def _remove_lines(self, start: int, end: int) -> None:
        """With the comment above them, and any blank line that they would leave over."""
        start, end = self._above_comment(start), self._line_end(end)
        before, after = self._code[:start], self._code[end:]
        if before.endswith((b"\n\n", b"{\n")):
            end += len(after) - len(after.lstrip(b"\n"))
        if before.endswith(b"\n\n") and after.lstrip(b"\t").startswith(b"}"):
            start -= 1
        self._splice(start, end, "")

    # Runs of tokens

    def _find(self, code: str, times: int) -> list[tuple[int, int]]:
        """Last first, so that an edit to one does not move the next."""
        atoms = [re.escape(atom) for atom in _ATOM.findall(_encode(code))]
        atoms = [rb"\b%s\b" % atom if re.match(rb"\w", atom) else atom for atom in atoms]
        found = [match.span() for match in re.finditer(rb"\s*".join(atoms), self._without_comments)]
        self._expect(len(found), times, f"`{code}`")
        return found[::-1]

    def expect(self, code: str, *, times: int) -> None:
        self._find(code, times)

    def replace(self, old: str, new: str, *, times: int = 1) -> None:
        for start, end in self._find(old, times):
            self._splice(start, end, new)

    def remove(self, statements: str) -> None:
        self._remove_lines(*self._find(statements, 1)[0])

    def insert_before(self, code: str, lines: str) -> None:
        """Above the line on which the code starts, and above that line's comment."""
        place = self._above_comment(self._find(code, 1)[0][0])
        self._splice(place, place, lines)

    def insert_after(self, code: str, lines: str) -> None:
        place = self._line_end(self._find(code, 1)[0][1])
        self._splice(place, place, lines)

    def append(self, lines: str) -> None:
        """At the end of a function's body, or of a struct."""
        place = self._line_start(self._code.rindex(b"\n}") + 1)
        self._splice(place, place, lines)

    def drop_last_argument(self, function: str, *, times: int) -> None:
        calls = self._nodes("call_expression")
        calls = [call for call in calls if _word(call.children[0]) == function]
        self._expect(len(calls), times, f"`{function}()`")
        for call in reversed(calls):
            *_, kept, last = call.children[1].named_children
            self._splice(kept.end_byte, last.end_byte, "")

    def forbid(self, names: Collection[str]) -> None:
        """Fail if the code still uses something that was removed."""
        if used := sorted(set(re.findall(r"\w+", _decode(self._without_comments))) & set(names)):
            raise UnexpectedSourceError(f"{self.name} has an unknown use of {', '.join(used)}")

    # Definitions: of a function, variable, type or macro

    def _declarations(self, name: str) -> list[Node]:
        nodes = [node for node in _top_level(self._root) if node.type in _DEFINITIONS]
        return [node for node in nodes if _defined_name(node) == name]

    def _definition(self, name: str) -> Node:
        nodes = self._declarations(name)
        nodes = [node for node in nodes if node.type == "function_definition"] or nodes
        self._expect(len(nodes), 1, f"`{name}`")
        return nodes[0]

    def _lines_of(self, name: str) -> tuple[int, int]:
        node = self._definition(name)
        return self._line_start(node.start_byte), self._line_end(node.end_byte)

    def fingerprint(self, name: str) -> str:
        words = " ".join(_tokens(self._definition(name)))
        return hashlib.sha256(_encode(words)).hexdigest()[:10]

    def definition(self, *names: str) -> str:
        """Their text, each with its comment and followed by a blank line."""
        spans = [self._lines_of(name) for name in names]
        return "".join(_decode(self._code[self._above_comment(a) : b]) + "\n" for a, b in spans)

    @contextmanager
    def within(self, name: str) -> Iterator["CSource"]:
        """Confine edits to one definition."""
        start, end = self._lines_of(name)
        part = CSource(f"{name} in {self.name}", _decode(self._code[start:end]))
        yield part
        self._splice(start, end, part.text)

    def redefine(self, name: str, source: "CSource") -> None:
        """Take the definition from another file, and keep the comment above it."""
        start, end = source._lines_of(name)
        self._splice(*self._lines_of(name), _decode(source._code[start:end]))

    def define_before(self, name: str, text: str) -> None:
        place = self._above_comment(self._definition(name).start_byte)
        self._splice(place, place, text)

    def undefine(self, name: str) -> None:
        """Remove a definition and its prototype."""
        self._definition(name)
        for node in reversed(self._declarations(name)):
            self._remove_lines(node.start_byte, node.end_byte)

    # The preprocessor

    def includes(self) -> dict[str, Node]:
        """What is included in quotes, by name."""
        nodes = self._nodes("preproc_include")
        paths = {_word(node.child_by_field_name("path")): node for node in nodes}
        return {path.strip('"'): node for path, node in paths.items() if path.startswith('"')}

    def include(self, header: str) -> None:
        """In its alphabetical place, unless it is there already."""
        present = {name: node for name, node in self.includes().items() if name != "postgres.h"}
        if header not in present:
            earlier = [node for name, node in present.items() if name < header]
            later = [node for name, node in present.items() if name > header]
            place = self._line_start(later[0].start_byte) if later else earlier[-1].end_byte
            self._splice(place, place, f'#include "{header}"\n')

    def remove_template(self, prefix: str, header: str) -> None:
        """Remove the macros from `prefix` on, and the header that they configure."""
        last = self.includes().get(header)
        if last is None:
            raise UnexpectedSourceError(f"{self.name} does not include {header}")
        self._remove_lines(self._definition(prefix).start_byte, last.end_byte)

    def settle(self, prefix: str, defined: Collection[str]) -> None:
        """Keep only the branch that holds of each #ifdef or #ifndef on a macro with the prefix."""
        while True:
            nodes = self._nodes("preproc_ifdef")
            node = next((n for n in nodes if _defined_name(n).startswith(prefix)), None)
            if node is None:
                return
            otherwise, end = node.child_by_field_name("alternative"), node.children[-1]
            if (_defined_name(node) in defined) == (node.children[0].type == "#ifdef"):
                opening, closing = node, otherwise or end
            else:
                opening, closing = otherwise or end, end
            kept = self._code[self._line_end(opening.start_byte + 1) : closing.start_byte]
            self._splice(node.start_byte, self._line_end(end.end_byte), _decode(kept))
