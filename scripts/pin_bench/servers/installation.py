"""An installed PostgreSQL, and the private copy of it from which throwaway clusters run.

The copy is how the extension gets installed without writing into the user's PostgreSQL, and
how root's servers reach files in root's home. PostgreSQL finds its files relative to its
binary, so it runs from wherever the layout is kept. A conda package does not: its installer
writes the prefix into the binaries, and so must we.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from pin_bench.errors import BenchError
from pin_bench.servers.programs import run_program

OLDEST_MAJOR = 14
PROGRAMS = ("postgres", "initdb", "pg_config", "pgbench", "psql")
SHARED_FOLDERS = ("extension", "timezone", "timezonesets", "tsearch_data", "zoneinfo")


def require_supported(major: int) -> None:
    if major < OLDEST_MAJOR:
        raise BenchError(f"PostgreSQL {major} is too old; {OLDEST_MAJOR} and later can be measured")


def find_pg_config(path: Path) -> Path | None:
    """From a prefix, its bin folder, or the program itself."""
    for program in (path / "bin/pg_config", path / "pg_config", path):
        if program.name.startswith("pg_config") and os.access(program, os.X_OK):
            return program
    return None


def _rewrite_prefix(program: Path, old: bytes, new: bytes) -> None:
    """Change a path in a binary's strings, using the padding that conda leaves after each."""

    def moved(match: re.Match[bytes]) -> bytes:
        string = match[1].replace(old, new)
        return string.ljust(len(match[0]), b"\0") if len(string) < len(match[0]) else match[0]

    strings = re.compile(b"(" + re.escape(old) + b"[^\0]*)\0+")
    program.write_bytes(strings.sub(moved, program.read_bytes()))
    if sys.platform == "darwin":  # which kills a program that does not match its signature
        run_program(["codesign", "--force", "--sign", "-", program], f"could not sign {program}")


class Installation:
    def __init__(self, pg_config: Path) -> None:
        output = run_program([pg_config], f"{pg_config} failed")
        self.config = dict(re.findall(r"^([A-Z_-]+) = (.*)$", output, re.MULTILINE))
        if not {"BINDIR", "VERSION"} <= self.config.keys():
            raise BenchError(f"{pg_config} is not PostgreSQL's pg_config")

        self.version = self.config["VERSION"]
        self.major = int(re.findall(r"\d+", self.version)[0])
        self.bin = Path(self.config["BINDIR"])
        self.lib = Path(self.config["LIBDIR"])
        self.modules = Path(self.config["PKGLIBDIR"])
        self.share = Path(self.config["SHAREDIR"])
        self.headers = Path(self.config["INCLUDEDIR-SERVER"])
        self.pgxs = Path(self.config["PGXS"]).parents[2]
        self.prefix = Path(
            os.path.commonpath([self.bin, self.lib, self.modules, self.share, self.headers])
        )

    def defect(self) -> str | None:
        """Why it cannot be measured, if it cannot."""
        if self.major < OLDEST_MAJOR:
            return f"is older than {OLDEST_MAJOR}"
        if not (self.bin / "postgres").exists():
            return "has no server"
        if not ((self.headers / "postgres.h").exists() and Path(self.config["PGXS"]).exists()):
            return f"has no server headers (Debian: postgresql-server-dev-{self.major})"
        return None

    def uses_lto(self) -> bool:
        """Meson records the option nowhere, so the names that GCC gives to functions count too."""
        names = ("CC", "CFLAGS", "LDFLAGS", "LDFLAGS_EX")
        for text in (
            " ".join(self.config.get(n, "") for n in names),
            self.config.get("CONFIGURE", ""),
        ):
            if flags := re.findall(r"-f(no-)?lto\b(?!-)", text):
                return not flags[-1]
        return b".lto_priv." in (self.bin / "postgres").read_bytes()

    def environment(self) -> dict[str, str]:
        """What its programs need to find its libraries, wherever it has been moved."""
        variable = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"
        paths = [str(self.lib), os.environ.get(variable)]
        return {variable: os.pathsep.join(filter(None, paths))}

    def _copy(self, files: Iterable[Path], destination: Path) -> Path:
        copies: dict[Path, Path] = {}
        for file in files:
            if not file.is_file() or file.suffix == ".a" or file.name.startswith("pin_bench"):
                continue
            copy = destination / file.relative_to(self.prefix)
            if copy.exists():
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            if file.resolve() in copies:  # a library's other names
                copy.hardlink_to(copies[file.resolve()])
            else:
                copies[file.resolve()] = shutil.copyfile(file, copy)
                copy.chmod(0o755)
        for folder, _, _ in os.walk(destination):
            Path(folder).chmod(0o755)
        return destination / self.bin.relative_to(self.prefix)

    def copy_to(self, destination: Path) -> Installation:
        """Copy what running a server needs."""
        files = [self.bin / program for program in PROGRAMS]
        files += [*self.lib.glob("libpq.*"), *self.modules.glob("*"), *self.share.glob("*")]
        files += [file for name in SHARED_FOLDERS for file in (self.share / name).rglob("*")]

        programs = self._copy(files, destination)
        if not Installation(programs / "pg_config").share.is_relative_to(destination):
            for program in programs.iterdir():
                _rewrite_prefix(program, bytes(self.prefix), bytes(destination))

        copy = Installation(programs / "pg_config")
        if not all(path.is_relative_to(destination) for path in (copy.share, copy.modules)):
            raise BenchError(
                f"{self.version} in {self.bin} cannot run from a copy; start it yourself, "
                "install the extension, and pass a connection string"
            )
        return copy

    def copy_build_files_to(self, destination: Path) -> None:
        """Add what building an extension needs to an earlier copy_to()."""
        self._copy([*self.headers.rglob("*"), *self.pgxs.rglob("*")], destination)

        # A conda package's flags name its prefix unquoted, which a space in it would break.
        if " " in str(self.prefix):
            makefile = destination / self.pgxs.relative_to(self.prefix) / "src/Makefile.global"
            makefile.write_bytes(
                makefile.read_bytes().replace(bytes(self.prefix), bytes(destination))
            )
