"""Connecting to exactly the database that is meant."""

import os
import re
import threading
from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

_environment_lock = threading.Lock()


def connect_exactly(parameters: Mapping[str, str]) -> psycopg.Connection[Any]:
    """Connect in autocommit. PGHOSTADDR, PGSERVICE or PGOPTIONS would redirect or alter that."""
    with _environment_lock:
        hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PG")}
        try:
            return psycopg.connect(make_conninfo(**parameters), autocommit=True)
        finally:
            os.environ.update(hidden)


def startup_options(before: str, settings: Mapping[str, str]) -> str:
    """A value for libpq's `options`, which applies the settings after those in `before`."""
    words = [re.sub(r"[\s\\]", r"\\\g<0>", f"-c{name}={value}") for name, value in settings.items()]
    return " ".join([before, *words]).lstrip()
