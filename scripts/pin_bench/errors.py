"""The error that users see, and keeping passwords out of what they see."""

import re

_URI_PASSWORD = re.compile(r"(://[^/:@\s]*|\b\w+(?=:[^/\s]*@)):\S*@")
_KEYWORD_PASSWORD = re.compile(
    r"(pass(?:word|phrase(?:_command)?)\s*=\s*)('(?:\\.|[^'\\])*'?|(?:\\.|\S)+)", re.IGNORECASE
)


class BenchError(Exception):
    """A failure that is shown as a message, with no traceback. It says what to do next."""


class ServerUnusable(BenchError):
    """A server does not configure, build, take the extension, or start."""

    def __init__(self, label: str, message: str) -> None:
        super().__init__(message)
        self.label = label


def redact(text: str) -> str:
    """Remove the password from any connection string in the text."""
    return _KEYWORD_PASSWORD.sub(r"\1...", _URI_PASSWORD.sub(r"\1@", text))


def public_setting(name: str, value: str) -> str:
    """A setting's value as it may be shown."""
    return redact(value)


def last_lines(text: str, count: int = 15) -> str:
    """The end of a program's output, indented to be quoted in an error."""
    return "\n".join(f"    {line}" for line in text.strip().splitlines()[-count:])
