"""Coverage, false alarms and power, on samples with drift, outliers and per-restart offsets."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_1samp

import simulated
from pin_bench.measure.scheduler import turn_order
from pin_bench.results import stats
from pin_bench.results.stats import Estimate
from pin_bench.results.tables import Results


def sized_comparison(ratio, seed, most_rounds=32):
    """Four cells, stopped as the scheduler would stop them."""
    truth = {simulated.cell(pins): (100, 100 * ratio) for pins in range(1, 5)}
    whole = simulated.results(truth, rounds=most_rounds, seed=seed)
    for rounds in filter(stats.is_look, range(1, most_rounds)):
        so_far = Results(whole.run, whole.samples[whole.samples["round"] <= rounds])
        if so_far.is_precise(0.015):
            return so_far.comparison
    return whole.comparison


def test_a_build_against_itself_is_covered_and_raises_few_alarms():
    tables = [sized_comparison(1, seed) for seed in range(60)]
    missed = sum(((t["ratio_low"] > 1) | (t["ratio_high"] < 1)).any() for t in tables)
    assert missed <= 3
    # The drift in these samples would show here, were the turns not balanced.
    assert abs(np.mean([np.log(t["ratio"]) for t in tables])) < 0.002


def test_a_slowdown_of_three_percent_is_found():
    verdicts = [v for seed in range(15) for v in sized_comparison(1.03, seed)["verdict"]]
    assert verdicts.count("slower") >= 0.9 * len(verdicts)
    assert "faster" not in verdicts


@pytest.mark.parametrize("spread", [0.005, 0.012, 0.02])
@pytest.mark.parametrize("tails", [3, 1000])
def test_stopping_for_precision_keeps_the_error_rate(spread, tails):
    """One cell is the worst case: nothing else keeps a lucky run going."""
    random = np.random.default_rng(1)
    missed, trials = 0, 600
    for rounds in spread * random.standard_t(tails, (trials, 200)):
        for count in filter(stats.is_look, range(1, 200)):
            found = stats.estimate(rounds[:count], stats.cell_alpha(1)).exp()
            if stats.is_precise(found.low, found.high, 0.01):
                break
        missed += not found.low <= 1 <= found.high
    assert missed <= stats.ALPHA * trials


@pytest.mark.parametrize("rounds", [2, 3, 5, 8, 20])
def test_a_single_interval_covers_95_percent(rounds):
    trials = np.random.default_rng(2).standard_t(5, (1500, rounds))
    covered = np.mean([low <= 0 <= high for _, low, high in map(stats.estimate, trials)])
    assert 0.93 <= covered <= 0.98


def test_with_nothing_trimmed_it_is_students_interval():
    values = [1.0, 2.5, 2.0, 4.0]
    assert stats.estimate(values)[1:] == pytest.approx(ttest_1samp(values, 0).confidence_interval())


def test_one_round_has_no_interval_and_no_verdict():
    assert stats.verdict(stats.estimate([0.5]).exp(), 0.02) == "unresolved"


def test_unpaired_runs_that_drifted_apart_are_not_called_different():
    alarms = 0
    for seed in range(20):
        offset = math.exp(np.random.default_rng(seed).normal(0, 0.015))
        truth = {simulated.cell(pins): (100, 100 * offset) for pins in (1, 2)}
        results = simulated.results(truth, rounds=12, seed=seed, noise=0.2)
        results.run.paired = False
        alarms += bool(set(results.comparison["verdict"]) & {"faster", "slower", "same"})
    assert alarms <= 1


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.98, 1.02, "same"),
        (1.005, 1.019, "same"),
        (1.005, 1.021, "slower"),
        (0.9, 0.999, "faster"),
        (0.979, 1.0, "unresolved"),
        (0.99, 1.03, "unresolved"),
    ],
)
def test_verdicts(low, high, verdict):
    assert stats.verdict(Estimate((low + high) / 2, low, high), 0.02) == verdict


@given(st.integers(1, 9), st.integers(0, 50))
def test_turns_are_balanced(servers, pair):
    first, second = turn_order(servers, 2 * pair), turn_order(servers, 2 * pair + 1)
    assert sorted(first) == list(range(servers))
    assert {first.index(s) + second.index(s) for s in first} == {servers - 1}
    assert {turn_order(servers, 2 * turn)[0] for turn in range(servers)} == set(first)
