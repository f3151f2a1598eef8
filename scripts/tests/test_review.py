"""Comparisons of a series, geometric means, another baseline, and counts of instructions."""

import math
import shlex
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import simulated
from pin_bench import api
from pin_bench.errors import BenchError
from pin_bench.experiments.contention.experiment import Contention
from pin_bench.experiments.queries.experiment import Queries
from pin_bench.experiments.sweep.experiment import Sweep
from pin_bench.measure import callgrind, scheduler
from pin_bench.measure.command import server_names
from pin_bench.measure.experiment import Turn
from pin_bench.measure.runner import plan_for, with_contrib
from pin_bench.output import context
from pin_bench.results import gate, stats
from pin_bench.results.record import Origin
from pin_bench.results.recorder import Recorder
from pin_bench.results.tables import Results, select
from pin_bench.servers.series import expand
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import resolve
from toy_postgres import BUFMGR, commit, git, make_repository

LABELS = ("base", "one", "two", "three")
SUBJECTS = ("", "=cmd|' /C calc'!A0", "<b>$x$ \x1b" + "long " * 30, "Lose at one pin")
# The first patch's gain is larger than the third's loss, which one cell alone has.
TRUTH = {simulated.cell(1): [100, 70, 70, 80], simulated.cell(12): [200, 140, 140, 122.5]}
COUNTING = api.Judging(metric="instructions")


@pytest.fixture
def series(tmp_path):
    run = simulated.run(TRUTH, LABELS)
    run.servers[1:] = [
        replace(
            server, follows=LABELS[n - 1], origin=Origin(commit=f"{n}" * 40, subject=SUBJECTS[n])
        )
        for n, server in enumerate(run.servers[1:], 1)
    ]
    recorder = Recorder(tmp_path, run)
    recorder.add(simulated.rows(TRUTH, LABELS, 20, 0))
    return recorder.finish()


def test_a_gain_hides_no_loss(series):
    assert series.pairs == [
        *[("base", "one"), ("base", "two"), ("one", "two")],
        *[("base", "three"), ("two", "three")],
    ]
    assert series.alpha == stats.cell_alpha(10)
    series.run.fail_above = 0.03
    assert gate.judge(series).outcome == "failed"

    summary = api.report(series.folder)
    assert max(map(len, summary.splitlines())) <= 72 and "\x1b" not in summary
    assert "Patch 3 is slower than the patch before in 1 of 2 cells" in summary
    table = pd.read_csv(series.folder / "compare.csv", dtype=str)
    assert len(table) == 10 and table["subject"][0] == f"'{SUBJECTS[1]}"
    assert list(select(table, {"baseline": "two"})["verdict"]) == ["slower", "faster"]
    assert set(select(table, {"candidate": "two"})["commit"]) == {"2" * 40}
    assert "<b>$x$" not in (series.folder / "report.html").read_text()


def test_another_baseline(series):
    for name in (3, "3", "two"):
        table = series.against(name).comparison
        row = select(table, {"baseline": "two", "candidate": "base", "pins": 1})
        assert row["ratio"].item() == pytest.approx(100 / 70, rel=0.02)
    with pytest.raises(BenchError, match=r"4 \(three\)"):
        series.against("5")


@pytest.mark.parametrize("paired", [True, False])
def test_the_geometric_mean_is_of_the_cells_even_if_one_stopped_early(paired):
    truth = {simulated.cell(1): [100, 50], simulated.cell(12): [100, 128]}
    whole = simulated.results(truth, rounds=30)
    whole.run.paired = paired
    results = Results(whole.run, whole.samples.query("pins == 12 or round <= 10"))
    mean = results.geometric_mean("a", "b")
    assert mean.value == pytest.approx(math.sqrt(results.comparison["ratio"].prod()))
    assert mean.low < mean.value < mean.high and (mean.high < 0.85) == paired
    assert mean.value == pytest.approx(0.8, rel=0.03)


@given(st.lists(st.floats(-0.01, 0.01), min_size=2, max_size=4))
def test_an_interval_of_counts_covers_their_rounds(logs):
    found = stats.count_estimate(logs)
    assert found.high - found.low >= 1.999 * stats.COUNT_REPEATABILITY
    assert found.low <= min(logs) and max(logs) <= found.high
    assert math.isnan(stats.count_estimate(logs[:1]).low)


def test_the_command_survives_a_rebase(tmp_path):
    tree = make_repository(tmp_path / "tree")
    base = git(tree, "rev-parse", "HEAD").strip()
    commit(tree, "one", {BUFMGR: "one\n"})
    tip = commit(tree, "two", {BUFMGR: "two\n"})
    git(tree, "format-patch", "-2", "-o", tmp_path / "v1")
    for names, expected in [
        ([f"{tree}@master~2..master"], [f"{tree}@{base}..{tip}"]),
        ([f"{tree}@master~2", f"{tmp_path}/v1"], [f"{tree}@{base}", f"{tmp_path}/v1"]),
    ]:
        given_specs = list(map(ServerSpec, names))
        specs = expand(given_specs)
        assert [spec.is_step for spec in specs] == [False, True, True]
        assert server_names(given_specs, specs, resolve(specs)) == expected


def test_contrib_is_built_when_it_is_wanted(tmp_path):
    def wanted(setup, **settings):
        (tmp_path / "setup.sql").write_text(setup)
        (tmp_path / "query.sql").write_text("SELECT 1")
        queries = Queries(query=[tmp_path / "query.sql"], setup=tmp_path / "setup.sql")
        specs = [ServerSpec("18", settings)]
        return with_contrib(specs, plan_for(queries, specs, "time"))[0].contrib

    assert wanted("create extension pg_trgm;")
    assert wanted("SELECT 1;", shared_preload_libraries="pg_stat_statements")
    assert not wanted("SELECT 1;")


def test_the_header_names_the_commit_the_build_and_lto(series):
    origin = Origin(commit="a" * 40, dirty=True, build="--cc clang")
    base, new = (replace(series.servers[n], lto=bool(n), origin=origin) for n in (0, 1))
    assert context.server_line(base) == (
        "PostgreSQL 18.1, commit aaaaaaaaaa, with uncommitted changes, built with --cc clang"
    )
    assert context.differences([base, new]) == ["LTO: off vs on"]

    installation = resolve(["18"])[0].where
    assert not installation.uses_lto()
    installation.config["CONFIGURE"] += " 'LDFLAGS=-flto=auto'"
    assert installation.uses_lto()


def test_what_cannot_be_counted_or_compared_is_refused():
    with pytest.raises(BenchError, match="several processes"):
        api.compare(Contention(), ["18", "18"], judging=COUNTING)
    with pytest.raises(BenchError, match="no connection string"):
        api.compare(Sweep(), ["18", "host=/nonexistent"], judging=COUNTING)
    with pytest.raises(BenchError, match="two servers or more"):
        api.compare(Sweep(), ["18"])


def test_each_cell_is_counted_on_servers_just_started(monkeypatch, tmp_path):
    """On 19's refcount array, a cell that ran after another was counted a fifth lower."""
    events = []

    def count(experiment, cluster, cell, seed):
        events.append("count")
        return Turn([], 1), Counter(pin=cell.pins)

    monkeypatch.setattr(callgrind, "count", count)
    monkeypatch.setattr(callgrind, "require", lambda *_: None)
    monkeypatch.setattr(scheduler, "restart", lambda _: events.append("restart"))
    api.compare(Sweep(pins=[1, 12], patterns=["fifo"]), ["18", "18"], None, COUNTING, tmp_path)
    assert events == ["restart", "count", "count"] * 4


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("valgrind") is None, reason="needs valgrind")
def test_counts_repeat_and_are_never_called_times(cli, tmp_path):
    options = "--pins 12 --patterns random --metric instructions --fail-above 0.5% --out out"
    cli("compare", 18, 18, *shlex.split(options))
    results = api.load(tmp_path / "out")
    assert results.round_count == 2 and list(results.comparison["verdict"]) == ["same"]
    assert np.ptp(np.log(results.samples["instructions_per_op"])) < 0.001
    for name in ("samples.csv", "results.csv", "compare.csv"):
        header = ",".join(pd.read_csv(tmp_path / "out" / name).columns)
        assert "instructions" in header and not {"ns"} & set(header.replace(",", "_").split("_"))
