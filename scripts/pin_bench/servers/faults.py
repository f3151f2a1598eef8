"""Telling a server's fault from ours or the machine's."""

from collections.abc import Iterator
from contextlib import contextmanager

from pin_bench.errors import BenchError, ServerUnusable


@contextmanager
def blaming(label: str) -> Iterator[None]:
    """Count a failure inside as that server's."""
    try:
        yield
    except BenchError as error:
        raise ServerUnusable(label, str(error)) from error
