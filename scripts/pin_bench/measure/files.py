"""The user's own SQL: query files, and a set-up."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.measure.clients import run_client
from pin_bench.measure.schema import Schema

ARCHIVE = "is an archive of pg_dump; make SQL of it with pg_restore --no-owner --file setup.sql"
PACKED = {b"PGDMP": ARCHIVE, b"toc.dat\0": ARCHIVE, b"\x1f\x8b": "is compressed; gunzip it"}

# Refused inside a transaction, and of no other effect here.
END_CHECK = "DISCARD ALL"


def _read(path: Path, errors: str) -> str:
    # Not read_text(), which would change the line ends inside string constants.
    content = path.read_bytes()
    for magic, problem in PACKED.items():
        if content.startswith(magic):
            raise BenchError(f"{path} {problem}")
    try:
        sql = content.decode("utf-8-sig", errors)
    except UnicodeDecodeError as error:
        raise BenchError(f"{path} is not UTF-8 ({error.reason}); save it as UTF-8") from error
    if "\0" in sql:
        raise BenchError(f"{path} has a zero byte, at which libpq would stop; save it as UTF-8")
    return sql


def read_queries(paths: Sequence[Path]) -> dict[str, tuple[Path, str]]:
    """Each file and its SQL, by its variant: `query` if it is the only one, else its name."""
    queries: dict[str, tuple[Path, str]] = {}
    for path in paths:
        plain = "".join(c if c.isalnum() or c in "-_." else "_" for c in path.stem).lstrip("-")
        variant = plain if len(paths) > 1 and plain else "query"
        if variant in queries:
            raise BenchError(f"{path} and {queries[variant][0]} would share a row; rename one")
        queries[variant] = path, _read(path, "strict")
        if not queries[variant][1].strip():
            raise BenchError(f"{path} is empty; put one SQL statement in it")
    return queries


def read_setup(path: Path) -> str:
    """It may declare any encoding, as a dump does. psql will read it as that."""
    if path.exists() and not path.is_file():
        raise BenchError(f"--setup needs a plain file, and {path} is not one")
    return _read(path, "surrogateescape")


def may_need_contrib(setup: Path) -> bool:
    """So may any file that it includes."""
    return bool(re.search(r"(?i)\b(extension|load)\b|\$libdir|\\i", read_setup(setup)))


def fingerprint(sql: str) -> str:
    """It names SQL in a report without quoting it. Line ends make no difference."""
    text = "\n".join(sql.strip().splitlines())
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:8]


def set_up(schema: Schema, path: Path) -> None:
    say(f"Running {path} on server {schema.server.label}")
    arguments = ["--no-psqlrc", "--no-password", "--quiet", "--echo-errors"]
    arguments += ["--set=ON_ERROR_STOP=1", "--command=SELECT setseed(0)"]
    arguments += [f"--file={path.absolute()}", f"--command={END_CHECK}"]
    try:
        run_client(schema, "psql", arguments, f"running {path}")
    except BenchError as error:
        if not str(error).endswith(END_CHECK):
            raise
        raise BenchError(
            f"{path} leaves a transaction open, so its work would be lost; end it with COMMIT"
        ) from error
    # A dump, for one, names the schemas of its tables.
    schema.vacuum(whole_database=schema.server.throwaway)
