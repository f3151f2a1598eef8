"""A running server, and a fresh backend on it."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import psycopg
from psycopg.rows import dict_row

from pin_bench.errors import BenchError, public_setting

Connection = psycopg.Connection[Any]

# Recorded for every server, with whatever the user or the experiment sets.
RECORDED_SETTINGS = (
    "shared_buffers",
    "temp_buffers",
    "max_connections",
    "max_parallel_workers",
    "huge_pages",
    "wal_log_hints",
    "track_counts",
    "track_io_timing",
    "shared_preload_libraries",
    "fsync",
    "jit",
)

# The logical replication launcher has its slot even while it does not run, as on a standby.
FREE_WORKER_SLOTS = """
    SELECT greatest(0, current_setting('max_worker_processes')::int
        - (current_setting('max_logical_replication_workers') <> '0')::int)
"""


class Server(ABC):
    throwaway: bool  # ours: on this machine, restarted between rounds, and free to change

    def __init__(self, label: str, settings: Mapping[str, str]) -> None:
        self.label = label
        self.settings = dict(settings)
        self.recorded_settings = {*RECORDED_SETTINGS, *settings}
        self.cleanup = ExitStack()  # closed while the server still runs

    @abstractmethod
    def connect(self) -> Connection:
        """A fresh backend, in autocommit, with the extension on its search_path."""

    @abstractmethod
    def client(self, program: str) -> tuple[Path, dict[str, str]]:
        """A client such as pgbench, and the environment that points it at this server."""

    def last_words(self) -> str:
        """What the server logged, if it has died."""
        return ""

    @cached_property
    def info(self) -> dict[str, Any]:
        """The row of pin_bench_info(), and under "settings" those that matter."""
        with self.explained("reading its description"), self.connect() as connection:
            row = connection.cursor(row_factory=dict_row).execute("SELECT * FROM pin_bench_info()")
            settings = connection.execute(
                "SELECT name, setting FROM pg_settings WHERE lower(name) = ANY (%s)",
                [list(self.recorded_settings)],
            )
            return row.fetchall()[0] | {"settings": {k: public_setting(k, v) for k, v in settings}}

    @cached_property
    def free_worker_slots(self) -> int:
        with self.explained("reading its settings"), self.connect() as connection:
            return int(connection.execute(FREE_WORKER_SLOTS).fetchall()[0][0])

    @contextmanager
    def explained(self, doing: str) -> Iterator[None]:
        """Turn the server's errors into ours, in the server's own words."""
        try:
            yield
        except psycopg.Error as error:
            message = f"server {self.label} failed while {doing}: {str(error).strip()}"
            if isinstance(error, psycopg.OperationalError):
                message += self.last_words()
            raise BenchError(message) from error


class Session:
    """One server's part in a round: a backend that is started when first used."""

    def __init__(
        self, server: Server, cpu: int | None = None, seed: int = 0, effort: int = 1
    ) -> None:
        self.server = server
        self.seed = seed  # the same for all servers and cells in a round
        self.effort = effort  # how many times the usual work a turn should do, for a profiler
        self.state: dict[Any, Any] = {}  # the experiment's own
        self.cleanup = ExitStack()
        self._cpu = cpu

    @cached_property
    def connection(self) -> Connection:
        connection = self.server.connect()
        self.cleanup.callback(connection.close)
        if self._cpu is not None and self.server.throwaway:
            os.sched_setaffinity(connection.info.backend_pid, {self._cpu})
        return connection

    def call(self, function: str, arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The rows of one of the extension's functions, given its arguments by name."""
        casts = {"relation": "::regclass", "cpus": "::int[]"}
        named = ", ".join(f"{name} => %({name})s{casts.get(name, '')}" for name in arguments)
        cursor = self.connection.cursor(row_factory=dict_row)
        return cursor.execute(f"SELECT * FROM {function}({named})", arguments).fetchall()

    def close(self) -> None:
        self.cleanup.close()
