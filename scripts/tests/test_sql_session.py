"""Where a call runs, and what other sessions and a coarse clock can do to it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from conftest import SERVERS
from pin_bench.servers.launcher import running
from support import one, wait_until

WORKERS = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pin_bench worker'"
ENDLESS = "SELECT pin_bench(10, relation => %s, ops => 1000000, samples => 100000)"
BACKEND = "SELECT backend FROM pin_bench(1, samples => 1)"

COARSE_CLOCK = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

int clock_gettime(clockid_t id, struct timespec *now)
{
    static int (*real)(clockid_t, struct timespec *);
    if (!real)
        real = dlsym(RTLD_NEXT, "clock_gettime");
    int status = real(id, now);
    now->tv_nsec -= now->tv_nsec % 10000;
    return status;
}
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_the_row_says_which_backend_ran(db):
    db.execute("SET pin_bench.fresh_backend = on")
    assert one(db, BACKEND) == "fresh"
    db.execute("SET pin_bench.fresh_backend = off")
    assert one(db, BACKEND) == "caller"


def test_with_no_free_slot_the_caller_runs():
    # The logical replication launcher takes the one slot.
    settings = {"max_worker_processes": "1", "pin_bench.fresh_backend": "on"}
    with running([SERVERS[-1]], settings) as (cluster,), cluster.connect() as db:
        assert one(db, BACKEND) == "caller"


@on_linux
def test_the_worker_has_the_callers_cpus(server, db):
    cpu = max(os.sched_getaffinity(0))
    with server.connect() as caller, ThreadPoolExecutor() as pool:
        os.sched_setaffinity(caller.info.backend_pid, {cpu})
        caller.execute("SET pin_bench.fresh_backend = on")
        run = pool.submit(caller.execute, ENDLESS, [None])
        try:
            wait_until(lambda: db.execute(WORKERS).fetchall())
            assert os.sched_getaffinity(one(db, WORKERS)) == {cpu}
        finally:
            caller.cancel()
        assert isinstance(run.exception(), psycopg.errors.QueryCanceled)


@pytest.mark.parametrize("signal", ["pg_cancel_backend", "pg_terminate_backend"])
def test_the_worker_is_gone_before_its_table_is_unlocked(server, db, signal):
    db.execute("CREATE TABLE lent AS SELECT generate_series(1, 10000)")
    with server.connect() as caller, ThreadPoolExecutor() as pool:
        pid = caller.info.backend_pid
        caller.execute("SET pin_bench.fresh_backend = on")
        run = pool.submit(caller.execute, ENDLESS, ["lent"])
        wait_until(lambda: db.execute(WORKERS).fetchall())
        with db.transaction():
            db.execute(f"SELECT {signal}({pid}); LOCK lent")
            assert db.execute(WORKERS).fetchall() == []
            db.execute("DROP TABLE lent")
        assert isinstance(run.exception(), psycopg.errors.OperationalError)


def test_evicting_a_table_that_is_being_dropped(server, db):
    db.execute("CREATE TABLE doomed AS SELECT 1")
    oid = one(db, "SELECT 'doomed'::regclass::oid")
    with server.connect() as other, ThreadPoolExecutor() as pool:
        with db.transaction():
            db.execute("DROP TABLE doomed")
            call = pool.submit(other.execute, f"SELECT pin_bench_evict({oid})")
            wait_until(lambda: one(db, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
        assert isinstance(call.exception(), psycopg.errors.UndefinedTable)


def test_a_stock_server_locks_the_mapping(db):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    assert one(db, "SELECT pins_lock_mapping FROM pin_bench_info()") is True
    db.execute("SELECT pin_bench(layer => 'mapping', samples => 1)")
    assert notices == []


@on_linux
def test_a_coarse_clock_lengthens_the_samples():
    with running([SERVERS[-1]]) as (cluster,):
        library = cluster.folder / "coarse.so"
        compile_it = ["cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-", "-ldl"]
        subprocess.run(compile_it, input=COARSE_CLOCK, text=True, check=True)
        cluster.stop()
        cluster.wrapper = ["env", f"LD_PRELOAD={library}"]
        cluster.start()

        with cluster.connect() as db:
            for call in (
                "pin_bench_samples(1, layer => 'empty', ops => 10)",
                "pin_bench_samples(2000, layer => 'empty', shape => 'batch')",
                "pin_bench_refcount_samples(ops => 10)",
            ):
                assert one(db, f"SELECT min(ops * ns_per_op) FROM {call}") > 60 * 10_000
            db.execute("PREPARE brief AS SELECT")
            assert one(db, "SELECT min(ns) FROM pin_bench_query('brief', 100)") > 0
            assert one(db, "SELECT clock_ns FROM pin_bench_info()") > 0
