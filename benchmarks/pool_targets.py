"""How true and quick `pool` is. The part `growth` needs 20 GB of memory."""

import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psycopg

from harness import PLAIN_LOOP, compare, one, run_driver, run_parts, shown
from pin_bench import api
from pin_bench.api import ServerSpec, Sizing
from pin_bench.experiments.pins import own_pool, usable_buffers
from pin_bench.experiments.pool.experiment import MAKE_TABLE, Pool
from pin_bench.results import stats
from pin_bench.servers.base import Session
from pin_bench.servers.launcher import running

PAIRS = 30
GIGABYTE = 131_072  # in buffers


def plain_loop() -> None:
    ours = "SELECT ns_per_op FROM pin_bench(1, relation => 'pages', pages => %s, "
    ours += "page_order => 'random')"
    plain = "SELECT plain_random_loop('pages', %s, 32768)"
    spec = ServerSpec("18", extra_sources=PLAIN_LOOP)
    with (
        running([spec], own_pool(2 * GIGABYTE, "fresh")) as (server,),
        closing(Session(server, cpu=0)) as session,
    ):
        db = session.connection
        db.execute(MAKE_TABLE.format(100_000))
        db.execute("SET pin_bench.fresh_backend = off")
        for pages in (1000, 100_000):
            ratios = [one(db, ours, pages) / one(db, plain, pages) for _ in range(PAIRS)]
            print(
                f"{pages} pages, over a plain loop: {shown(stats.estimate(np.log(ratios)).exp())}"
            )


def default() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cost = run_driver("pool", "--server", 18, "--out", folder)
        table = api.load(folder).table
    width = np.sqrt(table["ns_high"] / table["ns_low"]).median() - 1
    print(f"pool: {cost.seconds:.0f} s; the median interval is {width:.1%} on each side")


def two_builds() -> None:
    cells = Pool(pages=[400_000, 4 * GIGABYTE], pins=[1, 100])
    results = compare(cells, ["18", "18"], Sizing(precision=0.02, time_limit=55))
    print(f"{results.round_count} rounds in {results.run.seconds} s")
    for row in results.comparison.to_dict("records"):
        ratio = stats.Estimate(row["ratio"], row["ratio_low"], row["ratio_high"])
        print(f"{row['pages']} pages, {row['pins']} pins: {shown(ratio)}")


def growth() -> None:
    call = "SELECT pin_bench(1, pages => %s, page_order => 'random', pool => 'aged', "
    call += "seed => %s, keep => true, samples => %s)"
    for size in (1, 4, 16):
        with (
            running(["18"], own_pool(size * GIGABYTE, "aged")) as (server,),
            server.connect() as db,
        ):
            pages = usable_buffers(size * GIGABYTE)
            db.execute("SET pin_bench.fresh_backend = off")
            began = time.monotonic()
            db.execute(call, [pages, 0, 1])
            seconds = time.monotonic() - began
            status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
            megabytes = int(status.partition("VmHWM:")[2].split()[0]) // 1024

            # Each with a new seed, so that it is cut short while it drops, ages or samples.
            delays = []
            for seed, share in enumerate(np.linspace(0.1, 3, 8), 1):
                limit = round(1000 * share * seconds)
                db.execute(f"SET statement_timeout = {limit}")
                began = time.monotonic()
                with suppress(psycopg.errors.QueryCanceled):
                    db.execute(call, [pages, seed, 100_000])
                delays.append(1000 * (time.monotonic() - began) - limit)
            print(
                f"{size} GB: ready in {seconds:.2f} s and {megabytes} MB; "
                f"cancelled in at most {max(delays):.0f} ms"
            )


if __name__ == "__main__":
    run_parts(plain_loop, default, two_builds, growth)
