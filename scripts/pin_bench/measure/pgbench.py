"""pgbench as a load: its tables, its throughput, and what its backends wait for."""

from __future__ import annotations

import math
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.errors import BenchError
from pin_bench.measure.clients import run_client
from pin_bench.servers.machine import cpu_count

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

# pgbench writes the queries of its own start-up in lower case, and a load's are in capitals.
CLIENTS_AT_WORK = """
    SELECT count(*) FROM pg_stat_activity
    WHERE application_name = %s AND backend_type = 'client backend'
        AND query ~ '^[[:upper:]]'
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


class Throughput(NamedTuple):
    transactions: int
    ns_per_transaction: float  # of all clients together: the inverse of tps
    waits: Counter[str]  # sightings of a backend in each wait event, or on a CPU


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
    # A client that fails at once is never seen. pgbench will name it when it is stopped.
    give_up = time.monotonic() + START_SECONDS
    while pgbench.poll() is None and time.monotonic() < give_up:
        if watcher.execute(CLIENTS_AT_WORK, [name]).fetchall()[0][0] >= load.clients:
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
    arguments = ["--no-vacuum", "--protocol=prepared", f"--random-seed={seed}"]
    arguments += [f"--client={load.clients}", f"--jobs={min(load.clients, cpu_count())}"]
    arguments += [f"--time={math.ceil(load.seconds) + 2 * START_SECONDS}"]
    waits: Counter[str] = Counter()

    if watcher.execute("SHOW track_activities").fetchall() != [("on",)]:
        raise BenchError("pgbench's backends cannot be watched; add --set track_activities=on")
    # The last load's backends may not have left yet, and would be taken for this one's.
    while watcher.execute(WAITS, [schema.name]).fetchall():
        time.sleep(START_POLL_SECONDS)

    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="pin_bench-") as file:
        print(load.script, file=file, flush=True)
        is_built_in = load.script in BUILT_IN_SCRIPTS
        arguments.append(f"--builtin={load.script}" if is_built_in else f"--file={file.name}")
        output = run_client(
            schema,
            "pgbench",
            arguments,
            doing,
            load.settings,
            meanwhile=lambda pgbench: _watch(pgbench, watcher, schema.name, load, waits),
        )
    transactions, per_second = read_summary(output, doing)
    return Throughput(transactions, 1e9 / per_second, waits)
