"""The experiment `pool`, and aged cells in the others."""

import msgspec
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simulated
from in_process import measure, plan_for
from pin_bench import api
from pin_bench.errors import BenchError
from pin_bench.experiments import pins
from pin_bench.experiments.contention.experiment import Contention
from pin_bench.experiments.pool import view
from pin_bench.experiments.pool.experiment import Pool, PoolCell
from pin_bench.measure.runner import columns_of
from pin_bench.results.tables import Results
from pin_bench.values import page_count, size_of

GIGABYTE = 2**30


@pytest.fixture
def memory(monkeypatch):
    return lambda size: monkeypatch.setattr(pins, "free_memory", lambda: size * GIGABYTE)


@pytest.mark.parametrize(("free", "pool"), [(20, 262_144), (3, 131_072), (1, 32_768)])
def test_the_default_runs_from_64_pages_to_the_pool_that_fits(memory, free, pool):
    memory(free)
    plan = plan_for("pool")
    cells = pd.DataFrame(plan.cells).query("pool != 'small' and layer == 'read'")
    ends = cells.groupby(["pool", "page_order"])["pages"].agg(["min", "max"])
    assert ends.to_numpy().tolist() == 6 * [[64, pool - pins.RESERVED_BUFFERS]]
    assert plan.settings(plan.cells[0])["shared_buffers"] == str(pool)


def test_too_large_a_pool_is_refused_with_a_size_that_fits(memory):
    memory(10)
    with pytest.raises(BenchError, match=r"2 pool.* of 8GB .* 10GB free; --pages") as refusal:
        plan_for("compare", 18, 18, "--experiment=pool", "--pages=8GB")
    fitting = str(refusal.value).split()[-3]
    (cell,) = plan_for("compare", 18, 18, "--experiment=pool", "--pages", fitting).cells
    assert cell.pages > 3.9 * GIGABYTE / 8192


def test_one_servers_pool_size_is_not_given_to_the_other(memory):
    memory(20)
    comparison = "compare", 18, 18, "--experiment=pool"
    for size, least in {"8GB": 262_144, "1GB": 131_072}.items():
        plan = plan_for(*comparison, f"--set=2:shared_buffers={size}")
        assert plan.settings(plan.cells[0])["shared_buffers"] == "262144"
        assert plan.cells[-1].pages == least - pins.RESERVED_BUFFERS
    with pytest.raises(BenchError, match="20GB free"):
        plan_for(*comparison, "--set=1:shared_buffers=1GB", "--set=2:shared_buffers=30GB")


@given(st.integers(1, pins.MAX_PAGES // 2))
def test_a_size_reads_back_as_nearly_its_pages(pages):
    assert page_count(pins.MAX_PAGES)(size_of(pages)) == pytest.approx(pages, rel=0.05)


def test_a_default_comparison_has_an_aged_pool_too(memory):
    memory(20)

    def aged(*arguments):
        cells = plan_for("compare", 18, *arguments).cells
        return [(cell.pins, cell.page_order) for cell in cells if cell.pool == "aged"]

    assert aged(18) == [(1, "random"), (100, "random")]
    assert aged(18, "--pins", 8) == aged("host=db") == []


def test_command_and_report(cli, tmp_path):
    options = ["--pages", "64, 96 MB", "--pools", "fresh,aged,small", "--page-orders", "random"]
    done = cli("pool", "--server", 18, *options, "--rounds", 2, "--out", "out")
    assert "In an aged pool, in random order" in done.stdout and "% hits" in " ".join(
        done.stdout.split()
    )
    assert max(map(len, done.stdout.splitlines())) <= 72

    table = pd.read_csv(tmp_path / "out/results.csv")
    assert {"pages", "page_order", "pins", "layer", "ns_per_op", "ns_low", "ns_high"} <= {*table}
    missing = table.eval("pool == 'small' and pages == 12288")
    assert (table["hit_ratio"][~missing] == 1).all()
    assert table["hit_ratio"][missing].item() == pytest.approx(8192 / 12288, abs=0.05)

    results = api.load(tmp_path / "out")
    read = table.query("pool == 'aged' and layer == 'read'")["ns_per_op"]
    assert list(view.breakdown(results).groupby("pages")["ns_per_op"].sum()) == pytest.approx(
        [*read]
    )
    results.servers[0].pins_lock_mapping = False
    assert set(view.breakdown(results)["part"]) == {"descriptor", "private"}


def test_the_cost_of_misses_is_told_along_one_curve():
    truth = {
        PoolCell(4096, "random", "small", 1, "lock"): (1, 50),
        PoolCell(8200, "random", "small", 1, "lock"): (0.997, 60),
        PoolCell(16384, "random", "small", 1, "lock"): (0.5, 900),
        PoolCell(16384, "sequential", "small", 1, "lock"): (0, 1500),
        PoolCell(4096, "zipf", "small", 1, "lock"): (1, 40),
    }
    run = msgspec.structs.replace(simulated.run(truth, "a"), columns=columns_of(Pool()))
    rows = [("a", 1, 1, *cell, *figures) for cell, figures in truth.items()]
    page = view.page(Results(run, pd.DataFrame(rows, columns=run.columns.of_samples)))
    assert page.findings[0].replace(" (too few rounds)", "") == (
        "In a small pool, in random order, lock costs 50.0 ns over 4,096 pages at 100% hits, then "
        "60.0 ns over 8,200 pages at 99.7% hits, then 900 ns over 16,384 pages at 50% hits."
    )


def test_a_users_pool_keeps_its_protection(newest, tmp_path):
    options = ["--pages=64,20000", "--pools=fresh,aged", "--page-orders=zipf", "--layers=read"]
    results = measure("pool", newest, tmp_path / "out", *options)
    assert results.cells == [(64, "zipf", "fresh", 1, "read")]
    assert {entry.reason for entry in results.run.skipped} == {
        pins.AGING_REFUSED,
        "needs more than half of shared_buffers",
    }


def test_contention_over_a_large_working_set(tmp_path):
    many = Contention(pages="300MB", ops=["pin"], workers=[2])
    results = api.run(many, "18", api.Sizing(rounds=1), tmp_path)
    assert list(results.table["buffers"]) == ["many"]
    assert results.run.parameters == {"pages": 38_400, "page_order": "random"}


def test_huge_pages_are_one_comparison(tmp_path):
    servers = [api.ServerSpec("18", {"huge_pages": state}) for state in ("off", "try")]
    results = api.compare(Pool(pages=[1000]), servers, api.Sizing(rounds=1), out=tmp_path)
    assert list(results.comparison["candidate"]) == ["18 huge_pages=try"]
