"""Editing a C file that follows PostgreSQL's layout, by names and not by lines."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

COMMENT = r"/\*(?:(?!\*/).)*\*/"


def lead_comment(indent: str = "") -> str:
    """A pattern for the comment, if any, on the lines just above something."""
    return rf"(?:^{indent}{COMMENT}\n)?"


class UnexpectedSourceError(Exception):
    """The file does not have something that an edit relies on."""


@dataclass
class CSource:
    """The text of a file or of one function.  An edit that finds nothing raises."""

    name: str
    text: str

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self.text, re.M | re.S) is not None

    def replace(self, pattern: str, replacement: str, *, times: int | None = 1) -> None:
        """Replace exactly `times` matches; with None, one or more."""
        self.text, found = re.subn(pattern, replacement, self.text, flags=re.M | re.S)
        if found == 0 or times not in (None, found):
            raise UnexpectedSourceError(f"{self.name} has {found} matches of `{pattern}`")

    def replace_any(self, pattern: str, replacement: str) -> None:
        """For what only some versions have."""
        self.text = re.sub(pattern, replacement, self.text, flags=re.M | re.S)

    def insert_before(self, pattern: str, lines: str) -> None:
        """Insert above the one statement that matches, and above its comment."""
        self.replace(lead_comment(r"\t+") + rf"^\t+{pattern}", lines + r"\g<0>")

    def remove_function(self, name: str) -> None:
        self.replace(lead_comment() + _definition(name) + r"\n", "")

    def remove_prototype(self, name: str) -> None:
        self.replace_any(rf"^static [^\n(]*\b{name}\([^;{{]*;\n", "")

    def remove_struct(self, name: str) -> None:
        self.replace_any(lead_comment() + rf"^typedef struct {name}\n.*?^}} {name};\n\n", "")

    @contextmanager
    def function(self, name: str) -> Iterator["CSource"]:
        """Confine edits to one function's definition."""
        match = re.search(_definition(name), self.text, re.M | re.S)
        if match is None:
            raise UnexpectedSourceError(f"{self.name} does not define {name}()")
        part = CSource(f"{name}() in {self.name}", match[0])
        yield part
        self.text = self.text[: match.start()] + part.text + self.text[match.end() :]

    def forbid(self, pattern: str) -> None:
        """Fail if the code, comments apart, still uses something that was removed."""
        if match := re.search(pattern, re.sub(COMMENT, "", self.text, flags=re.S)):
            raise UnexpectedSourceError(f"{self.name} has an unknown use of {match[0]}")


def _definition(name: str) -> str:
    """The return type, then the name in column 0, down to a brace in column 0."""
    return rf"^\w[^\n]*\n{name}\(.*?^}}\n"
