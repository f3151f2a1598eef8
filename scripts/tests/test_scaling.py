"""The experiment `scaling`, and pgbench as a load, on real servers."""

import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from in_process import address, measure, plan_for, planned, run_schemas
from pin_bench.errors import BenchError
from pin_bench.experiments.scaling import scan
from pin_bench.measure import pgbench
from pin_bench.measure.schema import Schema
from pin_bench.servers.base import Session
from pin_bench.servers.launcher import running
from support import one, wait_until

SMALL = ["--scales", "1,2", "--rows", "1050", "--duration", "0.05", "--selectivity", "10"]


def test_every_workload_on_every_version(server, db, tmp_path):
    db.execute("CREATE TABLE pgbench_history AS SELECT 1 AS mine")
    results = measure("scaling", server, tmp_path / "out", *SMALL, "--clients=2", "--workers=2")
    assert db.execute("TABLE pgbench_history").fetchall() == [(1,)]
    db.execute("DROP TABLE pgbench_history")

    variants = ["cheap-10", "costly-10", "fits", "fits-async", "fits-sync"]
    assert list(results.table["variant"]) == variants
    assert [entry.reason.partition(";")[0] for entry in results.run.skipped] == 3 * [
        "the data does not exceed shared_buffers"
    ]
    waits = results.waits.groupby("variant")["sightings"].sum()
    assert len(waits) == len(variants)
    assert (waits > 0).all()
    assert run_schemas(server) == []


@pytest.fixture
def schema(newest):
    with running([address(newest)]) as (server,):
        schema = Schema(server)
        schema.create()
        yield schema


def test_a_schemas_connection_sees_no_other_table(newest, schema):
    with newest.connect() as db, schema.connect() as ours:
        db.execute("CREATE TABLE pgbench_history ()")
        with pytest.raises(psycopg.errors.UndefinedTable):
            ours.execute("TRUNCATE pgbench_history")
        db.execute("DROP TABLE pgbench_history")


def run_load(schema, *load):
    with schema.connect() as watcher:
        return pgbench.run(schema, watcher, pgbench.Load(*load), 1, "testing")


def test_waits_show_what_clients_queue_on(schema):
    """The clients are held up until the one sample of a very short run has been taken."""

    def execute(query, *parameters):
        if query is not pgbench.WAITS or not db.execute(query, *parameters).fetchall():
            return db.execute(query, *parameters)
        queued = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory'"
        wait_until(lambda: one(db, queued) == 4)
        sample = db.execute(query, *parameters)
        db.execute("SELECT pg_advisory_unlock(1)")
        return sample

    with schema.connect() as db:
        db.execute("SELECT pg_advisory_lock(1)")
        load = pgbench.Load("SELECT pg_advisory_xact_lock(1)", 4, 1e-9)
        done = pgbench.run(schema, SimpleNamespace(execute=execute), load, 1, "testing")
    assert done.waits == {"Lock:advisory": 4}


def test_settings_reach_the_clients(schema):
    with schema.connect() as db:
        db.execute("CREATE TABLE seen (setting text)")
        script = "INSERT INTO seen SELECT current_setting('my.setting')"
        done = run_load(schema, script, 2, 0.05, {"my.setting": "a b\\c"})
        rows = db.execute("SELECT setting, count(*) FROM seen GROUP BY 1").fetchall()
    assert rows == [("a b\\c", done.transactions)]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("SELECT 1 / 0", "client . script 0 aborted.*division by zero"),
        ("SELECT pg_terminate_backend(pg_backend_pid())", "while testing"),
        (
            "DO $$BEGIN RAISE serialization_failure; END$$",
            "failed transactions|could not serialize|serialization_failure",
        ),
    ],
)
def test_a_failed_client_is_an_error(schema, script, message):
    with pytest.raises(BenchError, match=message):
        run_load(schema, script, 2, 0.05)


@given(rows=st.integers(1, 700), percent=st.integers(1, 100), name=st.sampled_from([*scan.FILTERS]))
def test_a_scan_selects_its_share(schema, rows, percent, name):
    scan.create_table(schema, rows)
    with schema.connect(scan.settings(0)) as db:
        right = sum(c1 % 100 < percent for c1 in range(rows))
        assert db.execute(scan.query(name, percent)).fetchone() == (right,)
        scan.check(db, scan.query(name, percent), 0, rows, percent, "the scan")
        with pytest.raises(BenchError, match=f"selected {right} rows"):
            scan.check(db, scan.query(name, percent), 0, rows + 100, percent, "the scan")
        db.execute("DROP TABLE wide")


def test_a_warm_start_maps_the_whole_pool(server):
    def mapped_kb(connection):
        status = Path(f"/proc/{connection.info.backend_pid}/status").read_text()
        return int(status.partition("RssShmem:")[2].split()[0])

    options = " ".join(f"-c{name}={value}" for name, value in pgbench.warm_start(server, 1).items())
    with server.connect() as cold, psycopg.connect(address(server), options=options) as warm:
        assert mapped_kb(cold) < 8 * server.info["shared_buffers"] <= mapped_kb(warm)


def test_a_warm_start_keeps_the_users_libraries():
    server = SimpleNamespace(throwaway=True, settings={"session_preload_libraries": "mine"})
    assert pgbench.warm_start(server, 1)["session_preload_libraries"] == "mine,pin_bench"
    assert pgbench.warm_start(server, 30) == {}


def test_more_workers_than_can_start_are_skipped(newest, tmp_path):
    options = ["--workloads=parallel-scan", "--filters=cheap", "--workers=7,8", *SMALL]
    results = measure("scaling", newest, tmp_path / "out", *options)
    assert list(results.table["workers"]) == [7]
    assert [entry.cell.split()[-1] for entry in results.run.skipped] == ["workers=8"]


def test_a_scan_starts_with_its_table_cached(newest):
    experiment, (cell, *_) = planned("scaling", "--workloads=parallel-scan", *SMALL, "--rows=60000")
    with running([address(newest)]) as (server,), closing(Session(server)) as session:
        experiment.prepare([server], [cell], 60)
        ((schema,),) = run_schemas(newest)
        session.connection.execute("SELECT pin_bench_evict(%s::regclass)", [f"{schema}.wide"])
        experiment.measure(session, cell, 1)
        session.connection.execute(f"PREPARE q AS SELECT count(*) FROM {schema}.wide")
        assert one(session.connection, "SELECT buffer_reads FROM pin_bench_query('q', 1)") == 0


def test_missing_workers_are_an_error(schema):
    scan.create_table(schema, 1000)
    with (
        schema.connect(scan.settings(2) | {"max_parallel_workers": "1"}) as db,
        pytest.raises(BenchError, match="got 1 of its 2 workers"),
    ):
        scan.check(db, scan.query("cheap", 10), 2, 1000, 10, "the scan")


def test_a_full_disk_is_refused_before_loading(newest, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=2**30)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(BenchError, match=r"needs 16,[0-9]+ MB .* has 1,024 MB free; lower"):
        measure("scaling", newest, tmp_path / "out", "--workloads=reads", "--scales=300,1000")
    assert run_schemas(newest) == []


def test_cells_follow_the_options():
    options = ["--scales=300,1000", "--rows=30000k", "--clients=256,1", "--workers=0,8"]
    plan = plan_for("scaling", *options, "--selectivity=1,10,25")
    cells = plan.cells
    assert len(set(cells)) == 2 * 2 + 4 * 2 + 6 * 2
    assert {plan.settings(c)["fsync"] for c in cells if c.workload == "writes"} == {"on"}
    assert all(int(plan.settings(c)["max_connections"]) > 256 for c in cells)


@pytest.mark.parametrize("option", ["--scales=4,20", "--rows=5000", "--duration=3"])
def test_work_names_what_the_cells_do_not(option):
    assert plan_for("scaling", option).parameters != plan_for("scaling").parameters


def test_command_and_report(cli, tmp_path):
    options = [
        "--workloads=reads,parallel-scan",
        "--filters=cheap",
        "--clients=1,2",
        "--workers=0,1",
    ]
    options += [*SMALL, "--set=shared_buffers=20MB", "--rounds=2", "--out=out"]
    printed = cli("scaling", "--server=18", *options).stdout
    assert max(map(len, printed.splitlines())) <= 72

    table = pd.read_csv(tmp_path / "out/scaling.csv")
    assert list(table["variant"]) == 2 * ["cheap-10"] + 2 * ["exceeds"] + 2 * ["fits"]
    assert list(table["tps"] * table["ns_per_op"]) == pytest.approx(6 * [1e9])
    waits = pd.read_csv(tmp_path / "out/waits.csv")
    shares = waits.groupby(["variant", "clients", "workers"])["share"].sum()
    assert list(shares) == pytest.approx(6 * [1])
    assert cli("report", "out").stdout == printed
