"""How often, and by how much, `compare` is wrong, beside two general harnesses' methods.

One build is compared with itself, so every true ratio is 1.
"""

import argparse
import math
import os
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu

from harness import EIGHT_CELLS, busy_loops, compare
from pin_bench.api import Sizing
from pin_bench.results import stats
from pin_bench.results.tables import Results
from pin_bench.servers.base import Connection, Server, Session
from pin_bench.servers.cluster import Cluster, restart
from pin_bench.servers.launcher import running

PLANTED = 1.03
NANOBENCH_EPOCHS = 11
NANOBENCH_EPOCH_NS = 1e6
LONG_MEAN_OPS = 1_000_000


class Table(NamedTuple):
    ratios: list[float]
    alarm: bool | None  # some cell was called faster or slower; None if it gives no verdict
    seconds: float


def samples(db: Connection, cell: tuple[int, str], ops: int, count: int) -> list[float]:
    query = "SELECT ns_per_op FROM pin_bench_samples(%s, %s, ops => %s, samples => %s)"
    return [row[0] for row in db.execute(query, [*cell, ops, count])]


def nanobench(db: Connection, cell: tuple[int, str], budget_ns: float | None) -> list[float]:
    """Epochs of a millisecond, to be summed up by their median."""
    ops = math.ceil(NANOBENCH_EPOCH_NS / samples(db, cell, 1000, 1)[0])
    return samples(db, cell, ops, int(budget_ns / 1e6) if budget_ns else NANOBENCH_EPOCHS)


def long_mean(db: Connection, cell: tuple[int, str], budget_ns: float | None) -> list[float]:
    """All the time over all the ops."""
    ops = budget_ns / samples(db, cell, 1000, 1)[0] if budget_ns else LONG_MEAN_OPS
    return [statistics.fmean(samples(db, cell, 10_000, math.ceil(ops / 10_000)))]


Method = Callable[[Connection, tuple[int, str], float | None], list[float]]


def peer_table(method: Method, servers: list[Server], seconds: float | None, share: float) -> Table:
    """Each server in turn. `share` is how much of a CPU a backend gets, to keep time equal."""
    began = time.monotonic()
    restart([server for server in servers if isinstance(server, Cluster)])
    cells = [(pins, pattern) for pattern in ("fifo", "random") for pins in (1, 8, 12, 100)]
    budget_ns = seconds and seconds * share * 1e9 / (2 * len(cells))

    sides = []
    for server in servers:
        side = []
        for cell in cells:
            with closing(Session(server)) as session:
                session.connection.execute("SET pin_bench.fresh_backend = off")
                side.append(method(session.connection, cell, budget_ns))
        sides.append(side)

    pairs = list(zip(*sides, strict=True))
    alarm = None
    if method is nanobench:
        alarm = any(mannwhitneyu(a, b).pvalue < stats.ALPHA / len(cells) for a, b in pairs)
    ratios = [statistics.median(b) / statistics.median(a) for a, b in pairs]
    return Table(ratios, alarm, time.monotonic() - began)


def planted_verdicts(results: Results) -> list[str]:
    """The verdicts had every sample of the candidate taken 3% longer."""
    slowed = results.samples.copy()
    slowed.loc[slowed["server"] == results.labels[1], "ns_per_op"] *= PLANTED
    return list(Results(results.run, slowed).comparison["verdict"])


def summarize(name: str, tables: list[Table]) -> None:
    rms = math.sqrt(np.mean(np.square(np.log([table.ratios for table in tables]))))
    alarms = f"{sum(bool(table.alarm) for table in tables)} of {len(tables)}"
    if tables[0].alarm is None:
        alarms = "gives no verdict"
    seconds = statistics.median(table.seconds for table in tables)
    print(f"| {name} | {seconds:.1f} s | {rms:.2%} | {alarms} |")


def main(args: argparse.Namespace) -> None:
    tables: dict[str, list[Table]] = {"`compare`": []}
    planted: list[list[str]] = []
    mean_times: list[float] = []
    share = min(1, (os.cpu_count() or 1) / (1 + args.busy))

    with (
        running([args.server, args.server]) as servers,
        busy_loops(args.busy),
    ):
        for number in range(args.tables):
            results = compare(EIGHT_CELLS, 2 * [args.server], Sizing(time_limit=args.seconds))
            verdicts = set(results.comparison["verdict"])
            alarm = bool(verdicts & {"faster", "slower"})
            seconds = results.run.seconds or 0
            tables["`compare`"].append(Table(list(results.comparison["ratio"]), alarm, seconds))
            planted.append(planted_verdicts(results))
            mean_times.append(results.turns["log_ns"].mean())

            if number % args.peers_every == 0:
                for name, method in ("nanobench's method", nanobench), ("one long mean", long_mean):
                    for how, budget in ("its default", None), ("equal time", seconds):
                        table = peer_table(method, servers, budget, share)
                        tables.setdefault(f"{name}, {how}", []).append(table)

    # Chosen by the machine's speed, which says nothing of the ratios but how noisy they are.
    quietest = np.argsort(mean_times)[: max(1, args.tables // 4)]
    tables["`compare`, the quietest quarter"] = [tables["`compare`"][i] for i in quietest]

    print("| method | time | rms error | tables with a false alarm |\n|---|---|---|---|")
    for name, found in tables.items():
        summarize(name, found)
    caught = np.array(planted) == "slower"
    print(
        f"\nWith a 3% slowdown planted, {caught.mean():.0%} of cells were called slower, ", end=""
    )
    print(f"and {caught[quietest].mean():.0%} in the quietest quarter.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="18")
    parser.add_argument("--tables", type=int, default=40)
    parser.add_argument("--peers-every", type=int, default=4, help="run peers beside every Nth")
    parser.add_argument("--seconds", type=float, default=9, help="compare's --time-limit")
    parser.add_argument("--busy", type=int, default=0, help="busy loops to run beside it all")
    main(parser.parse_args())
