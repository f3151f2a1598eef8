"""The experiment `queries`, on real servers."""

import re
import signal
import subprocess
import threading
from contextlib import closing

import pandas as pd
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conftest import DRIVER
from in_process import address, measure, plan_for, planned, run_schemas
from pin_bench import api
from pin_bench.errors import BenchError
from pin_bench.experiments.queries import view, workloads
from pin_bench.experiments.queries.experiment import Queries
from pin_bench.measure import pgbench
from pin_bench.measure.clients import run_client
from pin_bench.measure.schema import Schema
from pin_bench.servers.base import Session
from pin_bench.servers.launcher import running
from support import one, wait_until


def test_counts_on_every_version(server, tmp_path):
    variants = [*workloads.VARIANTS["backward-scan"], "primary-key", "merge-append-20"]
    variants += ["nested-loop-12", "read-stream-seq", "read-stream-bitmap"]
    variants += workloads.VARIANTS["hot-page"]
    options = ["--variants", ",".join(variants), "--clients", "2", "--duration", "0.05"]
    results = measure("queries", server, tmp_path / "out", *options)
    table = results.table.set_index("variant")
    major = server.info["version_num"] // 10000

    hits = [table["buffer_hits"][name] for name in workloads.VARIANTS["backward-scan"]]
    assert hits == ([18, 18, 1915, 1915] if major >= 18 else [18, 24, 1915, 2189])
    assert table["buffer_hits"]["primary-key"] == 3

    held = table["pins_held"]
    assert (held["primary-key"], held["merge-append-20"], held["nested-loop-12"]) == (1, 20, 12)

    streams = table[table.index.str.startswith("read-stream")]
    assert len(streams) == (2 if major >= 18 else 1 if major == 17 else 0)
    assert (streams["buffer_reads"] > 700).all()
    assert (streams["pins_peak"] > 8).all()
    assert (table.drop(streams.index)["buffer_reads"] == 0).all()

    assert table["clients"]["checksums-on"] == 2
    skipped = {entry.cell.split()[1]: entry.reason for entry in results.run.skipped}
    assert skipped["variant=checksums-off"] == "the server has checksums on"
    assert run_schemas(server) == []


def test_pins_of_other_sessions_are_not_counted(server, db):
    """The other session takes its pin after the count has begun."""
    db.execute("CREATE TABLE mine AS SELECT 1 AS id; CREATE TABLE theirs AS SELECT 1 AS id")
    db.execute("PREPARE q AS SELECT (SELECT id FROM mine) FROM pg_advisory_xact_lock(6)")
    held = []
    count = threading.Thread(
        target=lambda: held.extend(db.execute("SELECT pins_peak FROM pin_bench_query_pins('q')"))
    )
    with server.connect() as other, other.transaction():
        other.execute("SELECT pg_advisory_lock(6)")
        count.start()
        wait_until(lambda: one(other, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
        other.execute("DECLARE c CURSOR FOR SELECT * FROM theirs; FETCH c")
        other.execute("SELECT pg_advisory_unlock(6)")
        count.join()
    db.execute("DROP TABLE mine, theirs")
    assert held == [(1,)]


def test_a_timeout_ends_a_timed_query(db):
    db.execute("PREPARE q AS SELECT count(*) FROM pg_class a, pg_class b, pg_class c, pg_class d")
    db.execute("SET statement_timeout = '30ms'")
    for function in ("pin_bench_query", "pin_bench_query_pins"):
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.execute(f"SELECT * FROM {function}('q')")


@given(tables=st.integers(1, 30), rows=st.integers(1, 200))
def test_pins_held_is_the_number_of_open_scans(newest, tables, rows):
    """Each table is one page, and its scan stays on it while the next table's runs."""
    with newest.connect() as db, db.transaction(force_rollback=True):
        query = "SELECT 1"
        for table in range(tables):
            size = rows if table == tables - 1 else 1
            db.execute(f"CREATE TABLE t{table} AS SELECT generate_series(1, {size}) AS id")
            query = f"SELECT ({query} WHERE t{table}.id > 0) FROM t{table}"
        db.execute(f"PREPARE q AS {query}")
        assert db.execute("SELECT pins_peak FROM pin_bench_query_pins('q')").fetchone() == (tables,)


@pytest.fixture
def prepared(newest):
    """The point lookup, loaded and ready to measure."""
    experiment, cells = planned("queries", "--workloads", "point-lookup")
    with running([address(newest)]) as (server,):
        experiment.prepare([server], cells, 60)
        ((schema,),) = run_schemas(newest)
        with server.connect() as connection, closing(Session(server)) as session:
            connection.execute(f"SET search_path = {schema}")
            yield connection, lambda: experiment.measure(session, cells[0], 1)


def test_a_changed_plan_is_an_error(prepared):
    connection, take_turn = prepared
    connection.execute("ALTER TABLE pgbench_accounts DROP CONSTRAINT pgbench_accounts_pkey")
    with pytest.raises(BenchError, match=r"point-lookup .* is Seq Scan, not the intended Index"):
        take_turn()


def test_a_lost_row_is_an_error(prepared):
    connection, take_turn = prepared
    assert take_turn().facts["rows"] == 1
    connection.execute("DELETE FROM pgbench_accounts WHERE aid = 50000")
    with pytest.raises(BenchError, match="gave 0 rows, not 1"):
        take_turn()


def test_a_wrong_answer_is_an_error(newest, tmp_path, monkeypatch):
    monkeypatch.setattr(workloads, "follow", lambda link, steps: 0)
    with pytest.raises(BenchError, match=r"nested-loop-2 .* wrong answer: row 1 is \(1, 18481\)"):
        measure("queries", newest, tmp_path / "out", "--variants", "nested-loop-2")
    assert run_schemas(newest) == []


@pytest.fixture
def precious(newest):
    """A table of the user's, which must come through unchanged."""
    with newest.connect() as db:
        db.execute("CREATE TABLE precious AS SELECT generate_series(1, 10) AS id")
        yield
        assert db.execute("SELECT sum(id) FROM precious").fetchone() == (55,)
        db.execute("DROP TABLE precious")
    assert run_schemas(newest) == []


def measure_text(cluster, folder, sql, *options, **more):
    (folder / "query.sql").write_bytes(sql if isinstance(sql, bytes) else sql.encode())
    return measure(
        "queries", cluster, folder / "out", "--query", folder / "query.sql", *options, **more
    )


@pytest.mark.parametrize(
    "sql",
    [
        "\ufeff-- it's 100% mine\r\nselect * from precious\r\nwhere id % 2 = 0;\r\n-- end",
        "/* ; */ TABLE precious LIMIT 5 ;;\n\n",
        "SELECT * FROM precious WHERE id <= length('a\r\nbc')",
        "SELECT '%s; é', $$;$$ FROM precious WHERE id > 5 -- no newline",
    ],
)
def test_a_query_file_as_people_save_it(newest, precious, tmp_path, sql):
    (row,) = measure_text(newest, tmp_path, sql).table.to_dict("records")
    assert (row["workload"], row["rows"], row["buffer_hits"], row["pins_held"]) == ("user", 5, 1, 1)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELEC 1", r'query\.sql: syntax error at or near "SELEC"'),
        ("SELECT 1; DROP TABLE precious", "must hold one SELECT"),
        ("DROP TABLE precious", "must hold one SELECT"),
        ("-- nothing", "must hold one SELECT"),
        ("SELECT * FROM precious WHERE id = $1", "with no parameters"),
        ("SELECT * FROM missing", "add --setup"),
        ("SELECT 1 / (id - 5) FROM precious", "division by zero"),
        ("DELETE FROM precious", "add --allow-writes"),
        ("WITH d AS (DELETE FROM precious RETURNING id) TABLE d", "add --allow-writes"),
        (" \n", "is empty"),
        ("SELECT 1".encode("utf-16"), "not UTF-8"),
        ("TABLE precious\0 LIMIT 1", "zero byte"),
    ],
)
def test_a_bad_query_is_named(newest, precious, tmp_path, sql, message):
    with pytest.raises(BenchError, match=message):
        measure_text(newest, tmp_path, sql)


def test_work_names_what_the_cells_do_not(tmp_path):
    def work(query, setup=b"", *options):
        (tmp_path / "q.sql").write_bytes(query)
        (tmp_path / "setup.sql").write_bytes(setup)
        files = ["--query", tmp_path / "q.sql", "--setup", tmp_path / "setup.sql"]
        return plan_for("queries", *files, *options).parameters

    usual = work(b"SELECT\n1")
    assert work(b"\xef\xbb\xbfSELECT\r\n1\r\n", b"", "--duration=1") == usual
    assert work(b"SELECT\n2") != usual
    assert work(b"SELECT\n1", b"CREATE TABLE t ()") != usual
    assert work(b"SELECT\n1", b"", "--duration=1", "--workloads=hot-page") != usual
    assert plan_for("queries", "--workloads=many-pins").parameters == {}


def test_allowed_writes_are_rolled_back(newest, precious, tmp_path):
    results = measure_text(newest, tmp_path, "DELETE FROM precious", "--allow-writes")
    assert list(results.table["rows"]) == [10]


def test_a_statement_that_a_rule_does_away_with(newest, precious, tmp_path):
    with newest.connect() as db:
        db.execute("CREATE RULE keep AS ON DELETE TO precious DO INSTEAD NOTHING")
    results = measure_text(newest, tmp_path, "DELETE FROM precious")
    assert list(results.table["rows"]) == [0]


def test_a_parallel_query_gets_no_estimate(newest, precious, tmp_path):
    results = measure_text(newest, tmp_path, "TABLE precious", "--set=debug_parallel_query=on")
    assert view.full_table(results)["estimated_pin_share"].isna().all()
    assert "nan" not in view.page(results).text


def test_set_up_sees_only_the_runs_schema(newest, precious, tmp_path):
    setup = tmp_path / "set up.sql"
    setup.write_text("\ufeffDROP TABLE IF EXISTS precious;\r\nSELECT 1 AS id INTO precious;\r\n")
    results = measure_text(newest, tmp_path, "TABLE precious", "--setup", setup, "--allow-writes")
    assert list(results.table["rows"]) == [1]


@pytest.mark.parametrize(
    ("command", "setup"),
    [
        (["queries", "--server"], "DROP TABLE public.precious;"),
        (["queries", "--server"], "SET search_path = public; DROP TABLE precious;"),
        (["compare", "--experiment=queries", 18], "\\connect postgres\nDROP TABLE precious;"),
    ],
)
def test_no_set_up_runs_on_a_users_server_unasked(cli, newest, precious, tmp_path, setup, command):
    (tmp_path / "q.sql").write_text("TABLE precious")
    (tmp_path / "setup.sql").write_text(setup)
    files = ["--query", tmp_path / "q.sql", "--setup", tmp_path / "setup.sql"]
    done = cli(*command, address(newest), *files, "--out", "out", exit_code=2)
    assert "add --allow-writes" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("named_by", ["environment", "connection string"])
def test_clients_reach_the_database_that_the_driver_did(newest, tmp_path, monkeypatch, named_by):
    service = f"[prod]\nhost={newest.folder}\nuser=postgres\ndbname=template1\n"
    (tmp_path / "services").write_text(service)
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    name = "dbname=postgres"
    if named_by == "environment":
        monkeypatch.setenv("PGSERVICE", "prod")
    else:
        name = f"service=prod {name}"

    with running([name]) as (server,):
        schema = Schema(server)
        assert (
            run_client(schema, "psql", ["-XAtc", "SELECT current_database()"], "") == "postgres\n"
        )
        pgbench.create_tables(schema, 1)
        with schema.connect() as db:
            assert one(db, "SELECT count(*) FROM pgbench_branches") == 1


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (b"CREATE TABLE t (id int); BEGIN; INSERT INTO t VALUES (1);", "end it with COMMIT"),
        (b"PGDMP\1\20\0\4\10", "cannot read .*setup; give a plain dump"),
        (b"\x1f\x8b\x08\0", "is damaged"),
        (b"\x28\xb5\x2f\xfd\0", "compressed with zstd"),
        (b"--\n-- PostgreSQL database cluster dump\n", "from pg_dumpall"),
        (b"--\n-- PostgreSQL database dump\nCOPY t FROM stdin;\n1\n", "is cut short"),
        ("SELECT 1".encode("utf-16"), "save it as UTF-8"),
        (b"CREATE TABLE t (); ALTER TABLE t OWNER TO absent;", 'setup:1: .*role "absent"'),
    ],
)
def test_a_set_up_that_cannot_work_gets_the_way_out(newest, tmp_path, setup, message):
    (tmp_path / "setup").write_bytes(setup)
    with pytest.raises(BenchError, match=message):
        measure_text(newest, tmp_path, "TABLE t", "--setup", tmp_path / "setup", "--allow-writes")


def test_a_dump_in_latin1(newest, tmp_path):
    dump = "SET client_encoding = 'LATIN1';\nCREATE TABLE t AS SELECT 'é' AS letter;\n"
    (tmp_path / "dump").write_bytes(dump.encode("latin-1"))
    setup = ["--setup", tmp_path / "dump", "--allow-writes"]
    results = measure_text(newest, tmp_path, "SELECT FROM t WHERE letter = 'é'", *setup)
    assert list(results.table["rows"]) == [1]


def test_a_query_that_pins_the_whole_pool_gets_the_way_out():
    with pytest.raises(BenchError, match="--set shared_buffers"):
        small = api.ServerSpec("18", {"shared_buffers": "512kB"})
        api.run(Queries(variants=["merge-append-100"]), small)


def test_an_endless_query_is_stopped_with_the_way_out(newest, tmp_path):
    with pytest.raises(BenchError, match=r"query\.sql: .*statement timeout\n.*Raise --time-limit"):
        measure_text(newest, tmp_path, "SELECT pg_sleep(1e6)", time_limit=1)


def test_the_slowest_server_sets_the_work_of_a_round(newest, tmp_path):
    (tmp_path / "q.sql").write_text("SELECT pg_sleep(current_setting('my.seconds')::float)")
    servers = [api.ServerSpec(address(newest), {"my.seconds": nap}) for nap in ("0", "0.03")]
    queries = Queries(query=[tmp_path / "q.sql"])
    results = api.compare(queries, servers, api.Sizing(rounds=1), out=tmp_path / "out")
    assert 1 <= results.samples["turn"].max() <= 8


def test_each_query_gets_a_row(newest, tmp_path):
    (tmp_path / "=my first.sql").write_text("SELECT generate_series(1, 3)")
    results = measure_text(newest, tmp_path, "SELECT 1", "--query", tmp_path / "=my first.sql")
    assert results.table.set_index("variant")["rows"].to_dict() == {"_my_first": 3, "query": 1}


def test_a_folder_gives_a_row_for_each_query_but_the_set_up(newest, tmp_path):
    (folder := tmp_path / "work").mkdir()
    texts = {"1.sql": "TABLE t", "B.SQL": "SELECT 1", "notes.txt": "?", ".hidden.sql": "?"}
    for name, sql in (texts | {"setup.sql": "SELECT generate_series(1, 4) INTO t"}).items():
        (folder / name).write_text(sql)
    options = ["--query", folder, "--setup", folder / "setup.sql", "--allow-writes"]
    measure("queries", newest, tmp_path / "out", *options)
    table = api.load(tmp_path / "out").table
    assert table.set_index("variant")["rows"].to_dict() == {"1": 4, "B": 1}


def test_built_in_tables_do_not_hide_the_users(newest, tmp_path):
    with newest.connect() as db:
        db.execute("CREATE TABLE pgbench_branches AS SELECT generate_series(1, 7) AS bid")
        results = measure_text(newest, tmp_path, "TABLE pgbench_branches", "--variants=primary-key")
        db.execute("DROP TABLE pgbench_branches")
    assert results.table.set_index("variant")["rows"].to_dict() == {"primary-key": 1, "query": 7}


@pytest.mark.parametrize("create", ["MATERIALIZED VIEW made", "TABLE public.made"])
def test_what_a_set_up_makes_is_analysed(newest, tmp_path, create):
    (tmp_path / "setup.sql").write_text(f"CREATE {create} AS SELECT 1 AS id")
    (tmp_path / "q.sql").write_text("TABLE made")
    files = ["--query", tmp_path / "q.sql", "--setup", tmp_path / "setup.sql"]
    experiment, cells = planned("queries", *files)
    with running([address(newest)]) as (server,), server.connect() as db:
        experiment.prepare([server], cells, 60)
        assert one(db, "SELECT count(*) FROM pg_stats WHERE tablename = 'made'") == 1
        db.execute("DROP TABLE IF EXISTS public.made")


def test_broken_set_up_is_named_by_line(newest, precious, tmp_path):
    (tmp_path / "setup.sql").write_text("CREATE TABLE t ();\nCREATE TABEL u ();\n")
    with pytest.raises(BenchError, match=r"setup\.sql:2: ERROR"):
        measure_text(
            newest, tmp_path, "TABLE t", "--setup", tmp_path / "setup.sql", "--allow-writes"
        )


def test_servers_must_agree_on_a_users_plan(cli, newest, precious, tmp_path):
    (tmp_path / "q.sql").write_text("SELECT * FROM precious a JOIN precious b USING (id)")
    servers = [address(newest)] * 2
    options = [
        "--query",
        "q.sql",
        "--set",
        "2:enable_hashjoin=off",
        "--set",
        "enable_mergejoin=off",
    ]
    done = cli("compare", *servers, "--experiment", "queries", *options, exit_code=2)
    allowed = ["--allow-different-plans", "--rounds=2"]
    printed = cli("compare", *servers, "--experiment", "queries", *options, *allowed).stdout
    assert "--allow-different-plans" in done.stderr
    assert "compares two plans" in " ".join(printed.split())
    for words in done.stderr, printed:
        assert re.search(r"Hash Join\n      Seq Scan on precious\n.*Nested Loop", words, re.DOTALL)


def test_an_interrupted_set_up_leaves_nothing(newest, tmp_path):
    (tmp_path / "q.sql").write_text("TABLE t")
    (tmp_path / "setup.sql").write_text("CREATE TABLE t AS SELECT 1; SELECT pg_sleep(600) FROM t")
    command = [*DRIVER, "queries", "--server", f"{address(newest)} password=s3cret"]
    command += ["--query", "q.sql", "--setup", "setup.sql", "--allow-writes"]
    sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with (
        newest.connect() as db,
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as driver,
    ):
        wait_until(lambda: one(db, sleepers))
        driver.send_signal(signal.SIGINT)
        assert "s3cret" not in driver.communicate()[1]
        assert (driver.returncode, one(db, sleepers)) == (130, 0)
    assert run_schemas(newest) == []


def test_command_and_report(cli, tmp_path):
    options = ["--variants", "Primary-Key,checksums-off", "--clients", "1,2", "--duration", "0.05"]
    printed = cli("queries", "--server", "18", *options, "--rounds", "2", "--out", "out").stdout
    table = pd.read_csv(tmp_path / "out/queries.csv")
    assert list(table["variant"]) == ["checksums-off", "checksums-off", "primary-key"]
    assert (table["ns_low"] <= table["ns_per_op"]).all()
    assert (table["ns_per_op"] <= table["ns_high"]).all()
    lookup = table.iloc[-1]
    share = lookup["buffer_hits"] * lookup["pin_ns"] / lookup["ns_per_op"]
    assert lookup["estimated_pin_share"] == pytest.approx(share)
    assert "estimate" not in printed
    assert table["estimated_pin_share"].count() == 1
    assert max(map(len, printed.splitlines())) <= 72

    (tmp_path / "out/hot-page.svg").unlink()
    assert cli("report", "out").stdout == printed
    assert (tmp_path / "out/hot-page.svg").exists()


def test_compare_names_the_backward_scans_gap(cli, tmp_path):
    (tmp_path / "q.sql").write_text(
        "SELECT generate_series(1, current_setting('server_version_num')::int / 10000)"
    )
    options = ["--variants", "in-list-asc,in-list-desc", "--query", "q.sql", "--rounds", "2"]
    printed = " ".join(
        cli("compare", "17", "18", "--experiment", "queries", *options).stdout.split()
    )
    assert "buffers that in-list-desc visits: 24 vs 18" in printed
    assert "rows that q gives: 17 vs 18" in printed
    assert "in-list-asc visits" not in printed


def test_servers_alternate_within_a_round_and_swap_between_rounds(cli, tmp_path):
    options = ["--variants", "primary-key", "--rounds", 2, "--out", "out"]
    cli("compare", 17, 18, "--experiment", "queries", *options)
    turns = pd.read_csv(tmp_path / "out/samples.csv").drop_duplicates(["round", "turn", "server"])
    first, second = turns.groupby("round")["server"].agg(list)
    assert len(first) > 2
    assert first == [17, 18] * (len(first) // 2) == second[::-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--variants", "merge-append-1"], "merge-append-N .2 to 2000"),
        (["--variants", "full-asc", "--workloads", "hot-page"], "in none of --workloads"),
        (["--setup", __file__], "add --query"),
        (["--query", __file__, "--setup", "/dev/null"], "needs a plain file"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(BenchError, match=message):
        plan_for("queries", *options)
