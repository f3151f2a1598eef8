"""The folder that keeps downloads and builds between runs, and repairs them."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from pin_bench.console import say
from pin_bench.errors import BenchError

FALLBACK_PARENT = Path("/var/tmp")
INVENTORY = ".complete"  # each file's size; written last
IN_USE_SECONDS = 24 * 3600


def suits_make(path: Path) -> bool:
    """PostgreSQL's makefiles break on spaces, quotes and the like."""
    return re.fullmatch(r"[\w/.+-]+", str(path), re.ASCII) is not None


def _writable(folder: Path, mode: int = 0o777) -> bool:
    with suppress(OSError):
        folder.mkdir(mode, parents=True, exist_ok=True)
    return os.access(folder, os.W_OK | os.X_OK) and folder.is_dir()


def cache_dir(part: str) -> Path:
    usual = platformdirs.user_cache_path("pin_bench").resolve()
    if suits_make(usual) and _writable(usual) and _writable(usual / part):
        return usual / part
    root = FALLBACK_PARENT / f"pin_bench-cache-{os.geteuid()}"
    if _writable(root, 0o700) and root.lstat().st_uid == os.geteuid() and _writable(root / part):
        return root / part
    raise BenchError(
        f"neither {usual} nor {root} can hold the cache; set XDG_CACHE_HOME to a folder that you "
        "can write, with no space or quote in its path"
    )


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[int]:
    """Keep other runs out. If we are killed, a child that has the descriptor keeps the lock."""
    with Path(f"{folder}.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                raise
            say(f"Waiting for another run to finish with {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield lock.fileno()
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)


def files_under(folder: Path | str, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Each file and link, by its path within the folder. Several times as fast as rglob()."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            yield from files_under(entry.path, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry.stat(follow_symlinks=False)


def take_inventory(folder: Path) -> None:
    sizes = {name: status.st_size for name, status in files_under(folder) if name != INVENTORY}
    (folder / INVENTORY).unlink(missing_ok=True)  # it may be a link to another folder's
    (folder / INVENTORY).write_text(json.dumps(sizes))


def damaged_files(folder: Path) -> list[str]:
    """Those that have gone, or changed size, since the inventory."""
    try:
        sizes = dict(json.loads((folder / INVENTORY).read_text()))
    except (OSError, ValueError, TypeError):
        return [INVENTORY]
    present = {name: status.st_size for name, status in files_under(folder)}
    return [name for name, size in sizes.items() if present.get(name) != size]


def cached(folder: Path, fill: Callable[[Path], None]) -> Path:
    """The folder, emptied and filled unless it is there and whole."""
    with locked(folder):
        if damaged := damaged_files(folder):
            if damaged != [INVENTORY]:
                say(f"Repairing the cache: {folder / damaged[0]} is damaged")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                fill(folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            take_inventory(folder)
        folder.touch()
    return folder


def forget_old(part: str, keep: int) -> None:
    """Remove all but the latest entries, sparing any that a run may still be about to use."""
    with suppress(FileNotFoundError):  # another run is at it
        used = {path: path.stat().st_mtime for path in cache_dir(part).iterdir() if path.is_dir()}
        for old in sorted(used, key=used.__getitem__)[:-keep]:
            with suppress(BlockingIOError), locked(old, wait=False):
                if old.stat().st_mtime < time.time() - IN_USE_SECONDS:
                    shutil.rmtree(old)
