"""The user's own queries and pgbench scripts, as files."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pin_bench.errors import BenchError


class SqlFile(NamedTuple):
    path: Path
    sql: str


def _read(path: Path) -> SqlFile:
    try:
        # Not read_text(), which would change the line ends inside string constants.
        sql = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BenchError(f"{path} is not UTF-8 ({error.reason}); save it as UTF-8") from error
    if "\0" in sql:
        raise BenchError(f"{path} has a zero byte, at which libpq would stop; save it as UTF-8")
    if not sql.strip():
        raise BenchError(f"{path} is empty; put your SQL in it")
    return SqlFile(path, sql)


def _files_in(path: Path, suffixes: Sequence[str]) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = (file for file in path.iterdir() if file.is_file() and file.name[0] != ".")
    if found := sorted(file for file in visible if file.suffix.lower() in suffixes):
        return found
    raise BenchError(f"the folder {path} has no {' or '.join(suffixes)} file")


def read_named(
    paths: Sequence[Path], suffixes: Sequence[str], but: Path | None = None
) -> dict[str, SqlFile]:
    """Files, and those in folders, by the names of their rows. `but` is not taken from a folder."""
    named: dict[str, SqlFile] = {}
    for given in paths:
        for path in _files_in(given, suffixes):
            if but and path != given and path.resolve() == but.resolve():
                continue
            # A name must be safe in a table, a plot and a spreadsheet.
            name = "".join(c if c.isalnum() or c in "-_." else "_" for c in path.stem)
            name = name.lstrip("-") or "_"
            if name not in named:
                named[name] = _read(path)
            elif named[name].path.resolve() != path.resolve():
                raise BenchError(f"{path} and {named[name].path} would share a row; rename one")
    if paths and not named:
        raise BenchError(f"the folder {paths[0]} holds nothing but the set-up")
    return named


def fingerprint(sql: str) -> str:
    """It names SQL in a report without quoting it. Line ends make no difference."""
    text = "\n".join(sql.strip().splitlines())
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:8]


def parameters(what: str, named: Mapping[str, SqlFile]) -> dict[str, int | str]:
    """For Plan.parameters: one fingerprint for all the files."""
    each = [fingerprint(named[name].sql) for name in sorted(named)]
    return {what: each[0] if len(each) == 1 else fingerprint(" ".join(each))} if each else {}
