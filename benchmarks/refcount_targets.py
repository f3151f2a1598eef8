"""Our refcount design against stock, and how well the tables alone predict real servers."""

import argparse
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from harness import one, run_driver, shown
from pin_bench import api
from pin_bench.patching import designs, patch
from pin_bench.results import folders, stats
from pin_bench.results.tables import Results
from pin_bench.servers import source
from pin_bench.servers.base import Server, Session
from pin_bench.servers.installation import Installation
from pin_bench.servers.launcher import running
from pin_bench.servers.target import Target
from pin_bench.values import choice, list_of

SUBXACT_END = [Path(__file__).with_name(f"subxact_end.{kind}") for kind in ("c", "sql")]
ROUNDS = 10
BURST = 100_000

# Each with its time limit: the noisier ones get longer.
HARD_CASES = {
    "LIFO": (10, "--pins 1,8,100,1000 --patterns lifo"),
    "batch": (10, "--pins 2,8,100,1000 --shapes batch"),
    "repin": (10, "--pins 1,8,100 --layers repin --patterns fifo,lifo"),
    "stride 16": (25, "--pins 1,8,100,1000 --patterns fifo,random --stride 16 --pages 1500"),
    "4 kB of pressure": (25, "--pins 1,8,100 --patterns fifo --pressure 4096"),
    "64 kB of pressure": (10, "--pins 1,8,100 --patterns fifo --pressure 65536"),
    "other layers": (25, "--pins 1,100 --patterns fifo --layers recent,lock,local"),
}


def stock_and_ours(tree: patch.Tree) -> dict[str, Installation]:
    changes = patch.changed_files(tree, designs.OURS)
    return {"stock": source.build(tree.path), "ours": source.build(tree.path, changes=changes)}


def results_of(*arguments: object) -> Results:
    """The result folder stays under results/, with its plots."""
    folder = folders.dated_name("refcount-targets")
    run_driver(*arguments, "--out", folder)
    return api.load(folder)


def compare(tree: patch.Tree, options: str) -> Results:
    prefixes = [built.prefix for built in stock_and_ours(tree).values()]
    return results_of("compare", *prefixes, *options.split())


def speed(tree: patch.Tree) -> None:
    results = compare(tree, "--pins 1,12,100,1000,10000 --patterns fifo,random --time-limit 30")
    for row in results.comparison.to_dict("records"):
        times = stats.Estimate(1 / row["ratio"], 1 / row["ratio_high"], 1 / row["ratio_low"])
        print(
            f"{row['pattern']}, {row['pins']} pins: {row['baseline_ns']:.1f} ns to "
            f"{row['candidate_ns']:.1f} ns, {shown(times)} times as fast"
        )
    for name, label in zip(("stock", "ours"), results.labels, strict=True):
        rounds = results.rounds
        rounds = rounds[(rounds["server"] == label) & (rounds["pattern"] == "fifo")]
        log_ns = rounds.pivot(index="round", columns="pins", values="log_ns")
        print(f"{name}, 100 pins over 1: {shown(stats.estimate(log_ns[100] - log_ns[1]).exp())}")


def hard_cases(tree: patch.Tree) -> None:
    for name, (seconds, options) in HARD_CASES.items():
        table = compare(tree, f"{options} --time-limit {seconds}").comparison
        worst = table.sort_values("ratio").iloc[-1]
        ratio = stats.Estimate(worst["ratio"], worst["ratio_low"], worst["ratio_high"])
        print(
            f"{name}: worst of {len(table)} cells is {shown(ratio)} of stock's time, "
            f"at {worst['pins']} pins, {worst['pattern']}, {worst['layer']}"
        )


def ranking(tree: patch.Tree) -> None:
    cells = ["--pins", "1,8,12,32,100,1000,10000", "--patterns", "fifo,random"]
    real = results_of("refcount", "--source", tree.path, *cells, "--time-limit", 80).table
    server = source.build(tree.path).prefix
    alone = results_of(
        "refcount", "--server", server, "--keys", "dense", *cells, "--rounds", 10
    ).table
    both = alone.merge(
        real[real["layer"] == "read"].rename(columns={"server": "design"}),
        on=["design", "pins", "pattern"],
    )
    for (pattern, pins), rows in both.groupby(["pattern", "pins"]):
        rho = rows["ns_per_op_x"].corr(rows["ns_per_op_y"], method="spearman")
        order = " ".join(rows.sort_values("ns_per_op_y")["design"])
        print(f"{pattern}, {pins} pins: rank correlation {rho:.2f}; real order: {order}")


def _log_cost(session: Session, query: str, *parameters: object) -> float:
    return float(np.log(one(session.connection, query, *parameters)))


def _after_burst(server: Server) -> None:
    query = "SELECT ns_per_op FROM pin_bench(%s, seed => %s)"
    ratios: dict[int, list[float]] = {1: [], 100: []}
    for seed in range(ROUNDS):
        with closing(Session(server, cpu=0)) as fresh, closing(Session(server, cpu=0)) as used:
            # Both map the same part of the pool; only one holds it all at once.
            for session, pins in ((fresh, 1), (used, BURST)):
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


def bursts(tree: patch.Tree) -> None:
    for name, built in stock_and_ours(tree).items():
        target = Target(name, built, extra_sources=SUBXACT_END)
        with running([target], {"shared_buffers": "2GB"}) as (server,):
            _after_burst(server)
            _subxact_end(server)


PARTS: dict[str, Callable[[patch.Tree], None]] = {
    "speed": speed,
    "hard-cases": hard_cases,
    "ranking": ranking,
    "bursts": bursts,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", default="debian:18", help=designs.SOURCE_HELP)
    parser.add_argument("--parts", type=list_of(choice(list(PARTS))), default=list(PARTS))
    args = parser.parse_args()
    for part in args.parts:
        PARTS[part](patch.open_tree(args.source))
