"""How true `queries` and pgbench runs are."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from harness import compare, run_driver, run_parts, shown
from pin_bench.api import Sizing
from pin_bench.experiments.queries import workloads
from pin_bench.experiments.queries.experiment import Queries
from pin_bench.measure import pgbench
from pin_bench.measure.clients import run_client
from pin_bench.measure.schema import Schema
from pin_bench.results import stats
from pin_bench.servers.launcher import running

# Those that pgbench can run too: it could not evict a table between executions.
CACHED = [
    variant
    for workload in ("backward-scan", "many-pins", "point-lookup")
    for variant in workloads.VARIANTS[workload]
    if not workloads.built_in(variant).evicted
]
SERVER = "18"
REPEATS = 6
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


def error() -> None:
    """One build against itself. pgbench's time does not count loading; ours does."""
    seconds = 2 * PGBENCH_SECONDS * len(CACHED)
    results = compare(Queries(variants=CACHED), [SERVER, SERVER], Sizing(time_limit=seconds))
    ratios = {"compare": list(results.comparison["ratio"]), "pgbench": back_to_back(SERVER)}

    print(f"{len(CACHED)} queries, {seconds} s for each method")
    for method, values in ratios.items():
        errors = np.abs(np.log(values))
        print(f"{method}: rms error {np.sqrt(np.mean(errors**2)):.2%}, worst {errors.max():.2%}")


def estimate() -> None:
    """The estimated share of pinning, beside the share that `profile` finds."""
    with result_folder() as out:
        options = ["--variants", ",".join(PROFILED), "--rounds", 4, "--out", out]
        run_driver("queries", "--server", SERVER, *options)
        estimates = pd.read_csv(out / "queries.csv").set_index("variant")["estimated_pin_share"]

    for variant in PROFILED:
        with result_folder() as out:
            options = ["--variants", variant, "--perf-event", "cpu-clock", "--out", out]
            run_driver("profile", SERVER, "--experiment", "queries", *options)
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


def short_runs() -> None:
    """The rate that a short pgbench run reports, as a share of a plain long run's beside it."""
    with running([SERVER], {"shared_buffers": "128MB"}) as (server,), ExitStack() as stack:
        schema = Schema(server)
        pgbench.create_tables(schema, 4)
        watcher = stack.enter_context(schema.connect())
        for clients in pgbench.default_clients(brief=True):
            shares: dict[float, list[float]] = {0.1: [], pgbench.DEFAULT_SECONDS: []}
            for _ in range(REPEATS):
                plain = ["-S", f"-T{STEADY_SECONDS}", f"-c{clients}", "-j2"]
                long = plain_pgbench(schema, plain, {})
                for seconds, values in shares.items():
                    warm = pgbench.warm_start(server, seconds)
                    load = pgbench.Load("select-only", clients, seconds, warm)
                    done = pgbench.run(schema, watcher, load, 1, "benchmarking")
                    values.append(1e9 / done.ns_per_transaction / long)
            for seconds, values in shares.items():
                print(
                    f"With {clients} client(s), a run of {seconds} s over one of "
                    f"{STEADY_SECONDS} s: "
                    f"{shown(stats.estimate(values))}"
                )


if __name__ == "__main__":
    run_parts(error, estimate, short_runs)
