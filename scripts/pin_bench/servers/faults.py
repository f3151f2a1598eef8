"""Telling a server's fault from ours or the machine's."""

from collections.abc import Iterator
from contextlib import contextmanager

from pin_bench.errors import BenchError, ServerUnusable
from pin_bench.servers.programs import ProgramFailed


@contextmanager
def blaming(label: str) -> Iterator[None]:
    """Count the failure of a program inside as that server's, unless the disk is full."""
    try:
        yield
    except ProgramFailed as error:
        message = f"server {label}: {error}"
        if "No space left on device" in error.words:
            raise BenchError(message) from error
        raise ServerUnusable(label, message) from error
