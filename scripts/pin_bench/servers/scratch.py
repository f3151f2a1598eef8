"""Temporary folders from which a server can run, and the account that runs it."""

import fcntl
import os
import pwd
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pin_bench.errors import BenchError
from pin_bench.servers.cache import suits_make
from pin_bench.signals import uninterrupted

SWEEPABLE = 0o1711  # the mode of a folder of ours, once it is locked
MAX_SCRATCH_PATH = 60  # leaves room in a socket's path, which may have 103 bytes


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
        suits_make(folder)
        and len(str(folder)) <= MAX_SCRATCH_PATH
        and os.access(folder, os.W_OK)
        and not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0)
        and (
            not server_account()
            or all(part.stat().st_mode & stat.S_IXOTH for part in (folder, *folder.parents))
        )
    )


@contextmanager
def _holding(folder: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


def _sweep(parent: Path) -> None:
    """Remove the folders of runs that were killed. A server left in one then stops itself."""
    for folder in parent.glob("pin_bench-*"):
        with suppress(OSError):
            status = folder.lstat()
            if status.st_uid == os.geteuid() and stat.S_IMODE(status.st_mode) == SWEEPABLE:
                with _holding(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(folder)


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
    _sweep(parent)
    folder = Path(tempfile.mkdtemp(prefix="pin_bench-", dir=parent))
    with ExitStack() as stack:
        try:
            folder.chmod(0o711)
            with suppress(OSError):  # a file system with no locks is never swept
                stack.enter_context(_holding(folder, fcntl.LOCK_SH))
                folder.chmod(SWEEPABLE)
            yield folder
        finally:
            with uninterrupted():
                shutil.rmtree(folder)
