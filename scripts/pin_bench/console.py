"""The terminal. Status and progress go to stderr, so that stdout holds only results."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from pin_bench.errors import redact

LOG_EVERY_SECONDS = 5


def _write(stream: TextIO | None, text: str) -> None:
    """Losing the reader must not end a run, lose its report or change its exit code."""
    if stream is None:
        return
    try:
        print(text, file=stream, flush=True)
    except OSError:
        # Or Python's own last flush would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(message: str) -> None:
    _write(sys.stderr, redact(message))


def show(result: str) -> None:
    _write(sys.stdout, result)


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """Yield a function that takes a description and the fraction done.

    It draws only when called: a refresh thread would compete with the server.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    interval = 0.2 if console.is_terminal else LOG_EVERY_SECONDS
    due = 0.0

    with Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("", total=1)

        def update(description: str, fraction: float) -> None:
            nonlocal due
            if time.monotonic() < due:
                return
            due = time.monotonic() + interval
            if console.is_terminal:
                with suppress(OSError):
                    bar.update(task, description=description, completed=fraction, refresh=True)
            else:
                say(f"{description} ({min(fraction, 1):.0%})")

        yield update
