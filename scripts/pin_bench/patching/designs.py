"""The designs: one for each header in src/refcount."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pin_bench.values import choice

OURS = "ours"
STEPS = ("table", "owner", "inline", "lookup", "direct")  # its commits, in order
SOURCE_HELP = "a source tree of PostgreSQL 17, 18 or 19, or debian:18"

# The published series, each step on top of the last. Users' designs come after these.
KNOWN = ("pg18", "cached", "isolated", "simplehash", "compact", "no-array", "pg19", OURS)


def folder() -> Path:
    from pin_bench.servers.extension import source_root

    return source_root() / "src/refcount"


def header(design: str) -> Path:
    return _headers()[design]


def names() -> list[str]:
    return in_order(_headers())


def in_order(designs: Iterable[str]) -> list[str]:
    present = set(designs)
    return [name for name in KNOWN if name in present] + sorted(present - set(KNOWN))


def colour_index(name: str, plotted: Sequence[str]) -> int:
    """A known design has one colour in every plot; the rest take the colours left."""
    if name in KNOWN:
        return KNOWN.index(name)
    others = [other for other in plotted if other not in KNOWN]
    return others.index(name) + (len(KNOWN) if len(others) < len(plotted) else 0)


def parse(text: str) -> str:
    """An option's value: `No_Array` is `no-array`."""
    return choice(names())(text.replace("_", "-"))


def _headers() -> dict[str, Path]:
    """Named as refcount.mk names them, which also passes over an editor's hidden files."""
    return {file.stem.replace("_", "-").lower(): file for file in folder().glob("[!.]*.h")}
