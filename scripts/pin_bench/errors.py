"""The error that users see, and keeping passwords out of what they see."""

import re

_URI_PASSWORD = re.compile(r"(://[^/:@\s]*|\b\w+(?=:[^/\s]*@)):\S*@")
_KEYWORD_PASSWORD = re.compile(
    r"(pass(?:word|phrase(?:_command)?)\s*=\s*)('(?:\\.|[^'\\])*'?|(?:\\.|\S)+)", re.IGNORECASE
)


class BenchError(Exception):
    """A failure that is shown as a message, with no traceback. It says what to do next."""


def redact(text: str) -> str:
    """Remove the password from any connection string in the text."""
    return _KEYWORD_PASSWORD.sub(r"\1...", _URI_PASSWORD.sub(r"\1@", text))


def last_lines(text: str, count: int = 15) -> str:
    """The end of a program's output, indented to be quoted in an error."""
    return "\n".join(f"    {line}" for line in text.strip().splitlines()[-count:])
