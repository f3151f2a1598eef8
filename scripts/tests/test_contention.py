"""pin_bench_contention() where one session is not enough, and the contention command."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg.rows import dict_row

from conftest import SERVERS
from in_process import measure, plan_for
from pin_bench.errors import BenchError
from pin_bench.experiments.contention import view
from pin_bench.experiments.contention.experiment import (
    FIXED_BUFFERS,
    MODEL_OPS,
    OPS,
    Contention,
)
from pin_bench.experiments.workers.team import (
    cpu_list,
    cpu_list_text,
    default_workers,
    is_disturbed,
)
from pin_bench.experiments.workers.team_view import placements
from pin_bench.output.context import cautions
from pin_bench.servers.base import FREE_WORKER_SLOTS
from pin_bench.servers.launcher import running
from pin_bench.servers.programs import die_with_parent
from support import one, wait_until

WORKERS = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pin_bench worker'"
SCRATCH_BUFFERS = "SELECT bufferid FROM pg_buffercache WHERE reltablespace = 9"
ENDLESS = "SELECT pin_bench_contention(%s, %s, %s, %s, sample_us => 1000000, samples => 600)"
ENDLESS_CROWD = "SELECT pin_bench_contention(8, connections => 8, samples => 10000)"
PATIENCE = 30  # seconds, for what takes milliseconds


def contend(db, **arguments):
    named = ", ".join(f"{name} => %({name})s" for name in arguments)
    cursor = db.cursor(row_factory=dict_row)
    return cursor.execute(f"SELECT * FROM pin_bench_contention({named})", arguments).fetchone()


def column(db, query, *parameters):
    return [row[0] for row in db.execute(query, parameters or None)]


def can_see_buffers(db):
    """A server built from source has no contrib modules."""
    if found := column(db, "SELECT 1 FROM pg_available_extensions WHERE name = 'pg_buffercache'"):
        db.execute("CREATE EXTENSION IF NOT EXISTS pg_buffercache")
    return bool(found)


def leftovers(db):
    """Workers, scratch pages and turns at the guard."""
    pages = column(db, SCRATCH_BUFFERS) if can_see_buffers(db) else []
    turns = column(db, "SELECT pid FROM pg_locks WHERE locktype = 'advisory'")
    return len(column(db, WORKERS)), len(pages), len(turns)


def segments(db):
    return Path(f"/proc/{db.info.backend_pid}/maps").read_text().count("/PostgreSQL.")


@contextmanager
def endless_run(server, db, workers=2, op="pin", buffers="hot", idle=0):
    """A call that is under way: its connection, its outcome and its workers' PIDs."""
    with closing(server.connect()) as leader, ThreadPoolExecutor(1) as pool:
        call = pool.submit(leader.execute, ENDLESS, [workers, op, buffers, idle])
        try:
            wait_until(lambda: len(column(db, WORKERS)) == workers + idle)
            yield leader, call, sorted(column(db, WORKERS))
        finally:
            if not call.done():
                leader.cancel()


@settings(max_examples=10)
@given(
    workers=st.integers(1, 4),
    op=st.sampled_from([op for op in OPS if op != "evict"]),
    buffers=st.sampled_from(["hot", "few", "own"]),
    connections=st.integers(0, 2),
    seed=st.integers(0, 2**32 - 1),
    samples=st.integers(1, 5),
)
def test_any_run_gives_a_consistent_row(db, workers, op, buffers, connections, seed, samples):
    asked = {"workers": workers, "op": op, "buffers": buffers, "connections": connections}
    row = contend(db, **asked, seed=seed, samples=samples, sample_us=500)

    asked["buffers"] = FIXED_BUFFERS.get(op, [buffers])[0]
    assert {name: row[name] for name in asked} == asked
    assert 1 <= len(row["ns_samples"]) <= samples
    assert row["ns_per_op"] == pytest.approx(pd.Series(row["ns_samples"]).median(), abs=0.002)
    assert row["ops_per_sec"] == pytest.approx(workers * 1e9 / row["ns_per_op"], rel=0.01, abs=1)
    assert 0 <= row["spread"] <= workers and 0 <= row["running"] <= workers
    assert row["oversubscribed"] == (workers > len(os.sched_getaffinity(0)))
    assert row["handoff_ns"] is None or (workers > 1 and not row["oversubscribed"])
    assert (row["model_pin_retries"] is not None) == (op in MODEL_OPS)
    assert leftovers(db) == (0, 0, 0)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_two_workers_time_a_handoff(db):
    # It is given up if either is kept waiting for its CPU.
    wait_until(lambda: contend(db, samples=1)["handoff_ns"])


def test_64_workers(db):
    row = contend(db, workers=64, buffers="own", samples=3)
    assert (row["workers"], row["oversubscribed"]) == (64, len(os.sched_getaffinity(0)) < 64)
    assert row["ops_per_sec"] > 0
    assert leftovers(db) == (0, 0, 0)


@pytest.mark.parametrize(("buffers", "expected"), [("hot", 1), ("few", 4), ("own", 6)])
def test_workers_pin_the_buffers_asked_for(server, db, buffers, expected):
    if not can_see_buffers(db):
        pytest.skip("needs pg_buffercache")
    # The leader has one pin on each target, so a second is a worker's.
    pinned = f"{SCRATCH_BUFFERS} AND pinning_backends > %s"
    used = set()
    with endless_run(server, db, 6, "lock", buffers):
        targets = column(db, pinned, 0)
        wait_until(lambda: used.update(column(db, pinned, 1)) or len(used) == expected)
    assert used == set(targets)
    # No two headers are neighbours in the CPU's cache.
    assert all(abs(a - b) >= 4 for a in targets for b in targets if a != b)


def test_workers_are_bound_to_cpus_in_turn(server, db):
    cpus = column(db, "SELECT cpu FROM pin_bench_cpus()")
    assert set(cpus) == os.sched_getaffinity(0)
    with endless_run(server, db, workers=3) as (_, _, pids):
        bound = sorted([*os.sched_getaffinity(pid)] for pid in pids)
    assert bound == sorted([cpu] for cpu in (cpus * 3)[:3])


def test_cancelling_the_leader_ends_every_worker(server, db):
    with endless_run(server, db, workers=8, op="lwlock_exclusive", idle=2) as (leader, call, _):
        leader.cancel()
        assert isinstance(call.exception(PATIENCE), psycopg.errors.QueryCanceled)
        assert leftovers(db) == (0, 0, 0)
        assert contend(leader, samples=1)["ops_per_sec"] > 0


def test_terminating_the_leader_ends_every_worker(server, db):
    with endless_run(server, db, workers=3, idle=1) as (leader, call, _):
        db.execute("SELECT pg_terminate_backend(%s)", [leader.info.backend_pid])
        assert isinstance(call.exception(PATIENCE), psycopg.errors.AdminShutdown)
        wait_until(lambda: leftovers(db) == (0, 0, 0))


@pytest.mark.parametrize(
    ("stop", "victim", "cause"),
    [
        ("pg_terminate_backend", 0, "administrator command"),
        ("pg_terminate_backend", -1, "administrator command"),
        ("pg_cancel_backend", 1, "user request"),
    ],
)
def test_a_stopped_worker_ends_the_call_with_its_cause(server, db, stop, victim, cause):
    with endless_run(server, db, idle=1) as (_, call, pids):
        db.execute(f"SELECT {stop}(%s)", [pids[victim]])
        with pytest.raises(psycopg.Error, match=rf"pin_bench worker \d failed: .*{cause}"):
            call.result(PATIENCE)
    assert leftovers(db) == (0, 0, 0)


def test_a_worker_that_cannot_start_ends_the_call(server, db):
    contend(db, samples=1)  # so that the leader has the library
    (library,) = server.installation.bin.parent.rglob("pin_bench.so")
    logged = server.log.stat().st_size
    hidden = library.rename(library.with_suffix(".hidden"))
    try:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="could not start"):
            contend(db, workers=32)
    finally:
        hidden.rename(library)
    assert leftovers(db) == (0, 0, 0)

    # A signal could have found one of them exiting, and so have crashed the server.
    log = server.log.read_bytes()[logged:]
    assert log.count(b"could not access file") == 32 and b"administrator command" not in log


def test_a_call_can_be_cancelled_while_its_workers_start(db):
    contend(db, samples=1)
    before = segments(db)
    for milliseconds in (1, 2, 4, 8, 16):
        with pytest.raises(psycopg.errors.QueryCanceled), db.transaction():
            db.execute(f"SET LOCAL statement_timeout = {milliseconds}; {ENDLESS_CROWD}")
        assert leftovers(db) == (0, 0, 0)
    assert segments(db) == before


def test_a_sample_that_a_worker_missed_is_never_passed_off(db):
    """Beside a rival for its CPU, a worker's samples are either fewer or marked."""
    cpu = min(os.sched_getaffinity(0))
    with subprocess.Popen(["sh", "-c", "while :; do :; done"], preexec_fn=die_with_parent) as rival:
        try:
            os.sched_setaffinity(rival.pid, {cpu})
            row = contend(db, workers=1, cpus=f"{{{cpu}}}", samples=200)
        finally:
            rival.kill()
    assert len(row["ns_samples"]) < 200 or is_disturbed(row)


def test_many_calls_leak_nothing(server_name, db):
    calls = """
        SELECT count(CASE WHEN n %% 4 = 0
            THEN (pin_bench_visibility(
                count_lookups => false, sample_us => 100, samples => 1)).workers
            ELSE (pin_bench_contention(
                1, (ARRAY['pin', 'lock', 'lwlock'])[n %% 4], seed => n,
                sample_us => 100, samples => 1)).workers END)
        FROM generate_series(1, %s) n
    """

    def held_after(times):
        assert db.execute(calls, [times], prepare=False).fetchone() == (times,)
        return segments(db), one(db, "SELECT sum(used_bytes) FROM pg_backend_memory_contexts")

    held_after(4)  # fills the backend's caches
    mapped, memory = held_after(4)
    mapped_later, memory_later = held_after(1000 if server_name == SERVERS[-1] else 20)
    assert mapped_later == mapped
    assert memory_later < memory + 16_384
    assert leftovers(db) == (0, 0, 0)


def test_small_server_and_standby(server_name):
    small = {"max_worker_processes": "4", "shared_buffers": "2MB"}
    with running([server_name], small) as (server,):
        with server.connect() as db:
            # The logical replication launcher has the fourth slot.
            with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match="at least 5"):
                contend(db, workers=4)
            with pytest.raises(psycopg.Error, match="max_worker_processes"):
                contend(db, workers=1, connections=3)
            for _ in range(3):
                assert contend(db, workers=3, samples=1)["workers"] == 3

            with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match="can spare"):
                contend(db, workers=129, op="evict")

            db.execute("CREATE TABLE cached AS SELECT generate_series(1, 5000) n")
            assert contend(db, op="evict", samples=5)["misses"] == 1
            (scan,) = one(db, "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) TABLE cached")
            assert (scan["Plan"]["Shared Read Blocks"], scan["Plan"]["Actual Rows"]) == (23, 5000)
            assert leftovers(db) == (0, 0, 0)

        server.stop()
        (server.data / "standby.signal").touch()
        server.start()
        with server.connect() as db:
            wait_until(lambda: one(db, "SELECT pg_is_in_recovery()"))
            assert one(db, FREE_WORKER_SLOTS) == 3
            for op in ("lsn", "snapshot_rebuilt"):
                assert contend(db, op=op, samples=1)["ops_per_sec"] > 0
            query = "SELECT ops_per_sec > 0 FROM pin_bench_visibility(count_lookups => false)"
            assert one(db, query)


@given(st.integers(1, 1024))
def test_default_workers_run_from_one_to_all_cpus(cpus):
    counts = default_workers(cpus)
    assert counts == sorted(set(counts))
    assert (counts[0], counts[-1]) == (1, cpus) and len(counts) <= 6


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 8)), min_size=1))
def test_cpu_list_reads_ranges_in_order(spans):
    text = ", ".join(f"{first}-{first + more}" if more else str(first) for first, more in spans)
    cpus = [cpu for first, more in spans for cpu in range(first, first + more + 1)]
    assert cpu_list(text) == sorted(set(cpus), key=cpus.index)
    assert cpu_list(cpu_list_text(cpu_list(text))) == cpu_list(text)


@pytest.mark.parametrize("name", ["contention", "visibility"])
def test_cpus_are_part_of_the_work(name):
    assert plan_for(name).parameters == {}
    assert plan_for(name, "--cpus", "None").parameters == {"cpus": "none"}
    assert plan_for(name, "--cpus", "8 0,1,2-3").parameters == {"cpus": "8,0-3"}


@pytest.mark.parametrize("text", ["", "3-1", "-1", "a", "1-2-3", "5000"])
def test_cpu_list_refuses(text):
    with pytest.raises(BenchError):
        cpu_list(text)


@pytest.mark.parametrize(
    ("attempts", "kept"), [([2], 2), ([1, 1.99], 1.99), ([0.1, 1.9, 0.5], 1.9)]
)
def test_a_disturbed_turn_is_taken_again_and_the_best_kept(attempts, kept):
    session = Mock()
    fetch = session.call
    fetch.side_effect = [[{"workers": 2, "oversubscribed": False, "running": n}] for n in attempts]
    assert Contention().call(session, "function", {})["running"] == kept
    assert fetch.call_count == len(attempts)


@pytest.mark.parametrize(
    ("ops", "option", "value"),
    [("pin", "--connections", 9), ("evict,snapshot", "--buffers", "few")],
)
def test_an_option_that_no_op_takes_is_refused(ops, option, value):
    with pytest.raises(BenchError, match=option):
        plan_for("contention", "--ops", ops, option, value)


@given(near=st.integers(3, 12), far=st.integers(3, 12), distance=st.floats(1, 10))
def test_placements_are_split_only_when_they_differ(near, far, distance):
    handoffs = [30.0] * near + [30 * distance] * far
    samples = pd.DataFrame({"workers": [2] * len(handoffs) + [1], "handoff_ns": [*handoffs, None]})
    sizes = [len(part) for part in placements(samples)]
    assert sizes == ([near + far] if 30 * distance < 45 else [near, far])


def test_command_and_report(cli, tmp_path):
    crowd = len(os.sched_getaffinity(0)) + 1
    options = ["--ops", "LSN, lsn_model", "--workers", f"1,{crowd}", "--rounds", 2]
    done = cli("contention", "--server", 18, *options, "--out", "run")
    said = " ".join(done.stdout.split())
    assert "as long as without checksums" in said
    assert "A model, not the server" in said
    assert f"Oversubscribed at {crowd} workers" in said

    table = pd.read_csv(tmp_path / "run/results.csv")
    assert sorted(table["checksums"]) == ["any", "any", "off", "off", "on", "on"]
    # What the report contrasts was measured side by side, though on two clusters.
    turns = pd.read_csv(tmp_path / "run/samples.csv").drop_duplicates(
        ["round", "workers", "checksums"]
    )
    assert list(turns["workers"]) == 2 * (3 * [1] + 3 * [crowd])
    assert table["oversubscribed"].equals(table["workers"] == crowd)
    assert table["model_pin_retries"].notna().equals(table["op"] == "lsn_model")
    assert (table["ops_per_sec"] * table["ns_per_op"] / 1e9).round(2).eq(table["workers"]).all()
    topology = json.loads((tmp_path / "run/run.json").read_text())["notes"]["topology"]["18"]
    assert {cpu["cpu"] for cpu in topology} == os.sched_getaffinity(0)

    (tmp_path / "run/model.svg").unlink()
    assert cli("report", "run").stdout == done.stdout
    assert (tmp_path / "run/model.svg").exists()


@pytest.mark.parametrize(
    ("command", "checksums"),
    [
        ("contention", ["on", "off"]),
        ("contention --set data_checksums=off", ["any"]),
        ("contention --server host=/somewhere", ["any"]),
        ("compare 17 18 --experiment contention", ["on", "off"]),
        ("compare 18 18 --experiment contention --set 2:data_checksums=off", ["any"]),
        ("compare 18 host=/somewhere --experiment contention", ["any"]),
    ],
)
def test_checksums_are_contrasted_unless_the_user_chose_them(command, checksums):
    cells = plan_for(*command.split(), "--ops", "lsn", "--workers", "1").cells
    assert [cell.checksums for cell in cells] == checksums


def test_server_given_by_connection_string(newest, tmp_path):
    results = measure("contention", newest, tmp_path / "run", "--ops", "lsn,snapshot")
    assert "max_worker_processes leaves only 7 worker slots" in " ".join(cautions(results))

    def findings():
        return " ".join(view.page(results).findings)

    assert "nothing to contrast: this server has them on" in findings()
    results.servers[0].settings["wal_log_hints"] = "on"
    assert "nothing to contrast: with wal_log_hints on" in findings()
    results.servers[0].version_num = 190000
    assert "nothing to contrast: from 19 on" in findings()

    with pytest.raises(BenchError, match="max_worker_processes"):
        measure("contention", newest, tmp_path / "refused", "--ops", "pin", "--workers", "1,20")
    with pytest.raises(BenchError, match=r"--cpus names 1020-1023, but .* can run only on \d"):
        measure("contention", newest, tmp_path / "refused", "--cpus", "1020-1023")
