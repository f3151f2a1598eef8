"""Whether a server's disk has room for what is to be loaded."""

from __future__ import annotations

import shutil
from typing import TYPE_CHECKING

from pin_bench.console import say
from pin_bench.errors import BenchError

if TYPE_CHECKING:
    from pin_bench.servers.base import Server

MEGABYTE = 2**20


def require_disk(server: Server, data_bytes: int, remedy: str) -> None:
    """Refuse to load what, with its WAL, would fill the server's disk."""
    with server.connect() as connection:
        is_local = connection.info.host.startswith(("/", "localhost", "127.", "::1"))
        settings = dict(
            connection.execute(
                "SELECT name, setting FROM pg_settings "
                "WHERE name IN ('data_directory', 'max_wal_size')"
            ).fetchall()
        )
    data = data_bytes // MEGABYTE
    needed = data + min(2 * data, int(settings["max_wal_size"]))
    try:
        folder = settings.get("data_directory", "") if is_local else ""
        free = shutil.disk_usage(folder).free // MEGABYTE
    except OSError:
        say(f"The disk of server {server.label} is out of sight; it needs {needed:,} MB")
        return
    if needed > free:
        raise BenchError(
            f"server {server.label} needs {needed:,} MB for data and WAL, and {folder} "
            f"has {free:,} MB free; {remedy}"
        )
