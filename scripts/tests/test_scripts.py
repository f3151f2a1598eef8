"""--script: the user's own pgbench scripts."""

import math
from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from in_process import address, measure, planned, run_schemas
from pin_bench import api
from pin_bench.errors import BenchError
from pin_bench.experiments.scripts import load
from pin_bench.measure import pgbench
from pin_bench.servers.base import Session

QUICK = ["--clients=2", "--duration=0.05"]


def measure_script(cluster, folder, script, *options, name="scaling", **more):
    (folder / "my@script.sql").write_bytes(script.encode())
    own = ["--script", folder / "my@script.sql", "--allow-writes", *QUICK]
    return measure(name, cluster, folder / "out", *own, *options, **more)


@given(st.lists(st.integers(0, 50), min_size=1), st.sampled_from([50, 99]))
def test_percentiles_agree_with_numpy(latencies, percent):
    right = np.percentile(latencies, percent, method="inverted_cdf")
    assert pgbench.percentile(Counter(latencies), percent) == 1000 * right


def test_a_script_as_people_save_it(server, tmp_path):
    script = "\ufeff-- mine\r\n\\set n \\\r\n random(1, 9)\r\n\\sleep 2 ms\r\nselect :n\r\n"
    (row,) = measure_script(server, tmp_path, script).table.to_dict("records")
    assert (row["variant"], row["clients"], row["wrote"]) == ("my_script", 2, 0)
    assert 2e6 <= row["latency_p50_ns"] <= row["latency_p99_ns"] < math.inf
    assert row["ns_per_op"] >= 1e6
    assert run_schemas(server) == []


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("select 1;\n\\sett n 1", r"my_script\.sql:2: invalid command"),
        ("select * from missing", "add --setup"),
        ("\\set n 1\n-- nothing\n\\sleep 1", "has no SQL"),
        ("select pg_sleep(1e6)", "did not end in 0.3 s"),
    ],
)
def test_a_bad_script_is_named(newest, tmp_path, script, message):
    with pytest.raises(BenchError, match=message):
        measure_script(newest, tmp_path, script, time_limit=0.3)
    assert run_schemas(newest) == []


def test_writes_on_a_users_server_are_reported(newest, tmp_path):
    with newest.connect() as db:
        db.execute("CREATE TABLE theirs (id int)")
        measure_script(newest, tmp_path, "insert into theirs values (1)", name="queries")
        db.execute("DROP TABLE theirs")
    assert "Data changed while my_script ran" in " ".join(api.report(tmp_path / "out").split())


def test_a_long_run_logs_a_sample(newest, tmp_path, monkeypatch):
    runs, run = [], pgbench.run
    monkeypatch.setattr(load, "LOGGED_TRANSACTIONS", 1)
    monkeypatch.setattr(pgbench, "run", lambda *given: runs.append(run(*given)) or runs[-1])
    measure_script(newest, tmp_path, "select 1", "--duration=0.2")
    assert runs[-1].latencies.total() < runs[-1].transactions / 2


def test_every_turn_starts_from_the_set_ups_data(server, tmp_path):
    (tmp_path / "setup.sql").write_text("CREATE TABLE marks (id int)")
    (tmp_path / "add.sql").write_text("insert into marks values (1)")
    # It fails if it meets a row.
    (tmp_path / "check.sql").write_text("select 1 / (count(*) = 0)::int from marks")
    experiment, cells = planned(
        "scaling", "--script", tmp_path, "--setup", tmp_path / "setup.sql", *QUICK
    )
    try:
        experiment.prepare([server], cells, 60)
        with closing(Session(server)) as session:
            wrote = [experiment.measure(session, cell, 1).facts["wrote"] for cell in cells]
        assert wrote == [1, 0]
    finally:
        with server.connect() as db:
            db.execute(f"DROP DATABASE IF EXISTS {load.COPY} WITH (FORCE)")
            for (schema,) in run_schemas(server):
                db.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.mark.slow
def test_a_comparison_shows_each_servers_latency(cli, newest, tmp_path):
    (tmp_path / "s.sql").write_text("select pg_sleep(current_setting('my.pause')::float)")
    options = ["--script=s.sql", "--allow-writes", "--set=1:my.pause=0", "--set=2:my.pause=0.004"]
    options += [*QUICK, "--variants=primary-key", "--rounds=2", "--out=out"]
    printed = cli("compare", *[address(newest)] * 2, "--experiment=queries", *options).stdout
    table = pd.read_csv(tmp_path / "out/compare.csv").set_index("variant")
    assert table["candidate_latency_p50_ns"]["s"] >= 4e6
    assert math.isnan(table["baseline_latency_p99_ns"]["primary-key"])
    assert f"{table['candidate_latency_p99_ns']['s'] / 1e6:.3f}" in printed
