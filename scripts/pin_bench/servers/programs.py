"""Running other programs."""

import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pin_bench.errors import BenchError, last_lines
from pin_bench.servers.machine import cpu_count
from pin_bench.signals import uninterrupted

PR_SET_PDEATHSIG = 1


def clean_environment() -> dict[str, str]:
    """Ours, less what would point a program at the user's server, tree, make or language."""
    foreign = re.compile(r"PG|GIT_|LC_|LANG|MAKE|MFLAGS$|TMPDIR$")
    kept = {name: value for name, value in os.environ.items() if not foreign.match(name)}
    return kept | {"LC_ALL": "C"}


def die_with_parent() -> None:
    """A preexec_fn, so that not even kill -9 of the driver leaves a server running."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGQUIT)


def run_program(
    command: Sequence[str | Path],
    failure: str,
    env: Mapping[str, str] | None = None,
    meanwhile: Callable[["subprocess.Popen[str]"], None] = lambda process: None,
    **popen: Any,
) -> str:
    """Return the program's stdout, or raise `failure` with the program's own words."""
    try:
        process = subprocess.Popen(
            command,
            env=clean_environment() | dict(env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="surrogateescape",
            start_new_session=True,
            **popen,
        )
    except OSError as error:
        raise BenchError(f"{failure}: cannot run {command[0]}: {error.strerror}") from error

    try:
        meanwhile(process)
        output, complaints = process.communicate()
    except BaseException:
        with uninterrupted(), suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            process.communicate()
        raise
    if process.returncode != 0:
        raise BenchError(f"{failure}:\n{last_lines(complaints or output, 25)}")
    return str(output)


def require_compiler() -> None:
    missing = [tool for tool in ("make", "cc") if shutil.which(tool) is None]
    if missing:
        raise BenchError(
            f"building needs make and a C compiler, and PATH has no {' or '.join(missing)}; "
            "install them (Debian: build-essential)"
        )


def make_jobs() -> str:
    return f"-j{cpu_count()}"
