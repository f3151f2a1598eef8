"""The designs: one for each header in src/refcount."""

from pathlib import Path

from pin_bench.options import choice

OURS = "ours"
SOURCE_HELP = "a source tree of PostgreSQL 17, 18 or 19, or debian:18"

# The published series, each step on top of the last. Users' designs come after these.
KNOWN = ("pg18", "cached", "isolated", "simplehash", "compact", "no-array", "pg19", OURS)


def folder() -> Path:
    from pin_bench.servers.extension import source_root

    return source_root() / "src/refcount"


def header(design: str) -> Path:
    return _headers()[design]


def names() -> list[str]:
    found = _headers()
    return [name for name in KNOWN if name in found] + sorted(found.keys() - set(KNOWN))


def parse(text: str) -> str:
    """An option's value: `No_Array` is `no-array`."""
    return choice(names())(text.replace("_", "-"))


def _headers() -> dict[str, Path]:
    return {file.stem.replace("_", "-").lower(): file for file in folder().glob("*.h")}
