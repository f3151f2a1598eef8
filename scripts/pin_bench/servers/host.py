"""This machine: where files may go, who may run a server, and running other programs."""

import ctypes
import os
import pwd
import re
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from pin_bench.errors import BenchError, last_lines

PR_SET_PDEATHSIG = 1
MAX_SCRATCH_PATH = 60  # leaves room in a socket's path, which may have 103 bytes


def _suits_make(path: Path) -> bool:
    """PostgreSQL's makefiles break on spaces, quotes and the like."""
    return re.fullmatch(r"[\w/.+-]+", str(path), re.ASCII) is not None


def cache_dir(part: str) -> Path:
    root = platformdirs.user_cache_path("pin_bench").resolve()
    if not _suits_make(root):
        root = Path(f"/var/tmp/pin_bench-cache-{os.geteuid()}")
        root.mkdir(mode=0o700, exist_ok=True)
        if root.lstat().st_uid != os.geteuid():
            raise BenchError(f"{root} is another user's; set XDG_CACHE_HOME to a plain path")
    (root / part).mkdir(parents=True, exist_ok=True)
    return root / part


def server_account() -> dict[str, Any]:
    """Popen's arguments for whoever runs servers, which refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def make_server_dir(path: Path) -> Path:
    """A new folder that the server's account alone can enter."""
    path.mkdir(mode=0o700)
    if account := server_account():
        os.chown(path, account["user"], account["group"])
    return path


def _can_host_server(folder: Path) -> bool:
    return (
        _suits_make(folder)
        and len(str(folder)) <= MAX_SCRATCH_PATH
        and os.access(folder, os.W_OK)
        and not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0)
        and (
            not server_account()
            or all(part.stat().st_mode & stat.S_IXOTH for part in (folder, *folder.parents))
        )
    )


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold a second Ctrl-C back until the clean-up or write inside is done."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def scratch_dir() -> Iterator[Path]:
    """A temporary folder from which a server can run."""
    candidates = [Path(name).resolve() for name in (tempfile.gettempdir(), "/tmp", "/var/tmp")]
    parent = next(filter(_can_host_server, candidates), None)
    if parent is None:
        raise BenchError(
            "no temporary folder can host a server; set TMPDIR to a short, plain path that "
            "every user can enter and that is not mounted noexec"
        )
    folder = Path(tempfile.mkdtemp(prefix="pin_bench-", dir=parent))
    try:
        folder.chmod(0o711)
        yield folder
    finally:
        with uninterrupted():
            shutil.rmtree(folder)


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
    return f"-j{os.cpu_count() or 1}"
