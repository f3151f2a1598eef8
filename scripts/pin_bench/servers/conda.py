"""Programs from conda-forge, installed on demand into the user's cache."""

import asyncio
import shutil
from pathlib import Path

from filelock import FileLock

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.servers.cache import cache_dir

DEFAULT_MAJOR = 18
MAJOR_VERSIONS = range(14, DEFAULT_MAJOR + 1)


async def _install(spec: str, prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"],
        [spec],
        gateway=Gateway(cache_dir=cache_dir("conda-index")),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, prefix, cache_dir=cache_dir("conda-packages"), show_progress=False)


def conda_prefix(package: str, version: str | None = None) -> Path:
    name = f"{package}-{version}" if version else package
    prefix = cache_dir("installed") / name
    complete = prefix / ".complete"
    with FileLock(f"{prefix}.lock"):
        if not complete.exists():
            say(f"Installing {name} from conda-forge into {prefix}")
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(_install(f"{package} {version}.*" if version else package, prefix))
            except Exception as error:  # rattler's errors have no common base
                raise BenchError(
                    f"could not install {name}: {error}\n"
                    "Check the network and the disk, or name a server that you already have."
                ) from error
            complete.touch()
    return prefix
