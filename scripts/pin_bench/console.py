"""Status lines and progress. They go to stderr, so that stdout holds only results."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pin_bench.errors import redact

LOG_EVERY_SECONDS = 5


def say(message: str) -> None:
    print(redact(message), file=sys.stderr, flush=True)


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

        def show(description: str, fraction: float) -> None:
            nonlocal due
            if time.monotonic() < due:
                return
            due = time.monotonic() + interval
            if console.is_terminal:
                bar.update(task, description=description, completed=fraction, refresh=True)
            else:
                say(f"{description} ({min(fraction, 1):.0%})")

        yield show
