"""What the benchmarks share: running the driver, and a busy machine."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pin_bench import api
from pin_bench.api import Sizing
from pin_bench.experiments.sweep.experiment import Sweep
from pin_bench.measure.experiment import Experiment
from pin_bench.results import stats
from pin_bench.results.tables import Results
from pin_bench.servers.base import Connection
from pin_bench.servers.programs import die_with_parent

DRIVER = [sys.executable, str(Path(__file__).resolve().parents[1] / "scripts/run_bench.py")]
PLAIN_LOOP = tuple(Path(__file__).with_name(f"plain_loop.{kind}") for kind in ("c", "sql"))
EIGHT_CELLS = Sweep(pins=[1, 8, 12, 100], patterns=["fifo", "random"])


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the largest resident size of the driver's own process


def one(db: Connection, query: str, *parameters: object) -> Any:
    return db.execute(query, parameters).fetchall()[0][0]


def shown(estimate: stats.Estimate) -> str:
    return f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"


def run_driver(*arguments: object) -> Cost:
    """Run the command line as a user would, with its output hidden."""
    began = time.monotonic()
    peak = 0
    with subprocess.Popen(
        [*DRIVER, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as driver:
        # getrusage() would count the servers too.
        while driver.poll() is None:
            status = Path(f"/proc/{driver.pid}/status").read_text().partition("VmHWM:")[2]
            peak = max(peak, int(status.split()[0]) if status else 0)
            time.sleep(0.2 if time.monotonic() - began > 1 else 0.005)
    if driver.returncode != os.EX_OK:
        sys.exit(f"the driver failed on: {' '.join(map(str, arguments))}")
    return Cost(time.monotonic() - began, peak / 1024)


def compare(experiment: Experiment[Any], servers: Sequence[api.Server], sizing: Sizing) -> Results:
    """With no folder left behind."""
    with tempfile.TemporaryDirectory() as folder:
        return api.compare(experiment, servers, sizing, out=folder)


def run_parts(*parts: Callable[[], None]) -> None:
    """Those that the command line names, or all."""
    named = {part.__name__.replace("_", "-"): part for part in parts}
    if not set(sys.argv[1:]) <= named.keys():
        sys.exit(f"name the parts to run, of: {', '.join(named)}")
    for name in sys.argv[1:] or named:
        named[name]()


@contextmanager
def busy_loops(count: int) -> Iterator[None]:
    command = ["sh", "-c", "while :; do :; done"]
    loops = [subprocess.Popen(command, preexec_fn=die_with_parent) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()
