"""One cell's cost by server function: instructions from callgrind, and samples from perf."""

import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pin_bench.console import say
from pin_bench.errors import BenchError, last_lines
from pin_bench.measure.command import command_line
from pin_bench.measure.experiment import Cell, Experiment, describe, name_of
from pin_bench.measure.runner import (
    machine_record,
    purpose_of,
    server_names,
    server_records,
    start_servers,
)
from pin_bench.results import folders
from pin_bench.results.record import Profile
from pin_bench.servers.base import Session
from pin_bench.servers.cluster import Cluster, restart
from pin_bench.servers.launcher import Launcher
from pin_bench.servers.programs import die_with_parent, run_program
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import resolve

SEED = 1  # fixed, so that instruction counts repeat
PERF_EFFORT = 300
PERF_SECONDS = 2
PREPARE_SECONDS = 300


def _plain(function: str) -> str:
    """Less the suffixes of a compiler's clones, callgrind's recursion and a symbol's version."""
    return re.split(r"[.'@]", function)[0]


def read_callgrind(lines: Iterable[str]) -> Counter[str]:
    """Each function's own instructions, from a file written with no name compression."""
    counts: Counter[str] = Counter()
    function, is_callee_total = "", False
    for line in lines:
        if line.startswith("fn="):
            function = _plain(line[3:].strip())
        elif line[:1].isdigit() and not is_callee_total:
            counts[function] += sum(map(int, line.split()[1:2]))
        is_callee_total = line.startswith("calls=")
    return +counts


def _instructions(experiment: Experiment[Any], cluster: Cluster, cell: Cell) -> dict[str, float]:
    cluster.wrapper = [
        "valgrind",
        "--quiet",
        "--tool=callgrind",
        "--collect-atstart=no",
        f"--toggle-collect={experiment.profiled_function}",
        "--compress-strings=no",
        "--compress-pos=no",
        f"--callgrind-out-file={cluster.folder}/callgrind.%p",
    ]
    restart([cluster])
    with closing(Session(cluster, seed=SEED)) as session:
        ops = experiment.measure(session, cell, SEED).ops
        output = cluster.folder / f"callgrind.{session.connection.info.backend_pid}"
    cluster.wrapper = ()
    restart([cluster])  # a process writes its file as it exits

    with output.open(errors="replace") as lines:
        counts = read_callgrind(lines)
    if not counts:
        raise BenchError(
            f"callgrind saw no call of {experiment.profiled_function} on server {cluster.label}; "
            "profile a build that keeps its symbols"
        )
    return {function: count / ops for function, count in counts.items()}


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
        periods[_plain(function)] += int(period)
    return {function: period / ops for function, period in periods.items()}


def _rows(label: str, unit: str, costs: Mapping[str, float]) -> list[tuple[str, str, str, float]]:
    return [(label, unit, function, cost) for function, cost in costs.items()]


def profile(
    experiment: Experiment[Any], specs: Sequence[ServerSpec], event: str, out: Path | None
) -> Path:
    """Profile into a new folder, as profile.csv and profile.json."""
    experiment, purpose = replace(experiment), purpose_of(specs, profiling=True)
    if len(specs) > 2:
        raise BenchError("profile takes one server, or two")
    if experiment.profiled_function is None:
        raise BenchError(f"{name_of(experiment)} does its work in several processes; try sweep")
    if not purpose.throwaway:
        raise BenchError("profile starts the server under valgrind, so takes no connection string")
    plan = experiment.plan(purpose)
    cell, *others = plan.cells
    if others:
        raise BenchError("profile runs one cell: give one value for each option that takes a list")
    if shutil.which("valgrind") is None:
        raise BenchError("profile needs valgrind; install it (Debian: valgrind)")
    folders.check_unused(out)

    targets = resolve(specs)
    obstacle = _perf_obstacle(event)
    event_unit = "ns" if event.endswith("-clock") else event

    rows = []
    with ExitStack() as stack:
        clusters = start_servers(experiment, plan, Launcher(targets, stack), PREPARE_SECONDS)[0][
            cell
        ]
        servers = server_records(targets, clusters)
        for cluster in clusters:
            assert isinstance(cluster, Cluster)
            say(f"Profiling {describe(cell)} on {cluster.label}")
            with cluster.explained("being profiled"):
                instructions = _instructions(experiment, cluster, cell)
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
    words = ["profile", *server_names(specs, targets), "--experiment", name_of(experiment)]
    command = command_line([*words, "--perf-event", event], specs, experiment)
    record = Profile(
        command=command,
        cell=describe(cell),
        servers=servers,
        machine=machine_record(),
        no_perf=obstacle,
    )
    folders.write_json(folder / "profile.json", record)
    return folder
