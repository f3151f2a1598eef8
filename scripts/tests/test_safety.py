"""However a run ends, and whatever runs beside it, the server is left as it was."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from pin_bench.servers.launcher import running
from support import one, wait_until

ENDLESS = "SELECT pin_bench(3000, 'random', %s, ops => 1000000, samples => 100000)"
SCRATCH = (
    "SELECT count(*), count(*) FILTER (WHERE pinning_backends > 0) "
    "FROM pg_buffercache WHERE reltablespace = 9"
)


@pytest.fixture
def scratch_pages(db):
    """A function that gives how many scratch pages are in the pool, and how many pinned."""
    if not one(db, "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_buffercache'"):
        pytest.skip("this server has no pg_buffercache")
    db.execute("CREATE EXTENSION IF NOT EXISTS pg_buffercache")
    return lambda: db.execute(SCRATCH).fetchone()


@pytest.mark.parametrize(("layer", "fresh"), [("read", "on"), ("repin", "off"), ("lock", "off")])
@pytest.mark.parametrize("signal", ["pg_cancel_backend", "pg_terminate_backend"])
def test_a_stopped_run_leaves_nothing(server, db, scratch_pages, signal, layer, fresh):
    with server.connect() as victim, ThreadPoolExecutor() as pool:
        pid = victim.info.backend_pid
        victim.execute(f"SET pin_bench.fresh_backend = {fresh}; BEGIN; SAVEPOINT inside")
        run = pool.submit(victim.execute, ENDLESS, [layer])
        try:
            wait_until(lambda: scratch_pages()[1] > 1000)
        finally:
            db.execute(f"SELECT {signal}({pid})")
        with pytest.raises((psycopg.errors.QueryCanceled, psycopg.errors.AdminShutdown)):
            run.result()
        victim.close()

    # The next run waits for the lock, so the last one has cleaned up by then.
    assert one(db, "SELECT count(*) FROM pin_bench_trace(1, layer => 'local', ops => 1)") == 3
    assert scratch_pages() == (0, 0)


@pytest.mark.parametrize("layer", ["resowner", "local"])
def test_termination_with_made_up_or_local_pins(server, db, layer):
    with server.connect() as victim, ThreadPoolExecutor() as pool:
        pid = victim.info.backend_pid
        victim.execute("SET temp_buffers = '64MB'")
        run = pool.submit(victim.execute, ENDLESS, [layer])
        wait_until(lambda: one(db, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"))
        time.sleep(0.1)
        db.execute(f"SELECT pg_terminate_backend({pid})")
        with pytest.raises(psycopg.errors.AdminShutdown):
            run.result()
    assert one(db, "SELECT pins FROM pin_bench(1, pages => 1)") == 1


def test_kept_pages_are_only_the_last_runs(db, scratch_pages):
    for pages, seed in (500, 1), (200, 1), (300, 2):
        db.execute("SELECT pin_bench(5, pages => %s, seed => %s, keep => true)", [pages, seed])
        assert scratch_pages() == (pages, 0)
    db.execute("SELECT pin_bench(5)")
    assert scratch_pages() == (0, 0)


@pytest.mark.parametrize(("fresh", "count"), [("off", 4000), ("on", 200)])
def test_many_calls_leave_the_backend_no_larger(db, fresh, count):
    db.execute(f"SET pin_bench.fresh_backend = {fresh}")
    size = "SELECT sum(total_bytes - free_bytes) FROM pg_backend_memory_contexts"
    calls = (
        "SELECT count(b) FROM generate_series(1, %s) i, "
        "pin_bench(40, layer => (ARRAY['read', 'resowner', 'local', 'repin'])[1 + i %% 4], "
        "pages => 40, seed => i, ops => 1, samples => 1) b"
    )
    db.prepare_threshold = None
    one(db, calls, count // 20)  # the server allocates temporary buffers as they are first used
    one(db, size)
    before = one(db, size)
    assert one(db, calls, count) == count
    assert one(db, size) - before < 3000


def test_a_small_busy_pool_starves_nobody(server_name):
    """Runs in two databases each want half the pool, while a scan keeps evicting pages."""
    settings = {"shared_buffers": "2MB", "pin_bench.own_pool": "off"}
    with running([server_name], settings) as (small,), small.connect() as db:
        db.execute("CREATE TABLE big (id int PRIMARY KEY, pad text) WITH (fillfactor = 10)")
        db.execute("INSERT INTO big SELECT i, repeat('x', 600) FROM generate_series(1, 2000) i")
        db.execute("CREATE DATABASE other")

        def connect(name):
            return psycopg.connect(db.info.dsn, dbname=name, autocommit=True)

        with connect("other") as other:
            other.execute("CREATE EXTENSION pin_bench")

        def bench(name):
            outcomes = set()
            with connect(name) as connection:
                for layer in ["read", "recent", "mapping"] * 10:
                    try:
                        outcomes.add(
                            one(connection, "SELECT pins FROM pin_bench(100, 'lifo', %s)", layer)
                        )
                    except psycopg.errors.InsufficientResources as error:
                        assert "keep being evicted" in str(error)
            return outcomes

        db.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
        with ThreadPoolExecutor(4) as pool:
            runs = [pool.submit(bench, name) for name in ("postgres", "other") * 2]
            while not all(run.done() for run in runs):
                assert one(db, "SELECT count(pad) FROM big WHERE id > 0") == 2000
        assert set.union(*(run.result() for run in runs)) == {100}


def test_on_a_standby(server_name):
    with running([server_name]) as (cluster,):
        with cluster.connect() as db:
            db.execute("CREATE TABLE logged AS SELECT generate_series(1, 1000)")
            db.execute("CREATE UNLOGGED TABLE unlogged AS SELECT 1")
        cluster.stop()
        (cluster.data / "standby.signal").touch()
        cluster.start()

        with cluster.connect() as db:
            assert one(db, "SELECT pg_is_in_recovery()")
            for layer in "read", "recent", "resowner", "lock", "local":
                assert (
                    one(db, "SELECT pins FROM pin_bench(layer => %s, samples => 1)", layer) == 100
                )
            assert one(db, "SELECT pins FROM pin_bench(2, relation => 'logged')") == 2
            with pytest.raises(psycopg.errors.FeatureNotSupported, match="standby"):
                db.execute("SELECT pin_bench(1, relation => 'unlogged')")


def test_another_sessions_temporary_table_is_refused(server, db):
    with server.connect() as owner:
        owner.execute("CREATE TEMP TABLE mine AS SELECT 1")
        oid = one(owner, "SELECT 'mine'::regclass::oid")
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="another session"):
            db.execute(f"SELECT pin_bench(1, layer => 'local', relation => {oid}::regclass)")


def test_a_hundred_thousand_pins():
    with (
        running(["18"], {"shared_buffers": "900MB", "pin_bench.own_pool": "on"}) as (large,),
        large.connect() as db,
    ):
        assert one(db, "SELECT max(held) FROM pin_bench_trace(100000, 'random')") == 100_000
        assert one(db, "SELECT pages FROM pin_bench(100000, samples => 3)") == 104_096
