"""The error that users see, and keeping passwords out of what they see."""

import re

_URI_PASSWORD = re.compile(r"(://[^/:@\s]*|\b\w+(?=:[^/\s]*@)):\S*@")
_KEYWORD_PASSWORD = re.compile(
    r"(pass(?:word|phrase(?:_command)?)\s*=\s*)('(?:\\.|[^'\\])*'?|(?:\\.|\S)+)", re.IGNORECASE
)
_SECRET_NAME = re.compile(r"(pass\w{0,6}|secret|token|key|credentials?|_command)$", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"pass(?:word|wd|phrase)|pwd|secret|token|:\S*@", re.IGNORECASE)
HIDDEN = "(hidden)"

# The ways out of what servers and their programs say, wherever they say it.
_HINTS = {
    r"no unpinned buffers available": "Give the server more buffers: --set shared_buffers=1GB.",
    r"could not map anonymous shared memory": (
        "Ask for a smaller pool or, for huge_pages=on, reserve enough: sysctl vm.nr_hugepages=N."
    ),
    r"function pin_bench\w*\(.*\) does not exist": (
        "The server's extension is older than this driver. Install the new one there, and run "
        "ALTER EXTENSION pin_bench UPDATE."
    ),
}

_secrets: set[str] = set()


class BenchError(Exception):
    """A failure that is shown as a message, with no traceback. It says what to do next."""

    def __init__(self, message: str) -> None:
        for sign, hint in _HINTS.items():
            if hint not in message and re.search(sign, message, re.DOTALL):
                message += f"\n{hint}"
        super().__init__(redact(message))


class ServerUnusable(BenchError):
    """A server does not configure, build, take the extension, or start."""

    def __init__(self, label: str, message: str) -> None:
        super().__init__(message)
        self.label = label


def redact(text: str) -> str:
    """Remove the password from any connection string in the text, and any secret setting."""
    for secret in _secrets:
        text = text.replace(secret, HIDDEN)
    return _KEYWORD_PASSWORD.sub(r"\1...", _URI_PASSWORD.sub(r"\1@", text))


def public_setting(name: str, value: str) -> str:
    """A setting's value as it may be shown. Where a password in it ends cannot be known."""
    if not (value and (_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))):
        return value
    if len(value) >= 4:  # a server that rejects it will quote it
        _secrets.add(value)
    return HIDDEN


def last_lines(text: str, count: int = 15) -> str:
    """The end of a program's output, indented to be quoted in an error."""
    return "\n".join(f"    {line}" for line in text.strip().splitlines()[-count:])
