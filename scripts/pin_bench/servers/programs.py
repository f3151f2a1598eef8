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
LINES_QUOTED = 25

# make takes any variable of the environment for its own, so a build gets only those that say
# where the tools are.
_FOR_BUILD_TOOLS = re.compile(
    r"PATH|HOME|USER|LOGNAME|SDKROOT|DEVELOPER_DIR|M4|PERL5LIB|BISON_PKGDATADIR|CPATH"
    r"|(LD_LIBRARY|DYLD_LIBRARY|LIBRARY|C_INCLUDE|PKG_CONFIG|COMPILER)_PATH"
    r"|(S?CCACHE|DISTCC|NIX|XDG|CONDA)_\w+"
)
_BUILD_ERROR = re.compile(r"\berror\b ?:|undefined (reference|symbol)", re.IGNORECASE)


class ProgramFailed(BenchError):
    """A program ran, and reported a failure."""

    def __init__(self, failure: str, words: str) -> None:
        super().__init__(f"{failure}:\n{last_lines(words, LINES_QUOTED)}")
        self.words = words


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
    meanwhile: Callable[["subprocess.Popen[bytes]"], None] = lambda process: None,
    *,
    stdin: str | None = None,
    inherit: bool = True,
    **popen: Any,
) -> str:
    """Return the program's stdout, or raise `failure` with the program's own words.

    Bytes that are not UTF-8 come out, and go in again, unchanged.
    """
    try:
        process = subprocess.Popen(
            command,
            env=(clean_environment() if inherit else {}) | dict(env or {}),
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            **popen,
        )
    except OSError as error:
        raise BenchError(f"{failure}: cannot run {command[0]}: {error.strerror}") from error

    try:
        meanwhile(process)
        output, complaints = process.communicate((stdin or "").encode(errors="surrogateescape"))
    except BaseException:
        with uninterrupted(), suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            process.communicate()
        raise
    if process.returncode != 0:
        raise ProgramFailed(failure, (complaints or output).decode(errors="replace"))
    return str(output, errors="surrogateescape")


def run_build_tool(
    command: Sequence[str | Path], failure: str, more_path: Sequence[Path] = (), **popen: Any
) -> str:
    """Run make or configure, whatever the user's environment, and quote the first error."""
    env = {name: value for name, value in os.environ.items() if _FOR_BUILD_TOOLS.fullmatch(name)}
    env["PATH"] = os.pathsep.join([*os.get_exec_path(), *map(str, more_path)])
    try:
        return run_program(command, failure, env | {"LC_ALL": "C"}, inherit=False, **popen)
    except ProgramFailed as error:
        lines = error.words.splitlines()
        first = next((n for n, line in enumerate(lines) if _BUILD_ERROR.search(line)), None)
        if first is None:
            raise
        raise ProgramFailed(failure, "\n".join(lines[max(0, first - 2) :][:LINES_QUOTED])) from None


def require_compiler(compiler: str = "cc") -> None:
    missing = [tool for tool in ("make", compiler) if shutil.which(tool) is None]
    if missing:
        raise BenchError(
            f"building needs make and a C compiler, and PATH has no {' or '.join(missing)}; "
            "install them (Debian: build-essential)"
        )


def make_jobs() -> str:
    return f"-j{cpu_count()}"
