"""--setup and --allow-writes, for every experiment that can run on the user's own tables."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pin_bench.console import say
from pin_bench.errors import BenchError, last_lines
from pin_bench.measure import dumps, files
from pin_bench.measure.clients import run_client
from pin_bench.servers.programs import ProgramFailed
from pin_bench.servers.scratch import scratch_dir
from pin_bench.values import FILE, Options, option

if TYPE_CHECKING:
    from pin_bench.measure.experiment import Purpose
    from pin_bench.measure.schema import Schema

# Refused inside a transaction, and of no other effect here.
END_CHECK = "DISCARD ALL"
ALL_TABLES = "SELECT array_agg(oid)::text FROM pg_class WHERE relkind IN ('r', 'p', 'm')"
NEW_TABLES = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relkind IN ('r', 'p', 'm') AND NOT relispartition AND relpersistence <> 't'
        AND oid <> ALL (%s::oid[])
"""
CHUNK_BYTES = 2**24
LINES_QUOTED = 12
# The last two are an included file, and a packed one.
MAY_NEED_CONTRIB = re.compile(rb"(?i)\b(extension|load)\b|\$libdir|\\i|\0")


def _is_small_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= CHUNK_BYTES


def _fingerprint(path: Path) -> str:
    if _is_small_file(path):
        return files.fingerprint(path.read_bytes().decode("utf-8-sig", "surrogateescape"))
    digest = hashlib.sha256()
    for file in filter(Path.is_file, sorted(path.iterdir()) if path.is_dir() else [path]):
        with file.open("rb") as stream:
            while chunk := stream.read(CHUNK_BYTES):
                digest.update(chunk)
    return digest.hexdigest()[:8]


def _last_error(words: str, script: dumps.Loadable) -> str:
    """What stopped psql, without the errors before it that were allowed."""
    starts = [m.start() for m in re.finditer(r"^psql:.*?:\d+: (ERROR|FATAL|error)", words, re.M)]
    if fatal := re.search(r"^psql:.*?:\d+: FATAL", words, re.M):
        starts.append(fatal.start())
    error = "\n".join(words[starts[-1] if starts else 0 :].splitlines()[:LINES_QUOTED])
    place = rf"^psql:{re.escape(str(script.file))}:(\d+)"
    return last_lines(re.sub(place, lambda m: script.place(int(m[1])), error, flags=re.M))


def _run(schema: Schema, script: dumps.Loadable) -> None:
    source, server = script.source, schema.server
    say(f"Loading {source} into server {server.label}")
    arguments = ["--no-psqlrc", "--no-password", "--quiet", "--output=/dev/null"]
    arguments += ["--set=ON_ERROR_STOP=1", "--command=SELECT setseed(0)"]
    arguments += [f"--file={script.file}", f"--command={END_CHECK}"]
    with server.explained(f"running {source}"), server.connect() as connection:
        ((before,),) = connection.execute(ALL_TABLES)
    try:
        run_client(schema, "psql", arguments, f"running {source}")
    except ProgramFailed as error:
        if END_CHECK in error.words.strip().rpartition("\n")[2]:
            raise BenchError(
                f"{source} leaves a transaction open, so its work would be lost; end it with COMMIT"
            ) from error
        raise BenchError(
            f"the set-up failed on server {server.label}:\n{_last_error(error.words, script)}"
        ) from error
    with server.explained(f"vacuuming after {source}"), server.connect() as connection:
        # Not only those in the schema: a dump, for one, names the schemas of its tables.
        for (table,) in connection.execute(NEW_TABLES, [before]).fetchall():
            connection.execute(f"VACUUM (FREEZE, ANALYZE) {table}")


@dataclass(kw_only=True)
class WithSetup(Options):
    """A mixin for an Experiment."""

    setup: Path | None = option(
        FILE, "SQL for psql, or pg_dump's output in any format, that makes your tables"
    )
    allow_writes: bool = option(
        None,
        "on a server given by connection string, let your own files change data: --setup and "
        "--script for good, --query until its rollback",
        False,
    )

    def require_consent(self, purpose: Purpose, flag: str) -> None:
        if not (purpose.throwaway or self.allow_writes):
            raise BenchError(
                f"{flag} can change or drop anything on a server given by connection string. "
                "Nothing was run. Name a version or a tree instead, to get a throwaway cluster, "
                "or add --allow-writes."
            )

    def plan_setup(self, purpose: Purpose, is_used: bool, users: str) -> dict[str, int | str]:
        """Refuse bad options, and return the plan's parameters. `users` are the flags it serves."""
        if (self.setup or self.allow_writes) and not is_used:
            raise BenchError(f"--setup and --allow-writes are for your own tables; add {users}")
        if self.setup is None:
            return {}
        self.require_consent(purpose, "--setup")
        dumps.check(self.setup)
        return {"setup": _fingerprint(self.setup)}

    def may_need_contrib(self) -> bool:
        """For Plan.contrib. Whatever cannot be read at a glance may."""
        if self.setup is None:
            return False
        if not _is_small_file(self.setup):
            return True
        return MAY_NEED_CONTRIB.search(self.setup.read_bytes()) is not None

    def set_up(self, schemas: Sequence[Schema]) -> float:
        """Run the set-up, if any, in a schema of each server. Returns the seconds that it took."""
        started = time.monotonic()
        if self.setup and schemas:
            with scratch_dir() as folder:
                (private := folder / "setup").mkdir(0o700)
                script = dumps.loadable(self.setup, private)
                for schema in schemas:
                    _run(schema, script)
        return time.monotonic() - started
