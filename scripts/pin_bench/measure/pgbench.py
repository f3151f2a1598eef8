"""pgbench as a load: its tables, its throughput, and what its backends wait for."""

from __future__ import annotations

import math
import re
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.errors import BenchError
from pin_bench.measure.clients import run_client
from pin_bench.servers.machine import cpu_count
from pin_bench.servers.scratch import scratch_dir

if TYPE_CHECKING:
    from pin_bench.measure.schema import Schema
    from pin_bench.servers.base import Connection, Server

ACCOUNTS_PER_SCALE = 100_000
BYTES_PER_SCALE = 15 * 2**20  # with the primary key
MAX_CLIENTS = 2000
SPARE_CONNECTIONS = 10
BUILT_IN_SCRIPTS = ("select-only", "tpcb-like")

# In a shorter run the first, slow transactions weigh too much.
DEFAULT_SECONDS = 1
LONG_RUN_SECONDS = 10
START_SECONDS = 60
START_POLL_SECONDS = 0.002
SAMPLE_EVERY_SECONDS = 0.02

# Before a built-in script, which is in capitals, pgbench runs queries of its own in lower case.
CLIENTS_AT_WORK = """
    SELECT count(*) FROM pg_stat_activity
    WHERE application_name = %s AND backend_type = 'client backend' AND query ~ %s
"""
WAITS = """
    SELECT coalesce(wait_event_type || ':' || wait_event, 'CPU') FROM pg_stat_activity
    WHERE application_name = %s
"""


@dataclass(frozen=True)
class Load:
    script: str  # one of BUILT_IN_SCRIPTS, or SQL
    clients: int
    seconds: float
    settings: Mapping[str, str] = field(default_factory=dict)
    protocol: str = "prepared"
    source: Path | None = None  # the user's file, if the script is theirs
    patience: float | None = None  # seconds for the last transactions to end in
    logged: float = 0  # the share of the transactions whose latency is wanted


class Throughput(NamedTuple):
    transactions: int
    ns_per_transaction: float  # of all clients together: the inverse of tps
    waits: Counter[str]  # sightings of a backend in each wait event, or on a CPU
    latencies: Counter[int]  # how many of the logged transactions took each number of us


def default_clients(brief: bool) -> list[int]:
    """Powers of two, to well past the number of cores; or just the two ends."""
    most = min(64, 4 * cpu_count())
    counts = [2**power for power in range(most.bit_length())]
    return [counts[0], counts[-1]] if brief else counts


def parameters(seconds: float) -> dict[str, int | str]:
    """For Plan.parameters: the shorter a run, the more its first transactions weigh."""
    return {"pgbench runs of": f"{seconds:g} s"}


def connection_settings(clients: int) -> dict[str, str]:
    return {"max_connections": str(max(100, clients + SPARE_CONNECTIONS))}


def unfit(server: Server, clients: int) -> str | None:
    if clients + SPARE_CONNECTIONS > int(server.info["settings"]["max_connections"]):
        return "too many clients for max_connections"
    return None


def warm_start(server: Server, seconds: float) -> dict[str, str]:
    """Settings for a load that ranges over the pool: see pin_bench.map_buffers.

    Not for a user's server, whose pool may be huge, and whose preloaded libraries are its own.
    Nor for a long run, which needs none, and whose many clients could take minutes to start.
    """
    if not server.throwaway or seconds >= LONG_RUN_SECONDS:
        return {}
    libraries = filter(None, [server.settings.get("session_preload_libraries"), "pin_bench"])
    return {"session_preload_libraries": ",".join(libraries), "pin_bench.map_buffers": "on"}


def create_tables(schema: Schema, scale: int) -> None:
    # Not the step that drops tables: the schema is new.
    steps = ["--initialize", "--quiet", "--init-steps=tgvp", f"--scale={scale}"]
    run_client(schema, "pgbench", steps, f"loading scale {scale}")


def _watch(
    pgbench: subprocess.Popen[str], watcher: Connection, name: str, load: Load, waits: Counter[str]
) -> None:
    """Sample wait events for the load's time, from when all clients are at work; then stop it."""
    first_letter = "^[[:upper:]]" if load.script in BUILT_IN_SCRIPTS else "."
    # All start together, but a user's script may give some of them no SQL.
    awaited = 1 if load.source else load.clients
    # A client that fails at once is never seen. pgbench will name it when it is stopped.
    give_up = time.monotonic() + START_SECONDS
    while pgbench.poll() is None and time.monotonic() < give_up:
        if watcher.execute(CLIENTS_AT_WORK, [name, first_letter]).fetchall()[0][0] >= awaited:
            break
        time.sleep(START_POLL_SECONDS)

    end = time.monotonic() + load.seconds
    left = load.seconds
    while pgbench.poll() is None and left > 0:
        time.sleep(min(left, SAMPLE_EVERY_SECONDS))
        waits.update(event for (event,) in watcher.execute(WAITS, [name]))
        left = end - time.monotonic()
    # --time takes whole seconds, and works by this signal. pgbench reports the time it took.
    pgbench.send_signal(signal.SIGALRM)
    if load.patience is not None:
        try:
            pgbench.wait(load.patience)
        except subprocess.TimeoutExpired:
            raise BenchError(
                f"a transaction of {load.source} did not end in {load.patience:g} s; "
                "if it is meant to take that long, raise --time-limit"
            ) from None


def _read_latencies(logs: Iterable[Path]) -> Counter[int]:
    latencies: Counter[int] = Counter()
    for log in logs:
        with log.open("rb") as lines:
            latencies.update(int(line.split()[2]) for line in lines)
    return latencies


def percentile(latencies: Counter[int], percent: int) -> float:
    """The least latency, in ns, that this percentage of the transactions did not exceed."""
    total, seen = latencies.total(), 0
    for microseconds in sorted(latencies):
        seen += latencies[microseconds]
        if 100 * seen >= percent * total:
            return 1000.0 * microseconds
    return math.nan


def read_summary(output: str, doing: str) -> tuple[int, float]:
    """The transactions that pgbench completed, and their rate."""
    failed = re.search(r"^number of failed transactions: [1-9].*", output, re.MULTILINE)
    done = re.search(r"^number of transactions actually processed: (\d+)", output, re.MULTILINE)
    rate = re.search(r"^tps = ([\d.]+) \(without initial connection", output, re.MULTILINE)
    if failed:
        raise BenchError(f"pgbench's clients failed while {doing}: {failed[0]}")
    if done and int(done[1]) == 0:
        raise BenchError(f"pgbench finished no transaction while {doing}; raise --duration")
    if not (done and rate):
        raise BenchError(f"pgbench, which must be 14 or later, gave no rate while {doing}")
    return int(done[1]), float(rate[1])


def run(schema: Schema, watcher: Connection, load: Load, seed: int, doing: str) -> Throughput:
    """Run a load on the schema's tables. A client that fails is an error."""
    arguments = ["--no-vacuum", f"--protocol={load.protocol}", f"--random-seed={seed}"]
    arguments += [f"--client={load.clients}", f"--jobs={min(load.clients, cpu_count())}"]
    arguments += [f"--time={math.ceil(load.seconds) + 2 * START_SECONDS}"]
    waits: Counter[str] = Counter()

    if watcher.execute("SHOW track_activities").fetchall() != [("on",)]:
        raise BenchError("pgbench's backends cannot be watched; add --set track_activities=on")
    # The last load's backends may not have left yet, and would be taken for this one's.
    while watcher.execute(WAITS, [schema.name]).fetchall():
        time.sleep(START_POLL_SECONDS)

    with scratch_dir() as folder:
        # pgbench runs in the folder, since it would take an @ in a path for a weight.
        name = load.source.name.replace("@", "_") if load.source else "script"
        (folder / "scripts").mkdir(0o700)
        (folder / "scripts" / name).write_bytes(f"{load.script}\n".encode())
        is_built_in = load.script in BUILT_IN_SCRIPTS
        arguments.append(f"--builtin={load.script}" if is_built_in else f"--file=./{name}")
        if load.logged:
            arguments += ["--log", f"--log-prefix={folder}/log", f"--sampling-rate={load.logged}"]
        output = run_client(
            schema,
            "pgbench",
            arguments,
            doing,
            load.settings,
            meanwhile=lambda pgbench: _watch(pgbench, watcher, schema.name, load, waits),
            cwd=folder / "scripts",
        )
        transactions, per_second = read_summary(output, doing)
        return Throughput(
            transactions, 1e9 / per_second, waits, _read_latencies(folder.glob("log.*"))
        )
