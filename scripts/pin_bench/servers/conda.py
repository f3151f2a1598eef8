"""Programs from conda-forge, installed on demand into the user's cache."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.servers.cache import cache_dir, cached

DEFAULT_MAJOR = 18
MAJOR_VERSIONS = range(14, DEFAULT_MAJOR + 1)  # those that the tests run on


async def _install(wanted: str, prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve
    from rattler.exceptions import SolverError

    try:
        records = await solve(
            ["conda-forge"],
            [wanted],
            gateway=Gateway(cache_dir=cache_dir("conda-index")),
            virtual_packages=VirtualPackage.detect(),
        )
    except SolverError:
        raise BenchError(
            f"conda-forge has no {wanted} for this machine; name a source tree or an install prefix"
        ) from None
    # A shared store of packages would hand a damaged file on, through its hard links.
    await install(records, prefix, cache_dir=prefix / ".packages", show_progress=False)
    shutil.rmtree(prefix / ".packages")


def conda_prefix(package: str, version: str | None = None) -> Path:
    name = f"{package}-{version}" if version else package

    def fill(prefix: Path, retry: bool = True) -> None:
        try:
            asyncio.run(_install(f"{package} {version}.*" if version else package, prefix))
        except BenchError:
            raise
        except Exception as error:  # rattler's errors have no common base
            if not retry:
                raise BenchError(
                    f"could not install {name}: {error}\n"
                    "Check the network and the disk, or name a server that you already have."
                ) from error
            shutil.rmtree(cache_dir("conda-index"), ignore_errors=True)  # it may be damaged
            shutil.rmtree(prefix, ignore_errors=True)
            fill(prefix, retry=False)

    def announce_and_fill(prefix: Path) -> None:
        say(f"Installing {name} from conda-forge into {prefix}")
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return fill(prefix)
        with ThreadPoolExecutor() as pool:  # a notebook's thread has its own event loop
            return pool.submit(fill, prefix).result()

    return cached(cache_dir("installed") / name, announce_and_fill)
