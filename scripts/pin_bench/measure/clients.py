"""Running psql or pgbench in a run's own schema."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pin_bench.measure.schema import Schema
from pin_bench.servers.programs import die_with_parent, run_program


def run_client(
    schema: Schema,
    program: str,
    arguments: Sequence[str | Path],
    doing: str,
    settings: Mapping[str, str] | None = None,
    **options: Any,
) -> str:
    """Return its output. Unless `settings` has a search_path, it sees the schema alone."""
    # Not at the top, since they would slow --help.
    from psycopg.conninfo import make_conninfo

    from pin_bench.servers.libpq import startup_options

    schema.create()
    path, env = schema.server.client(program)
    session = {"search_path": schema.name, **(settings or {})}
    database = make_conninfo(
        options=startup_options(env.get("PGOPTIONS", ""), session), application_name=schema.name
    )
    return run_program(
        [path, *arguments, database],
        f"{program} failed on server {schema.server.label} while {doing}",
        env | {"PGCLIENTENCODING": "UTF8"},
        preexec_fn=die_with_parent,
        **options,
    )
