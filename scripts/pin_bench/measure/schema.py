"""A schema of the run's own, which holds all that an experiment loads into a server."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.signals import uninterrupted

if TYPE_CHECKING:
    from pin_bench.servers.base import Connection, Server

PARTITIONS = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = to_regnamespace(%s) AND relkind IN ('r', 'p') AND relispartition
"""
WHOLE_TABLES = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = to_regnamespace(%s) AND relkind IN ('r', 'p', 'm') AND NOT relispartition
"""


class Schema:
    """It exists from create() until the server's clean-up."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.name = f"pin_bench_{secrets.token_hex(4)}"
        self._created = False

    def create(self) -> None:
        if self._created:
            return
        with uninterrupted(), self.server.connect() as connection:
            connection.execute(f"CREATE SCHEMA {self.name}")
            self._created = True
            if not self.server.throwaway:
                self.server.cleanup.callback(self._drop)

    def _drop(self) -> None:
        try:
            with (
                self.server.explained("cleaning up"),
                uninterrupted(),
                self.server.connect() as connection,
            ):
                # The backend of a client that was interrupted may still be loading.
                connection.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    "WHERE application_name = %s",
                    [self.name],
                )
                # One at a time, since a lock on every partition could overflow the lock table.
                for (table,) in connection.execute(PARTITIONS, [self.name]).fetchall():
                    connection.execute(f"DROP TABLE IF EXISTS {table} CASCADE")
                connection.execute(f"DROP SCHEMA {self.name} CASCADE")
        except BenchError as error:
            # Not raised: it would hide the failure that ended the run, or lose its report.
            say(f"warning: {error}\nTo remove the run's data: DROP SCHEMA {self.name} CASCADE")

    def enter(self, connection: Connection, settings: Mapping[str, str]) -> Connection:
        """Put the schema first on a connection's search_path, and apply settings."""
        # psycopg deallocates every prepared statement at a rollback, if any is its own.
        connection.prepare_threshold = None
        connection.execute(
            "SELECT set_config('search_path', %s || current_setting('search_path'), false)",
            [f"{self.name}, "],
        )
        for setting in settings.items():
            connection.execute("SELECT set_config(%s, %s, false)", setting)
        return connection

    def connect(self, settings: Mapping[str, str] | None = None) -> Connection:
        """It sees this schema alone, so can harm no table elsewhere."""
        return self.enter(self.server.connect(), {**(settings or {}), "search_path": self.name})

    def vacuum(self) -> None:
        """Give every table its statistics and hint bits, so that no sample pays for them."""
        with self.server.connect() as connection:
            for (table,) in connection.execute(WHOLE_TABLES, [self.name]).fetchall():
                connection.execute(f"VACUUM (FREEZE, ANALYZE) {table}")
