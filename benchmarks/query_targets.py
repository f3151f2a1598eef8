"""The figures in docs/queries.md and docs/scaling.md: python benchmarks/query_targets.py PART"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from harness import run_driver, shown
from pin_bench.experiments.queries import workloads
from pin_bench.measure import pgbench
from pin_bench.measure.clients import run_client
from pin_bench.measure.schema import Schema
from pin_bench.patching import designs, patch
from pin_bench.results import stats
from pin_bench.servers.launcher import running
from refcount_targets import compare

# Those that pgbench can run too: it could not evict a table between executions.
CACHED = [
    variant
    for workload in ("backward-scan", "many-pins", "point-lookup")
    for variant in workloads.VARIANTS[workload]
    if not workloads.built_in(variant).evicted
]
PGBENCH_SECONDS = 2
STEADY_SECONDS = 5

PROFILED = ("primary-key", "full-asc", "merge-append-100", "nested-loop-12", "nested-loop-60")
# What runs under ReadBuffer, ReleaseBuffer and IncrBufferRefCount. The hash functions and
# LWLocks have other callers too, so a share that counts them is an upper bound.
PIN_FUNCTIONS = (
    r"(Start|ReleaseAnd)?ReadBuffer.*|ReleaseBuffer|IncrBufferRefCount|(Pin|Unpin)Buffer.*|"
    r".*PrivateRefCount.*|BufTable.*|ResourceOwner(Enlarge|Remember|Forget|AddToHash).*"
)
SHARED_FUNCTIONS = (
    r"hash_search.*|hash_bytes.*|(tag|uint32)_hash|get_hash_value|.*memcmp.*|LWLock.*"
)


@contextmanager
def result_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def plain_pgbench(schema: Schema, arguments: list[str], settings: dict[str, str]) -> float:
    output = run_client(
        schema, "pgbench", ["-n", "-Mprepared", *arguments], "benchmarking", settings
    )
    return pgbench.read_summary(output, "benchmarking")[1]


def back_to_back(server: str) -> list[float]:
    """Each query's ratio from one pgbench run on one server, then one on the other."""
    queries = [workloads.built_in(variant) for variant in CACHED]
    ratios = []
    with running([server, server]) as servers, result_folder() as folder:
        schemas = list(map(Schema, servers))
        for schema in schemas:
            schema.create()
            for data in dict.fromkeys(query.data for query in queries if query.data):
                data.load(schema)
            schema.vacuum()
        for query in queries:
            (folder / "query.sql").write_text(query.sql)
            arguments = [f"-T{PGBENCH_SECONDS}", f"-f{folder / 'query.sql'}"]
            base, new = (plain_pgbench(one, arguments, dict(query.settings)) for one in schemas)
            ratios.append(base / new)
    return ratios


def error(args: argparse.Namespace) -> None:
    """One build against itself. pgbench's time does not count loading; ours does."""
    seconds = 2 * PGBENCH_SECONDS * len(CACHED)
    ratios: dict[str, list[float]] = {"compare": [], "pgbench": []}
    for _ in range(args.repeats):
        with result_folder() as out:
            options = ["--variants", ",".join(CACHED), "--time-limit", seconds, "--out", out]
            run_driver("compare", args.server, args.server, "--experiment", "queries", *options)
            ratios["compare"] += list(pd.read_csv(out / "compare.csv")["ratio"])
        ratios["pgbench"] += back_to_back(args.server)

    print(f"{len(CACHED)} queries, {seconds} s a run, {args.repeats} run(s)")
    for method, values in ratios.items():
        errors = np.abs(np.log(values))
        print(f"{method}: rms error {np.sqrt(np.mean(errors**2)):.2%}, worst {errors.max():.2%}")


def design(args: argparse.Namespace) -> None:
    """Our refcount design against stock, in every workload. The folder is left under results/."""
    options = f"--experiment queries --time-limit {args.seconds}"
    for row in compare(patch.open_tree(args.source), options).comparison.to_dict("records"):
        value, low, high = (1 / row[name] for name in ("ratio", "ratio_high", "ratio_low"))
        print(
            f"{row['variant']}, {row['clients']} client(s): "
            f"{value:.3f} ({low:.3f} to {high:.3f}) times as fast"
        )


def estimate(args: argparse.Namespace) -> None:
    """The estimated share of pinning, beside the share that `profile` finds."""
    with result_folder() as out:
        options = ["--variants", ",".join(PROFILED), "--rounds", 4, "--out", out]
        run_driver("queries", "--server", args.server, *options)
        estimates = pd.read_csv(out / "queries.csv").set_index("variant")["estimated_pin_share"]

    for variant in PROFILED:
        with result_folder() as out:
            options = ["--variants", variant, "--perf-event", "cpu-clock", "--out", out]
            run_driver("profile", args.server, "--experiment", "queries", *options)
            profile = pd.read_csv(out / "profile.csv")
        line = f"{variant}: estimated {estimates[variant]:.0%}"
        for unit, costs in profile.groupby("unit"):
            low, high = (
                costs["per_op"][costs["function"].str.fullmatch(names)].sum()
                / costs["per_op"].sum()
                for names in (PIN_FUNCTIONS, f"{PIN_FUNCTIONS}|{SHARED_FUNCTIONS}")
            )
            line += f"; {unit} {low:.0%} to {high:.0%}"
        print(line)


def short_runs(args: argparse.Namespace) -> None:
    """The rate that a short pgbench run reports, as a share of a plain long run's beside it."""
    with running([args.server], {"shared_buffers": "128MB"}) as (server,), ExitStack() as stack:
        schema = Schema(server)
        pgbench.create_tables(schema, 4)
        watcher = stack.enter_context(schema.connect())
        for clients in pgbench.default_clients(brief=True):
            shares: dict[float, list[float]] = {0.1: [], pgbench.DEFAULT_SECONDS: []}
            for _ in range(args.repeats):
                plain = ["-S", f"-T{STEADY_SECONDS}", f"-c{clients}", "-j2"]
                long = plain_pgbench(schema, plain, {})
                for seconds, values in shares.items():
                    warm = pgbench.warm_start(server, seconds)
                    load = pgbench.Load("select-only", clients, seconds, warm)
                    done = pgbench.run(schema, watcher, load, 1, "benchmarking")
                    values.append(1e9 / done.ns_per_transaction / long)
            for seconds, values in shares.items():
                print(f"{clients} client(s), {seconds} s: {shown(stats.estimate(values))}")


def times(args: argparse.Namespace) -> None:
    """A default run of each command, whose folder is left under results/."""
    for command in args.commands:
        cost = run_driver(command, "--server", args.server)
        print(f"{command}: {cost.seconds:.0f} s, {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    functions = times, error, design, estimate, short_runs
    parts = {part.__name__.replace("_", "-"): part for part in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--server", default="18")
    parser.add_argument("--source", default="debian:18", help=designs.SOURCE_HELP)
    parser.add_argument("--seconds", type=int, default=300, help="for the part `design`")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--commands", nargs="+", default=["queries", "scaling"])
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
