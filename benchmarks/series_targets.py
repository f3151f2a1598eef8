"""Our patch series against stock. PIN_BENCH_SOURCE names the tree; the default is debian:18."""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from harness import compare, one, run_driver, run_parts, shown
from pin_bench.api import ServerSpec, Sizing
from pin_bench.experiments.contention.experiment import Contention
from pin_bench.experiments.pool.experiment import Pool
from pin_bench.experiments.queries.experiment import Queries
from pin_bench.experiments.scaling.experiment import Scaling
from pin_bench.experiments.sweep.experiment import Sweep
from pin_bench.measure.experiment import Experiment
from pin_bench.patching import designs, materials, patch
from pin_bench.results import stats
from pin_bench.results.tables import Results, select
from pin_bench.servers.base import Server, Session
from pin_bench.servers.launcher import running

SUBXACT_END = tuple(Path(__file__).with_name(f"subxact_end.{kind}") for kind in ("c", "sql"))
ROUNDS = 10
BURST = 100_000
HEADER = "| work | times as fast as stock |\n|---|---|"


def stock_and_ours() -> list[ServerSpec]:
    tree = patch.open_tree(os.environ.get("PIN_BENCH_SOURCE", "debian:18"))
    stock = ServerSpec(str(tree.path), label="stock")
    return [stock, replace(stock, label="ours", changes=patch.changed_files(tree, designs.OURS))]


def gain(ratio: Mapping[Any, Any]) -> str:
    return shown(stats.Estimate(*(1 / ratio[end] for end in ("ratio", "ratio_high", "ratio_low"))))


def rows(experiment: Experiment[Any], seconds: float, name: str) -> Results:
    """Print a row for each cell. `name` is formatted with the cell's keys."""
    results = compare(experiment, stock_and_ours(), Sizing(time_limit=seconds))
    for row in results.comparison.to_dict("records"):
        print(f"| {name.format_map(row)} | {gain(row)} |")
    return results


def loops() -> None:
    print(HEADER)
    rows(Sweep(pins=[1, 100, 1000], patterns=["fifo", "random"]), 15, "{pins:,} held, {pattern}")
    aged = "{pins} held, {pages:,} pages of an aged pool in random order"
    rows(Pool(pages=[120_000], pins=[1, 100]), 15, aged)


def steps() -> None:
    """Price each commit as a user would, and write the gains that the commits' messages quote."""
    stock = stock_and_ours()[0]
    with tempfile.TemporaryDirectory() as folder:
        run_driver("patch", "--source", stock.name, "--out", folder)
        cells = Sweep(pins=[1, 100, 1000], patterns=["fifo"])
        results = compare(cells, [stock, folder], Sizing(time_limit=30))

    gains = {}
    print(f"| times as fast as stock, after | {' | '.join(designs.STEPS)} |")
    print("|---|" + "--:|" * len(designs.STEPS))
    for pins, cell in select(results.comparison, {"baseline": results.labels[0]}).groupby("pins"):
        work = f"ReadBuffer and ReleaseBuffer, {pins} held"
        gains[work] = dict(zip(designs.STEPS, (1 / cell["ratio"]).round(2), strict=True))
        print(f"| {work} | {' | '.join(map('{:.2f}'.format, gains[work].values()))} |")

    machine = results.run.machine
    method = (
        f"Times as fast as PostgreSQL {results.servers[0].version}, before and after this commit "
        f"with all those before it, in paired runs on a {machine.cores}-core {machine.cpu}:"
    )
    content = json.dumps({"method": method, "times as fast": gains}, indent=2)
    (materials.folder() / "gains.json").write_text(f"{content}\n")


def workers() -> None:
    print(HEADER)
    rows(Contention(ops=["pin"], buffers=["hot"], workers=[2]), 10, "two workers on one buffer")
    rows(Contention(ops=["evict"], workers=[1, 2]), 25, "evictions, by {workers} worker(s)")
    rows(Pool(pools=["small"], pages=[32_768]), 15, "pins of which three in four miss")


def queries() -> None:
    print(HEADER)
    results = rows(Queries(), 75, "`{variant}`")
    mean = 1 / np.exp(np.log(results.comparison["ratio"]).mean())
    print(f"| the geometric mean of those | {mean:.3f} |")


def large_queries() -> None:
    print(HEADER)
    rows(Queries(workloads=["index-probes"]), 55, "100,000 index probes into 5 million rows")
    rows(Scaling(workloads=["reads"], clients=[2]), 55, "pgbench reads, where the data {variant}")


def _log_cost(session: Session, query: str, *parameters: object) -> float:
    return float(np.log(one(session.connection, query, *parameters)))


def _after_burst(server: Server) -> None:
    query = "SELECT ns_per_op FROM pin_bench(%s, seed => %s)"
    ratios: dict[int, list[float]] = {1: [], 100: []}
    for seed in range(ROUNDS):
        with closing(Session(server, cpu=0)) as fresh, closing(Session(server, cpu=0)) as used:
            # Both map the same part of the pool; only one holds it all at once.
            for session, pins in ((fresh, 1), (used, BURST)):
                session.connection.execute("SET pin_bench.fresh_backend = off")
                session.connection.execute(
                    "SELECT pin_bench(%s, pages => %s, samples => 1)", [pins, BURST]
                )
            for pins, found in ratios.items():
                pair = [fresh, used] if seed % 2 else [used, fresh]
                cost = {session: _log_cost(session, query, pins, seed) for session in pair}
                found.append(cost[used] - cost[fresh])
    for pins, found in ratios.items():
        ratio = shown(stats.estimate(found).exp())
        print(f"{server.label}, {pins} pins after a burst of {BURST}, over none: {ratio}")


def _subxact_end(server: Server) -> None:
    with closing(Session(server, cpu=0)) as session:
        session.connection.execute(
            "CREATE UNLOGGED TABLE pages (pad char(900)) WITH (fillfactor = 10);"
            f"INSERT INTO pages SELECT '' FROM generate_series(0, {BURST})"
        )
        for held in (0, 100, BURST):
            query = "SELECT subxact_end('pages', %s)"
            ns = stats.estimate([_log_cost(session, query, held) for _ in range(ROUNDS)]).exp()
            print(f"{server.label}, abort with {held} pins held elsewhere: {ns.value:.0f} ns")


def bursts() -> None:
    for spec in stock_and_ours():
        with running([replace(spec, extra_sources=SUBXACT_END)], {"shared_buffers": "2GB"}) as (
            server,
        ):
            _after_burst(server)
            _subxact_end(server)


if __name__ == "__main__":
    run_parts(loops, steps, workers, queries, large_queries, bursts)
