"""The commands, run as a user runs them, on real servers."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psycopg
import pytest

from conftest import CHECKOUT, DRIVER
from pin_bench.servers.cluster import restart
from pin_bench.servers.launcher import running
from pin_bench.servers.scratch import scratch_dir
from pin_bench.servers.target import released
from support import wait_until

QUICK = ("--pins", "1,12", "--patterns", "fifo", "--shapes", "window", "--layers", "read")


def processes_under(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "exe").readlink().is_relative_to(folder):
                found.append(int(process.name))
    return found


@pytest.fixture
def temporary():
    """A TMPDIR for the driver, in which it must leave no file and no process."""
    with scratch_dir() as folder:
        yield folder
        assert processes_under(folder) == []
        assert list(folder.iterdir()) == []


def connection_string(cluster, database="postgres"):
    return f"host={cluster.folder} user=postgres dbname={database} password=s3cret"


def test_sweep_and_report(cli, tmp_path, temporary):
    hostile = {"PGSERVICE": "nope", "PGPORT": "x", "PGOPTIONS": "-cnope=1", "LC_ALL": "xx_XX"}
    done = cli("--pins", "1,100", "--rounds", 2, env=hostile | {"TMPDIR": str(temporary)})
    assert "Using PostgreSQL" in done.stderr
    assert "at 100 pins" in done.stdout and "share" in done.stdout

    (folder,) = (tmp_path / "results").iterdir()
    table = pd.read_csv(folder / "results.csv")
    assert len(table) == 2 * (3 * 2 * 2 + 7)
    assert table.eval("ns_low <= ns_per_op <= ns_high and rounds == 2").all()
    assert set(table.query("layer == 'read'").eval("pages - pins")) == {4096}

    derived = {path: path.read_bytes() for path in folder.iterdir()}
    assert {"cost", "resowner", "subtracted", "breakdown"} <= {path.stem for path in derived}
    for path in derived:
        if path.name not in ("run.json", "samples.csv"):
            path.unlink()
    cli("report", folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == derived
    assert b"http://" not in derived[folder / "report.html"]

    assert "never overwritten" in cli("--out", folder, exit_code=2).stderr


@pytest.mark.slow
def test_all_makes_one_report_that_opens_with_findings(cli, tmp_path, temporary):
    done = cli("all", "--server", 18, "--rounds", 1, "--out", "out", env={"TMPDIR": str(temporary)})
    names = ["sweep", "contention", "pool", "queries", "refcount", "scaling", "visibility"]
    run = json.loads((tmp_path / "out/run.json").read_text())
    assert (run["parts"], run["failures"]) == (names, {})
    assert [line for line in done.stdout.splitlines() if line in names] == names
    assert set(pd.read_csv(tmp_path / "out/sweep/results.csv")["shape"]) == {"window"}

    report = tmp_path / "out/report.html"
    page = report.read_text()
    opening = page.partition("<img")[0]
    assert all(f">{name}</a>: " in opening for name in names)
    report.unlink()
    cli("report", "out")
    assert report.read_text() == page


@pytest.mark.slow
def test_every_experiment_in_one_comparison(cli, tmp_path):
    options = ["--experiment", "all", "--rounds", 1, "--fail-above", "3%", "--out", "out"]
    done = cli("compare", 17, 18, *options, exit_code=3)
    parts = json.loads((tmp_path / "out/run.json").read_text())["parts"]
    assert done.stdout.count("Gate inconclusive") == len(parts) == 7
    for name in parts:
        assert set(pd.read_csv(tmp_path / "out" / name / "compare.csv")["candidate"]) == {18}
    assert json.loads((tmp_path / "out/compare.json").read_text())["gate"] == "inconclusive"
    assert (tmp_path / "out/compare.md").read_text().count("| cell |") == 7


def test_compare_pairs_equal_work_and_heads_with_differences(cli, tmp_path):
    settings = "--set", "2:shared_buffers=32MB", "--set", "3:data_checksums=off"
    done = cli("compare", 17, 18, 18, *QUICK, *settings, "--rounds", 3, "--out", "out")
    head = " ".join(done.stdout.partition("ratio")[0].split())
    assert "checksums: on (17, 18 shared_buffers=32MB) vs off" in head
    assert "vs 4096 (18 shared_buffers=32MB)" in head
    assert max(map(len, done.stdout.splitlines())) <= 72

    samples = pd.read_csv(tmp_path / "out/samples.csv")
    assert set(samples["pages"]) == {2048}
    assert samples.groupby(["server", "pins", "round", "turn"]).size().nunique() == 1
    table = pd.read_csv(tmp_path / "out/compare.csv")
    assert len(table) == 4 and set(table["baseline"]) == {17}
    assert table.eval("ratio_low <= ratio <= ratio_high").all()


def test_a_restart_runs_new_copies_of_the_binaries():
    def mapped_inodes(cluster):
        with cluster.connect() as db:
            db.execute("SELECT pin_bench_info()")
            lines = Path(f"/proc/{db.info.backend_pid}/maps").read_text().splitlines()
        names = ("/postgres", "/pin_bench.so")
        return {line.rpartition("/")[2]: line.split()[4] for line in lines if line.endswith(names)}

    with running(["18"]) as (cluster,):
        before = mapped_inodes(cluster)
        restart([cluster])
        after = mapped_inodes(cluster)
    assert after["postgres"] != before["postgres"]
    assert after["pin_bench.so"] != before["pin_bench.so"]


def test_saved_folders_compare_unpaired_and_drive_the_gate(cli, tmp_path):
    cli("--server", 18, *QUICK, "--rounds", 5, "--out", "first")
    shutil.copytree(tmp_path / "first", tmp_path / "slow")
    samples = pd.read_csv(tmp_path / "slow/samples.csv")
    samples["ns_per_op"] *= 1000
    samples.to_csv(tmp_path / "slow/samples.csv", index=False)
    run = json.loads((tmp_path / "slow/run.json").read_text())
    sums = run["samples"]["log_sums"]
    sums |= {name: total + len(samples) / 2 * math.log(1000) for name, total in sums.items()}
    (tmp_path / "slow/run.json").write_text(json.dumps(run))

    done = cli("compare", "first", "slow", "--fail-above", "3%", "--out", "both", exit_code=1)
    assert "Unpaired" in done.stdout and "2 slower by more than 3%" in done.stdout
    table = pd.read_csv(tmp_path / "both/compare.csv")
    assert list(table["ratio"]) == pytest.approx([1000, 1000]) and not table["paired"].any()
    assert "Unpaired" in cli("report", "both").stdout
    assert json.loads((tmp_path / "both/run.json").read_text())["gate"]["outcome"] == "failed"
    assert "Gate passed" in cli("compare", "slow", "first", "--fail-above", "3%").stdout
    cli("--server", 18, *QUICK, "--pages", 12, "--rounds", 1, "--out", "narrow")
    assert "differ in pages" in cli("compare", "first", "narrow", exit_code=2).stderr
    assert "folders with folders" in cli("compare", "first", 18, exit_code=2).stderr


def test_a_real_slowdown_fails_the_gate_even_with_no_reader(tmp_path):
    (tmp_path / "q.sql").write_text(
        "SELECT count(*) FROM generate_series(1, current_setting('my.rows')::int)"
    )
    command = [*DRIVER, "compare", "18", "18", "--experiment", "queries", "--query", "q.sql"]
    command += ["--set", "1:my.rows=100", "--set", "2:my.rows=100000", "--fail-above", "3%"]
    reader, writer = os.pipe()
    os.close(reader)
    gate = subprocess.run(
        [*command, "--time-limit=600", "--out=out"], cwd=tmp_path, stdout=writer, stderr=writer
    )
    os.close(writer)

    assert gate.returncode == 1
    run = json.loads((tmp_path / "out/run.json").read_text())
    assert (run["stopped_by"], run["gate"]["outcome"]) == ("gate", "failed")
    for name in ("compare.txt", "report.html"):
        assert "Gate failed" in (tmp_path / "out" / name).read_text()
    closed = subprocess.run(
        ["sh", "-c", '"$@" >&- 2>&-', "sh", *DRIVER, "report", tmp_path / "out"]
    )
    assert closed.returncode == 0


def test_a_gate_that_judged_nothing_does_not_pass(cli):
    done = cli("compare", 18, 18, *QUICK, "--rounds", 1, "--fail-above", "3%", exit_code=3)
    assert "Gate inconclusive" in done.stdout and "leave out --rounds" in " ".join(
        done.stdout.split()
    )


def test_an_existing_server_is_not_restarted_and_big_cells_are_skipped(cli, tmp_path, newest):
    with newest.connect() as bystander:
        done = cli(
            *("--server", connection_string(newest), "--pins", "1,20000", "--layers", "read"),
            *("--set", "work_mem=5 MB", "--rounds", 2, "--out", "out"),
        )
        assert bystander.execute("SELECT 1").fetchone() == (1,)
    assert "not restarted" in done.stdout
    assert "Skipped 6 cells" in done.stdout and "pins=20000" in done.stdout

    run = json.loads((tmp_path / "out/run.json").read_text())
    assert run["servers"][0]["settings"]["work_mem"] == "5120"
    written = [path.read_text() for path in (tmp_path / "out").iterdir()]
    assert not any("s3cret" in text for text in [done.stdout, done.stderr, *written])


def test_cells_too_large_for_a_relation_are_skipped(cli):
    done = cli("--server", 18, *QUICK, "--pins", "1,5000", "--relation", "pg_proc", "--rounds", 1)
    assert "Skipped 1 cell" in done.stdout and "relation pg_proc" in done.stdout


def test_a_database_with_no_encoding(cli, newest):
    with newest.connect() as db:
        db.execute("CREATE DATABASE ascii ENCODING SQL_ASCII TEMPLATE template0")
    with psycopg.connect(connection_string(newest, "ascii")) as db:
        db.execute("CREATE EXTENSION pin_bench")
    done = cli("--server", connection_string(newest, "ascii"), *QUICK, "--pins", 3, "--rounds", 1)
    assert "at 3 pins" in done.stdout


def test_an_existing_server_without_the_extension(cli, newest):
    done = cli("--server", connection_string(newest, "template1"), exit_code=2)
    assert "CREATE EXTENSION pin_bench" in done.stderr and "s3cret" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--server", "13"), "14 and later"),
        (("--server", "no/such/thing"), "names no server"),
        (("compare", "~no_such_user/pg", 18), "names no server"),
        (("--server", "me:s3cret@/db"), "names no server"),
        (("--server", "host=/nowhere password='s3cret"), "cannot be parsed"),
        (("--server", "postgresql://me:a@s3cret@%2Fnowhere/x"), "%40"),
        (("--server", 18, "--set", "no_such=1"), 'unrecognized configuration parameter "no_such"'),
        (
            ("--server", 18, "--set", "work_mem=1'\nport=1"),
            'invalid value for parameter "work_mem"',
        ),
        (("--server", 18, "--set", "listen_addresses=*"), "cannot change listen_addresses"),
        (("--server", 18, "--relation", "a'b"), "does not exist"),
        (("compare", 18, 18, "--set", "3:jit=on"), "none of 2"),
    ],
)
def test_errors_give_the_cause(cli, tmp_path, temporary, arguments, words):
    done = cli(*arguments, exit_code=2, env={"TMPDIR": str(temporary)})
    assert words in done.stderr and "s3cret" not in done.stderr
    assert not list(tmp_path.glob("results/*"))


def test_a_missing_compiler(cli, tmp_path):
    prefix = released(18).prefix
    env = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert "C compiler" in cli("--server", prefix, exit_code=2, env=env).stderr


def test_a_failed_initdb_gives_its_own_words(cli, tmp_path, temporary):
    broken = released(18).copy_to(tmp_path / "full disk")
    released(18).copy_build_files_to(tmp_path / "full disk")
    (broken.bin / "initdb").write_text("#!/bin/sh\necho 'No space left on device' >&2; exit 1")
    done = cli("--server", broken.prefix, exit_code=2, env={"TMPDIR": str(temporary)})
    assert "initdb failed" in done.stderr and "No space left" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
@pytest.mark.parametrize("event", ["interrupt", "terminate", "crash"])
def test_finished_rounds_survive(tmp_path, temporary, event):
    out = tmp_path / "résultats d'hier"
    with subprocess.Popen(
        [*DRIVER, "compare", "18", "18", *QUICK, "--rounds", "10000", "--out", out],
        env=os.environ | {"TMPDIR": str(temporary)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as driver:
        samples = out / "samples.csv"
        wait_until(lambda: samples.exists() and "\n18,3," in samples.read_text())
        if event == "crash":
            while driver.poll() is None and not (victims := processes_under(temporary)):
                pass
            for victim in victims:
                with suppress(ProcessLookupError):
                    os.kill(victim, signal.SIGKILL)
        else:
            driver.send_signal(signal.SIGINT if event == "interrupt" else signal.SIGTERM)
        output, errors = driver.communicate()

    assert driver.returncode == (2 if event == "crash" else 130)
    assert "Traceback" not in errors and "did not finish" in output
    assert ("Its log ends" in errors) == (event == "crash")
    assert pd.read_csv(out / "results.csv")["rounds"].min() >= 3


@pytest.mark.skipif(shutil.which("valgrind") is None, reason="needs valgrind")
def test_profile_counts_only_the_timed_loop_and_repeats(cli, tmp_path):
    cli("profile", 18, 18, "--pins", 1, "--out", "out")
    costs = pd.read_csv(tmp_path / "out/profile.csv").query("unit == 'instructions'")
    table = costs.pivot(index="function", columns="server", values="per_op")
    assert {"ReadBuffer", "ReleaseBuffer", "ResourceOwnerForget"} <= set(table.index)
    assert not {"schedule_advance", "DropRelationBuffers"} & set(table.index)
    assert table.loc["ReleaseBuffer", "18"] % 1 == 0  # the same path on every op
    assert table["18"].sum() == pytest.approx(table["18 #2"].sum(), rel=0.002)

    folded = dict(line.rsplit(" ", 1) for line in (tmp_path / "out/stacks-1.folded").open())
    assert sum(map(int, folded.values())) == pytest.approx(1000 * table["18"].sum(), rel=0.001)
    assert all(stack.startswith("timed_sample") for stack in folded)
    assert any(stack.endswith(";ReleaseBuffer") for stack in folded)
    assert "ReadBuffer" in (tmp_path / "out/flame.svg").read_text()


def test_the_wheel_works_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, CHECKOUT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", wheel], check=True)

    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = "from pin_bench.servers.extension import source_root; print(source_root())"
    root = subprocess.check_output([sys.executable, "-c", where], env=env, text=True)
    assert Path(root.strip()).is_relative_to(tmp_path)
    command = [tmp_path / "site/bin/pin-bench", "--server", "18", *QUICK, "--rounds", "1"]
    subprocess.run([*command, "--out", "out"], cwd=tmp_path, env=env, check=True)
    assert len(pd.read_csv(tmp_path / "out/results.csv")) == 2
