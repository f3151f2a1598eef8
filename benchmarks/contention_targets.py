"""How true, quick and repeatable the contention and visibility experiments are.

Name the parts to run, of: calls, defaults, pgbench. Each takes one or two minutes, and needs
two idle cores.
"""

import math
import multiprocessing
import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from itertools import product
from pathlib import Path

import pandas as pd

from harness import one, run_driver, run_parts, shown
from pin_bench import api
from pin_bench.experiments.workers.team_view import placements
from pin_bench.results import stats
from pin_bench.results.tables import Results
from pin_bench.servers.base import Server, Session
from pin_bench.servers.cluster import Cluster, restart
from pin_bench.servers.launcher import running

ROUNDS = 30
REPEATS = 12
CPUS = sorted(os.sched_getaffinity(0))[:2]

# Each call finds nothing, and pins the index's root and its first leaf.
HOT_QUERY = "SELECT count(*) FROM pgbench_accounts WHERE bid = 0"
OUR_QUESTION = (
    "compare 18 18 --set 1:data_checksums=off --experiment contention --ops lsn --workers 1,2 "
    "--time-limit 4"
)


def show(what: str, ratios: list[float]) -> None:
    print(f"{what}: {shown(stats.estimate(ratios))}")


def spin(cpu: int) -> int:
    os.sched_setaffinity(0, {cpu})
    laps, end = 0, time.monotonic() + 0.1
    while time.monotonic() < end:
        laps += 1
    return laps


def against_one_backend(server: Cluster) -> None:
    agreement, scaling, spinning = [], [], []
    rate = "SELECT ops_per_sec FROM pin_bench_contention(%s, buffers => %s, seed => %s)"
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        for seed in range(ROUNDS):
            restart([server])
            with closing(Session(server, cpu=CPUS[0])) as session:
                db = session.connection
                alone = one(db, "SELECT ns_per_op FROM pin_bench(1, pages => 1, seed => %s)", seed)
                agreement.append(1e9 / one(db, rate, 1, "hot", seed) / alone)
                scaling.append(one(db, rate, 2, "own", seed) / one(db, rate, 1, "own", seed))
            spinning.append(sum(pool.map(spin, CPUS)) / sum(pool.map(spin, CPUS[:1])))
    show("one worker's time / pin_bench(1, pages => 1)", agreement)
    show("two workers' rate on their own buffers / one's", scaling)
    show("two spin loops' rate / one's", spinning)


def cancel_delay(server: Server) -> None:
    count = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pin_bench worker'"
    with server.connect() as leader, server.connect() as db, ThreadPoolExecutor(1) as pool:
        for workers in (2, 64):
            query = "SELECT pin_bench_contention(%s, samples => 10000)"
            call = pool.submit(leader.execute, query, [workers])
            time.sleep(2)
            started = one(db, count)
            began = time.perf_counter()
            leader.cancel()
            call.exception()
            ms = (time.perf_counter() - began) * 1000
            print(f"cancelling {started} workers: {ms:.0f} ms, {one(db, count)} left")


def calls() -> None:
    with running(["18"], {"max_worker_processes": "80"}) as (server,):
        assert isinstance(server, Cluster)
        against_one_backend(server)
        cancel_delay(server)


def measured(*arguments: object) -> tuple[float, Results]:
    with tempfile.TemporaryDirectory() as folder:
        seconds = run_driver(*arguments, "--out", folder).seconds
        return seconds, api.load(Path(folder))


def defaults() -> None:
    for experiment in ("contention", "visibility"):
        (took, first), (took_again, second) = (
            measured(experiment, "--server", 18) for _ in range(2)
        )
        gaps = (second.table["ns_per_op"] / first.table["ns_per_op"] - 1).abs()
        several = gaps[first.table["workers"] > 1]
        print(
            f"{experiment}: {took:.1f} and {took_again:.1f} s; median cell {gaps.median():.1%} "
            f"apart; with several workers, median {several.median():.1%}, worst {several.max():.1%}"
        )


def by_placement(runs: list[Results]) -> None:
    """Is the error the harness's, or that of the CPUs' distance from each other?"""
    samples = pd.concat([run.samples for run in runs], keys=range(len(runs)), names=["run"])
    for placed in placements(samples[samples["server"] == runs[0].labels[1]]):
        rates = 2e9 / placed.groupby("run")["ns_per_op"].median()
        print(
            f"pin_bench, rate of 2, at a handoff near {placed['handoff_ns'].median():.0f} ns "
            f"({len(rates)} repeats): {rates.median():,.0f} +- {rates.std() / rates.mean():.1%}"
        )


def run_pgbench(server: Server, *arguments: object, script: str = "") -> str:
    program, env = server.client("pgbench")
    command = [*map(str, (program, *arguments))]
    return subprocess.run(
        command, env=env, input=script, text=True, capture_output=True, check=True
    ).stdout


def transactions_a_second(server: Server, clients: int) -> float:
    options = ["-n", "-M", "prepared", "-c", clients, "-j", clients, "-T", 1, "-f", "-"]
    return float(re.findall(r"tps = ([\d.]+)", run_pgbench(server, *options, script=HOT_QUERY))[0])


def answers(off_1: float, off_2: float, on_1: float, on_2: float) -> dict[str, float]:
    """From the rates of one and two backends, with checksums off and on."""
    return {
        "rate of 1": on_1,
        "rate of 2": on_2,
        "2 against 1": on_2 / on_1,
        "checksums on against off, at 1": on_1 / off_1,
        "checksums on against off, at 2": on_2 / off_2,
    }


def our_answers(run: Results) -> dict[str, float]:
    found = answers(*run.table["workers"] * 1e9 / run.table["ns_per_op"])
    for row in run.comparison.to_dict("records"):
        found[f"checksums on against off, at {row['workers']}"] = 1 / row["ratio"]
    return found


def pgbench() -> None:
    """The question: how fast do one and two backends read a hot page, by checksums?

    pgbench gets a second for each of the four rates, on servers that are ready. `compare`
    gets four seconds, and has to make its servers in them.
    """
    theirs, runs = [], []
    with running(["18"]) as (on,), running(["18"], {"data_checksums": "off"}) as (off,):
        assert isinstance(on, Cluster) and isinstance(off, Cluster)
        for server in (off, on):
            run_pgbench(server, "--initialize")
            with server.connect() as db:
                db.execute("CREATE INDEX ON pgbench_accounts (bid)")

        for _ in range(REPEATS):
            restart([on, off])
            rates = [transactions_a_second(*cell) for cell in product((off, on), (1, 2))]
            theirs.append(answers(*rates))
            runs.append(measured(*OUR_QUESTION.split())[1])

    their_logs, our_logs = (
        pd.DataFrame(found).map(math.log) for found in (theirs, list(map(our_answers, runs)))
    )
    print(f"standard deviation of the answer over {REPEATS} repeats")
    for question in their_logs:
        their, our = their_logs[question], our_logs[question]
        print(
            f"{question}: pgbench {math.exp(their.mean()):,.3f} +- {their.std():.1%}, "
            f"pin_bench {math.exp(our.mean()):,.3f} +- {our.std():.1%}; "
            f"our error over theirs {our.std() / their.std():.2f}"
        )
    by_placement(runs)


if __name__ == "__main__":
    run_parts(calls, defaults, pgbench)
