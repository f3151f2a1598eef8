"""How true, quick and repeatable pin_bench() and the sweep are."""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from harness import PLAIN_LOOP, busy_loops, one, run_driver, run_parts, shown
from pin_bench import api
from pin_bench.api import ServerSpec
from pin_bench.results import stats
from pin_bench.servers.base import Connection, Server, Session
from pin_bench.servers.cluster import Cluster, restart
from pin_bench.servers.launcher import running

ROUNDS = 10
SAMPLES = 21  # as many as pin_bench() takes; the first few after loading the pages run slow


def timed_ms(db: Connection, query: str, *parameters: Any) -> float:
    began = time.perf_counter()
    one(db, query, *parameters)
    return (time.perf_counter() - began) * 1000


def against_plain_loop(server: Cluster) -> None:
    with server.connect() as db:
        db.execute("CREATE TABLE pages (pad text) WITH (fillfactor = 10)")
        db.execute("INSERT INTO pages SELECT repeat('x', 600) FROM generate_series(1, 14096)")

    for pins in (1, 12, 100, 1000, 10_000):
        ratios = []
        for seed in range(ROUNDS):
            # Restarted, so that each loop has only its own pages in the mapping table.
            restart([server])
            with closing(Session(server, cpu=0)) as session:
                db = session.connection
                ours = one(db, "SELECT ns_per_op FROM pin_bench(%s, seed => %s)", pins, seed)
                query = "SELECT plain_loop('pages', %s, %s, 8192)"
                plain = statistics.median(one(db, query, pins, pins + 4096) for _ in range(SAMPLES))
            ratios.append(ours / plain)
        print(f"read / plain loop at {pins} pins: {shown(stats.estimate(ratios))}")


def call_costs(server: Cluster) -> None:
    first, later = [], []
    for _ in range(ROUNDS):
        restart([server])
        with server.connect() as db:
            first.append(timed_ms(db, "SELECT pin_bench()"))
            later.append(timed_ms(db, "SELECT pin_bench()"))
    print(f"pin_bench(), first call on a new server: {statistics.median(first):.0f} ms")
    print(f"pin_bench(), later calls: {statistics.median(later):.0f} ms")

    with server.connect() as db:
        for shape in ("window", "batch"):
            query = "SELECT max(ns_per_op) FROM unnest('{1,100,10000}'::int[]) pins, "
            query += "pin_bench(pins, layer => 'empty', shape => %s)"
            print(f"empty, {shape}, worst of 1, 100 and 10,000 pins: {one(db, query, shape)} ns")


def private_kb(db: Connection) -> int:
    status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0])


def growth(server: Server) -> None:
    for pins in (25_000, 50_000, 100_000):
        with server.connect() as db:
            one(db, "SELECT pin_bench(1, pages => %s)", pins + 4096)  # map the pool's pages
            before = private_kb(db)
            ms = timed_ms(db, "SELECT pin_bench(%s)", pins)
            print(f"{pins} pins: {ms:.0f} ms, backend {private_kb(db) - before} kB larger")


def cancel_delay(server: Server) -> None:
    with server.connect() as db:
        db.execute("SET statement_timeout = 1500")
        for pins in (100, 100_000):
            began = time.perf_counter()
            db.execute(
                f"DO $$BEGIN PERFORM pin_bench({pins}, 'random', samples => 100000); "
                "EXCEPTION WHEN query_canceled THEN NULL; END$$"
            )
            late = (time.perf_counter() - began) * 1000 - 1500
            print(f"statement_timeout at {pins} pins takes effect in {late:.0f} ms")


def sweeps() -> None:
    with tempfile.TemporaryDirectory() as name:
        times = []
        for number, loops in enumerate((0, 0, 3)):
            folder = Path(name, str(number))
            with busy_loops(loops):
                cost = run_driver("--server", 18, "--out", folder)
            times.append(api.load(folder).table["ns_per_op"])
            line = f"sweep beside {loops} busy loops: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB"
            if number:
                line += f", median cell {(times[-1] / times[0] - 1).abs().median():.2%} from first"
            print(line)


def used_session(server: Server) -> None:
    query = "SELECT ns_per_op FROM pin_bench(%s, seed => %s)"
    histories = {
        "8 pins under an open cursor": (8, "BEGIN; DECLARE c CURSOR FOR TABLE pg_class; FETCH c"),
        "100 pins after a call with 10,000": (100, "SELECT pin_bench(10000, samples => 1)"),
    }
    for name, (pins, history) in histories.items():
        ratios = []
        for seed in range(3 * ROUNDS):
            with closing(Session(server, cpu=0)) as used, closing(Session(server, cpu=0)) as fresh:
                used.connection.execute(history)
                fresh.connection.execute("SET pin_bench.fresh_backend = off")
                ratios.append(
                    one(used.connection, query, pins, seed)
                    / one(fresh.connection, query, pins, seed)
                )
        print(f"{name}, over a fresh backend's time: {shown(stats.estimate(ratios))}")


def calls() -> None:
    with running([ServerSpec("18", extra_sources=PLAIN_LOOP)]) as (small,):
        assert isinstance(small, Cluster)
        call_costs(small)
        used_session(small)
        against_plain_loop(small)
    print(f"--help: {statistics.median(run_driver('--help').seconds for _ in range(5)):.2f} s")


def many_pins() -> None:
    with running(["18"], {"shared_buffers": "2GB", "pin_bench.fresh_backend": "off"}) as (large,):
        growth(large)
        cancel_delay(large)


if __name__ == "__main__":
    run_parts(calls, many_pins, sweeps)
