"""Choosing a result folder, and writing into it safely."""

import os
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from pin_bench.errors import BenchError


def check_unused(folder: Path | None) -> None:
    if folder is not None and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise BenchError(f"{folder} is not empty, and results are never overwritten; name another")


def dated_name(name: str) -> Path:
    """A folder under results/ that does not exist yet."""
    stem = f"results/{time.strftime('%Y%m%d-%H%M%S')}-{name}"
    names = (Path(stem if attempt == 1 else f"{stem}-{attempt}") for attempt in count(1))
    return next(folder for folder in names if not folder.exists())


def new_folder(asked: Path | None, name: str) -> Path:
    if asked is not None:
        check_unused(asked)
        asked.mkdir(parents=True, exist_ok=True)
        return asked
    while True:
        folder = dated_name(name)
        with suppress(FileExistsError):  # another run was quicker
            folder.mkdir(parents=True)
            return folder


def discard_empty(folder: Path) -> None:
    """Remove a run that took no sample, so that the same command can be tried again."""
    for name in ("run.json", "samples.csv"):
        (folder / name).unlink()
    if not folder.is_symlink() and not folder.samefile(Path.cwd()):
        folder.rmdir()


def write_json(path: Path, content: object) -> None:
    """All or nothing, even on a full disk."""
    partial = path.with_suffix(".partial")
    try:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(content)))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_result_folder(name: str) -> bool:
    # Unlike pathlib, os.path raises nothing for a name that could not be a path.
    return os.path.isfile(os.path.expanduser(f"{name}/run.json"))  # noqa: PTH111, PTH113
