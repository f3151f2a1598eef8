"""The series under stress: many backends on a tiny pool, with the races' windows held open."""

import itertools
import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
import pytest

import patched
from pin_bench.patching.tree import BUFMGR
from pin_bench.servers.cluster import Cluster
from pin_bench.servers.launcher import running
from support import one, wait_until

pytestmark = pytest.mark.slow

SETTINGS = {"shared_buffers": "96", "max_standby_streaming_delay": "-1"}
READERS = 5
PAGES = 80
ACCOUNTS = 1500
TROUBLE = ("TRAP:", "PANIC:", "terminated by signal", "leak", "was not closed")


def fill(db, table, pages):
    """One row a page, which says where it is."""
    db.execute(
        f"INSERT INTO {table} SELECT ('{table}'::regclass::oid::bigint << 32) + block, '' "
        f"FROM generate_series(0, {pages - 1}) AS block"
    )


def create(db, table, pages):
    db.execute(f"CREATE TABLE {table} (mark bigint, filler char(900)) WITH (fillfactor = 10)")
    fill(db, table, pages)


def check(db, table, rng):
    db.execute("SELECT check_pages(%s, 200, %s)", [table, rng.randrange(2**31)])


def read(db, rng):
    check(db, rng.choice(["a", "b"]), rng)


def read_past_the_end(db, rng):
    """A read that fails leaves an invalid buffer with the right tag, and a hint to it."""
    with suppress(psycopg.errors.DataCorrupted):
        db.execute("SELECT check_block('a', %s)", [PAGES])
        raise AssertionError("wrong page for a block that does not exist")
    time.sleep(0.002)


def truncate(db, rng):
    db.execute("TRUNCATE emptied")
    fill(db, "emptied", 12)
    check(db, "emptied", rng)


def drop(db, rng):
    create(db, "dropped", 12)
    check(db, "dropped", rng)
    db.execute("DROP TABLE dropped")


def update_and_vacuum(db, rng):
    """FREEZE makes VACUUM wait for its cleanup locks."""
    first = rng.randrange(ACCOUNTS - 100)
    db.execute(
        "UPDATE accounts SET balance = balance + CASE id %% 2 WHEN 0 THEN 1 ELSE -1 END "
        "WHERE id >= %s AND id < %s",
        [first, first + 100],
    )
    db.execute("VACUUM (FREEZE, INDEX_CLEANUP on, TRUNCATE off) accounts, a")


def audit(db, rng):
    db.execute("SET enable_seqscan = off")
    query = "SELECT count(*), sum(balance) FROM accounts WHERE id >= 0"
    assert db.execute(query).fetchone() == (ACCOUNTS, 0)
    check(db, "a", rng)


def replay(db, rng):
    """A round counts only if the standby has moved on."""
    before = one(db, "SELECT pg_last_wal_replay_lsn()")
    time.sleep(0.02)
    return one(db, "SELECT pg_last_wal_replay_lsn()") != before


@contextmanager
def standby_of(primary):
    settings = SETTINGS | {"primary_conninfo": f"host='{primary.folder}' user=postgres"}
    standby = Cluster("standby", primary.installation, primary.folder.with_name("s"), settings)
    primary.stop()
    subprocess.run(["cp", "-a", primary.data, standby.data], check=True)
    (standby.data / "standby.signal").touch()
    primary.start()
    try:
        standby.start()
        yield standby
    finally:
        standby.close()


def run_together(jobs, rounds):
    """Until each job has run so often. Returns the failures, of which the first ends the run."""
    done = [0] * len(jobs)
    failed = threading.Event()
    deadline = time.monotonic() + 300

    def repeat(seed):
        cluster, job = jobs[seed]
        rng = random.Random(seed)
        try:
            with cluster.connect() as db:
                db.execute("SET statement_timeout = '60s'")
                while min(done) < rounds and not failed.is_set():
                    assert time.monotonic() < deadline
                    done[seed] += job(db, rng) is not False
        except (psycopg.Error, AssertionError) as error:
            failed.set()
            return [f"{job.__name__} on {cluster.label}: {error}"]
        return []

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(itertools.chain(*pool.map(repeat, range(len(jobs)))))


def set_up(primary):
    with primary.connect() as db:
        for table, pages in (("a", PAGES), ("b", PAGES), ("emptied", 1)):
            create(db, table, pages)
        db.execute("CREATE TABLE accounts (id int PRIMARY KEY, balance int)")
        db.execute(f"INSERT INTO accounts SELECT generate_series(0, {ACCOUNTS - 1}), 0")


def run_on_both(primary, standby, rounds):
    jobs = [(primary, job) for job in (truncate, drop, update_and_vacuum, read_past_the_end)]
    jobs += [(standby, replay)]
    for cluster in (primary, standby):
        jobs += [(cluster, job) for job in [read] * READERS + [audit]]
        with cluster.connect() as db:
            db.execute("SELECT widen_races()")
    if faults := run_together(jobs, rounds):
        return faults

    with primary.connect() as source, standby.connect() as db:
        end = one(source, "SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: one(db, "SELECT pg_last_wal_replay_lsn() >= %s", end))
        audit(db, random.Random(0))
    standby.stop()
    primary.stop()
    return []


def stress(changes, rounds):
    """What went wrong, for clients or in the logs."""
    with running([patched.spec("primary", changes)], SETTINGS) as (primary,):
        patched.add_walreceiver(primary.installation, changes)
        set_up(primary)
        with standby_of(primary) as standby:
            try:
                faults = run_on_both(primary, standby, rounds)
            except psycopg.Error as error:  # backends race as soon as they connect
                faults = [str(error)]
            logs = [cluster.log.read_text(errors="replace") for cluster in (primary, standby)]
    lines = "".join(logs).splitlines()
    return faults + [line for line in lines if any(sign in line for sign in TROUBLE)]


def test_every_read_gets_its_own_page():
    assert stress(patched.series(), rounds=40) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("if (likely(BufferTagsEqual(&tag, &buf->tag)))", "if (true)"),
        ("(state & (BM_VALID | BM_LOCKED)) != BM_VALID", "state & BM_LOCKED"),
    ],
    ids=["does not compare again", "pins an invalid buffer"],
)
def test_a_planted_bug_is_caught(right, wrong):
    bufmgr = patched.series()[BUFMGR]
    assert bufmgr.count(right) == 1
    changes = patched.series() | {BUFMGR: bufmgr.replace(right, wrong)}

    faults = "\n".join(stress(changes, rounds=40))
    assert "wrong page" in faults or "TRAP:" in faults
