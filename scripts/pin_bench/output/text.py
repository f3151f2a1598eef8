"""Plain text that survives a mailing list: ASCII, and at most 72 columns."""

import math
import shlex
import textwrap
from collections.abc import Sequence

WIDTH = 72

# An interval whose ends are further apart than this factor says nothing.
WIDEST = 4
TOO_FEW = "too few rounds"


def wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def printable(text: str) -> str:
    """XML has no way to write a control character."""
    return "".join(c if c.isprintable() else " " for c in text)


def bullets(items: Sequence[str]) -> str:
    return "\n".join(wrap(f"- {item}", "  ") for item in items)


def wrap_command(command: str) -> str:
    """Broken with backslashes, so that it can still be pasted into a shell."""
    lines = [""]
    for word in map(shlex.quote, shlex.split(command)):
        if lines[-1] and len(lines[-1]) + len(word) > WIDTH - 3:
            lines[-1] += " \\"
            lines.append(" ")
        lines[-1] += f" {word}" if lines[-1] else word
        while len(lines[-1]) > WIDTH - 2:
            head, rest = lines[-1][: WIDTH - 2], lines[-1][WIDTH - 2 :]
            # A backslash continues a line only outside quotes.
            quote = "'" if word.startswith("'") else ""
            lines[-1:] = [f"{head}{quote}\\", quote + rest]
    return "\n".join(lines)


def table(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 0) -> str:
    """Columns aligned to the right, but for the first `left` of them."""
    cells = [list(header), *([str(value) for value in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= WIDTH else " "
    return "\n".join(
        gap.join(
            value.ljust(width) if column < left else value.rjust(width)
            for column, (value, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def figure(value: float) -> str:
    """Three significant digits, or more for a large number; never an exponent."""
    if not math.isfinite(value):
        return "-"
    return f"{value:.{2 if abs(value) < 9.995 else 1 if abs(value) < 99.95 else 0}f}"


def is_telling(low: float, high: float) -> bool:
    return 0 < low < high <= WIDEST * low


def with_interval(value: float, low: float, high: float, unit: str) -> str:
    if math.isnan(value):
        return f"an unknown number of {unit} (too few undisturbed rounds)"
    interval = f"{figure(low)} to {figure(high)}" if is_telling(low, high) else TOO_FEW
    return f"{figure(value)} {unit} ({interval})"


def time_unit(typical_ns: float) -> tuple[str, float]:
    """A unit that suits a time, and its size in ns."""
    return ("ns", 1) if typical_ns < 1e4 else ("us", 1e3) if typical_ns < 1e7 else ("ms", 1e6)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
