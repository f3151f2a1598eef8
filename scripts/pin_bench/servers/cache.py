"""The folder that keeps downloads and builds between runs."""

import os
import re
from pathlib import Path

import platformdirs

from pin_bench.errors import BenchError


def suits_make(path: Path) -> bool:
    """PostgreSQL's makefiles break on spaces, quotes and the like."""
    return re.fullmatch(r"[\w/.+-]+", str(path), re.ASCII) is not None


def cache_dir(part: str) -> Path:
    root = platformdirs.user_cache_path("pin_bench").resolve()
    if not suits_make(root):
        root = Path(f"/var/tmp/pin_bench-cache-{os.geteuid()}")
        root.mkdir(mode=0o700, exist_ok=True)
        if root.lstat().st_uid != os.geteuid():
            raise BenchError(f"{root} is another user's; set XDG_CACHE_HOME to a plain path")
    (root / part).mkdir(parents=True, exist_ok=True)
    return root / part
