"""One cell's cost by server function: instructions from callgrind, and samples from perf."""

import re
import shutil
import signal
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pin_bench.console import say
from pin_bench.errors import BenchError, last_lines
from pin_bench.measure import callgrind
from pin_bench.measure.callgrind import SEED
from pin_bench.measure.command import command_line, server_names
from pin_bench.measure.experiment import Cell, Experiment, describe, name_of
from pin_bench.measure.runner import (
    machine_record,
    purpose_of,
    server_records,
    start_servers,
    with_contrib,
)
from pin_bench.results import folders
from pin_bench.results.record import Profile
from pin_bench.servers.base import Session
from pin_bench.servers.cluster import Cluster, restart
from pin_bench.servers.launcher import Launcher
from pin_bench.servers.programs import die_with_parent, run_program
from pin_bench.servers.series import expand
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import resolve

PERF_EFFORT = 300
PERF_SECONDS = 2
PREPARE_SECONDS = 300
DEEPEST_STACK = 250


def _instructions(experiment: Experiment[Any], cluster: Cluster, cell: Cell) -> dict[str, float]:
    """By stack, from the timed function down."""
    cluster.wrapper = callgrind.wrapper(experiment, cluster, DEEPEST_STACK)
    restart([cluster])
    turn, counts = callgrind.count(experiment, cluster, cell, SEED)
    cluster.wrapper = ()
    restart([cluster])
    timed = str(experiment.profiled_function).rstrip("*")
    stacks: dict[str, float] = defaultdict(float)
    for stack, count in counts.items():
        stacks[stack[max(0, stack.find(timed)) :]] += count / turn.ops
    return dict(sorted(stacks.items()))


def _by_function(stacks: Mapping[str, float]) -> dict[str, float]:
    costs: dict[str, float] = defaultdict(float)
    for stack, cost in stacks.items():
        costs[stack.rpartition(";")[2]] += cost
    return costs


def _perf_obstacle(event: str) -> str | None:
    if shutil.which("perf") is None:
        return "perf is not installed"
    check = subprocess.run(["perf", "stat", "-e", event, "true"], capture_output=True, text=True)
    if check.returncode != 0 or "not supported" in check.stderr:
        return f"perf cannot count {event} on this machine"
    return None


def _perf(
    experiment: Experiment[Any], cluster: Cluster, cell: Cell, event: str
) -> dict[str, float]:
    data = cluster.log.with_suffix(".perf")
    with closing(Session(cluster, seed=SEED)) as session:
        experiment.measure(session, cell, SEED)  # take the first-touch faults unseen
        session.effort = PERF_EFFORT
        pid = session.connection.info.backend_pid
        # With --control, perf says when it has attached, so that no op goes unsampled.
        command = ["perf", "record", "-e", event, "-p", str(pid), "-o", str(data), "-B", "-N"]
        with subprocess.Popen(
            [*command, "--delay=-1", "--control=fd:0,1"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            preexec_fn=die_with_parent,
        ) as perf:
            assert perf.stdin and perf.stdout and perf.stderr
            try:
                perf.stdin.write(b"enable\n")
                if not perf.stdout.readline().startswith(b"ack"):
                    words = last_lines(perf.stderr.read().decode(errors="replace"))
                    raise BenchError(f"perf could not attach:\n{words}")
                ops, until = 0, time.monotonic() + PERF_SECONDS
                while time.monotonic() < until:
                    ops += experiment.measure(session, cell, SEED).ops
            finally:
                perf.send_signal(signal.SIGINT)
                perf.wait()

    listing = run_program(["perf", "script", "-i", data, "-F", "period,ip,sym"], "perf failed")
    periods: Counter[str] = Counter()
    for period, function in re.findall(r"^\s*(\d+)\s+\w+ (.+)$", listing, re.MULTILINE):
        periods[callgrind.plain_name(function)] += int(period)
    return {function: period / ops for function, period in periods.items()}


def _rows(label: str, unit: str, costs: Mapping[str, float]) -> list[tuple[str, str, str, float]]:
    return [(label, unit, function, cost) for function, cost in costs.items()]


def profile(
    experiment: Experiment[Any], specs: Sequence[ServerSpec], event: str, out: Path | None
) -> Path:
    """Profile into a new folder, as profile.csv and profile.json."""
    experiment, expanded = replace(experiment), expand(specs)
    purpose = replace(purpose_of(expanded, profiling=True), counting=True)
    if len(expanded) > 2:
        raise BenchError("profile takes one server, or two")
    callgrind.require(experiment, purpose, "profile")
    plan = experiment.plan(purpose)
    cell, *others = plan.cells
    if others:
        raise BenchError("profile runs one cell: give one value for each option that takes a list")
    folders.check_unused(out)

    targets = resolve(with_contrib(expanded, plan))
    obstacle = _perf_obstacle(event)
    event_unit = "ns" if event.endswith("-clock") else event

    rows, stacks = [], {}
    with ExitStack() as stack:
        started, _ = start_servers(experiment, plan, Launcher(targets, stack), PREPARE_SECONDS)
        clusters = started[cell]
        servers = server_records(expanded, targets, clusters)
        for cluster in clusters:
            assert isinstance(cluster, Cluster)
            say(f"Profiling {describe(cell)} on {cluster.label}")
            with cluster.explained("being profiled"):
                stacks[cluster.label] = _instructions(experiment, cluster, cell)
                instructions = _by_function(stacks[cluster.label])
                rows += _rows(cluster.label, "instructions", instructions)
                if obstacle is None:
                    # perf sees the set-up too; callgrind has shown which functions are timed.
                    sampled = _perf(experiment, cluster, cell, event)
                    timed = {name: sampled[name] for name in sampled.keys() & instructions}
                    rows += _rows(cluster.label, event_unit, timed)

    folder = folders.new_folder(out, "profile")
    table = pd.DataFrame(rows, columns=["server", "unit", "function", "per_op"])
    table.sort_values(["unit", "server", "per_op"], ascending=[True, True, False]).to_csv(
        folder / "profile.csv", index=False, float_format="%.3f"
    )
    words = [
        "profile",
        *server_names(specs, expanded, targets),
        "--experiment",
        name_of(experiment),
    ]
    command = command_line([*words, "--perf-event", event], specs, experiment)
    record = Profile(
        command=command,
        cell=describe(cell),
        servers=servers,
        machine=machine_record(),
        no_perf=obstacle,
        stacks=stacks,
    )
    folders.write_json(folder / "profile.json", record)
    return folder
