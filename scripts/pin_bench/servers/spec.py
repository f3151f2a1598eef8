"""A server as the user asks for it, before it is found or built."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

SERVER_HELP = (
    "a major version, an install prefix or its pg_config, a source tree (DIR, DIR@REV or "
    "debian:18), or a connection string"
)


@dataclass(frozen=True)
class Patch:
    name: str
    subject: str  # empty for a plain diff
    diff: str = field(repr=False)


@dataclass(frozen=True)
class ServerSpec:
    name: str | None = field(default=None, repr=False)  # as on the command line; None: the default
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    label: str | None = None  # by default, the name

    # For a source tree only.
    cc: str | None = None
    cflags: str | None = None
    configure: tuple[str, ...] = ()
    contrib: bool = False
    changes: Mapping[str, str] = field(default_factory=dict, repr=False)  # new texts, by file
    patches: tuple[Patch, ...] = ()  # applied in order, before the changes
    in_series: bool = False
    is_step: bool = False  # it is the server before it, with one more commit or patch
    position: int | None = field(default=None, compare=False)  # of the argument that gave it

    extra_sources: tuple[Path, ...] = ()  # files to build into the extension
