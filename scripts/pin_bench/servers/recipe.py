"""How a source tree is configured."""

import os
import re
import shlex
from dataclasses import dataclass
from functools import cache

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.servers.programs import ProgramFailed, require_compiler, run_build_tool

PREFIX = "postgresql"
STANDARD = (
    f"--prefix=/{PREFIX}",
    "--enable-depend",
    "--without-icu",
    "--without-readline",
    "--without-zlib",
)
# Aligned functions keep an edit to one from moving the others within their cache lines.
CFLAGS = "-O2 -falign-functions=64"
IGNORED_VARIABLES = ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS", "COPT", "PROFILE")

_RESERVED = re.compile(r"--(exec-)?prefix|--\w+dir\b|--disable-depend|--enable-depend=|CC=")


@cache
def mention_ignored(names: tuple[str, ...]) -> None:
    if names:
        say(
            f"Builds ignore {', '.join(names)} in the environment; "
            "--cc, --cflags and --configure say how to build a source tree"
        )


def mention_environment() -> None:
    mention_ignored(tuple(name for name in IGNORED_VARIABLES if os.environ.get(name)))


@dataclass(frozen=True)
class Recipe:
    cc: str | None = None
    cflags: str | None = None  # after the standard ones, which they can override
    configure: tuple[str, ...] = ()  # likewise

    def options(self) -> list[str]:
        """As the user would give them."""
        given = [("cc", self.cc), ("cflags", self.cflags)]
        given.append(("configure", shlex.join(self.configure)))
        return [f"--{name} {shlex.quote(value)}" for name, value in given if value]

    def _arguments(self) -> list[str]:
        return [*STANDARD, f"CFLAGS={CFLAGS} {self.cflags or ''}".strip(), *self.configure]

    def configure_arguments(self) -> list[str]:
        return [f"CC={self.cc or 'cc'}", *self._arguments()]

    def identity(self) -> tuple[str, ...]:
        """All that decides a build, other than its source. Refuses what cannot work."""
        if reserved := [word for word in self.configure if _RESERVED.match(word)]:
            raise BenchError(
                f"--configure cannot take {reserved[0]}: the driver chooses the folders and "
                "tracks dependencies, and --cc names the compiler"
            )
        compiler = (self.cc or "").split() or ["cc"]
        require_compiler(compiler[0])
        try:
            version = run_build_tool([*compiler, "--version"], f"{' '.join(compiler)} failed")
        except ProgramFailed as error:  # no fault of the tree's
            raise BenchError(str(error)) from None
        return (version, *self._arguments(), *([self.cc] if self.cc else []))
