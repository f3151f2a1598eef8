"""When a run stops, and what the gate decides: the real scheduler, on a fake server."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

import simulated
from pin_bench.experiments.sweep.experiment import Sweep
from pin_bench.measure import scheduler
from pin_bench.measure.experiment import Plan, Turn
from pin_bench.measure.scheduler import Budget, Goal, Scheduler, precision_goal
from pin_bench.results import gate, stats
from pin_bench.results.record import Skipped
from pin_bench.results.recorder import Recorder
from pin_bench.servers.base import Server
from simulated import cell

GATE = Goal("gate", gate.open_cells, sequential=True)
TURN_SECONDS = 0.25


class FakeServer(Server):
    throwaway = False

    def connect(self):
        raise AssertionError("nothing here needs a backend")

    def client(self, program):
        raise AssertionError("nor a client")


@dataclass(kw_only=True)
class Known(Sweep):
    """Each cell's ratio and noise are given, and each turn moves a clock of its own."""

    truth: dict
    now: float = 0
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    def measure(self, session, cell, seed):
        ratio, noise = self.truth[cell]
        self.now += TURN_SECONDS
        ns = 100 * (ratio if session.server.label == "b" else 1)
        return Turn([ns * np.exp(self.random.normal(0, noise))], 1, {"pages": 1})


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(truth, goal, seconds, rounds=None):
        known = Known(truth=truth)
        monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=lambda: known.now))
        record = simulated.run(truth, "ab")
        record.sequential, record.fail_above = goal.sequential, 0.03 if goal is GATE else None
        recorder = Recorder(tmp_path, record)
        servers = dict.fromkeys(truth, (FakeServer("a", {}), FakeServer("b", {})))
        taking = Scheduler(known, Plan(list(truth), seconds), servers, {}, recorder)
        record.stopped_by = taking.run(goal, Budget(0, seconds, rounds), lambda *progress: None)
        record.seconds = known.now
        return recorder.finish()

    return run


def rounds_of(results):
    return list(results.samples.groupby("pins")["round"].max())


def test_it_stops_by_precision_at_a_look(run):
    results = run({cell(1): (1, 0.001), cell(2): (1.1, 0.02)}, precision_goal(0.01), 1000)
    first, second = rounds_of(results)
    assert results.run.stopped_by == "precision" and results.is_precise(0.01)
    assert first == second > stats.FIRST_LOOK and stats.is_look(first)


@pytest.mark.parametrize(("seconds", "rounds"), [(12.5, 12), (0.1, scheduler.MIN_ROUNDS)])
def test_it_stops_before_a_round_that_would_overrun(run, seconds, rounds):
    results = run({cell(1): (1, 0.3)}, precision_goal(0.01), seconds)
    assert (results.run.stopped_by, rounds_of(results)) == ("time limit", [rounds])


def test_a_gate_spends_its_rounds_on_undecided_cells(run):
    results = run({cell(1): (1, 0.001), cell(2): (1, 0.05)}, GATE, 1000)
    quiet, noisy = rounds_of(results)
    assert (results.run.gate.outcome, quiet) == ("passed", stats.FIRST_LOOK) and noisy > quiet


def test_one_slower_cell_ends_a_gate(run):
    results = run({cell(1): (3.4, 0.05), cell(2): (1, 0.5)}, GATE, 1000)
    assert (results.run.gate.outcome, rounds_of(results)) == ("failed", 2 * [stats.FIRST_LOOK])


@pytest.mark.parametrize(
    ("truth", "rounds", "advice"),
    [((1, 0.1), None, "About --time-limit"), ((3.4, 0.3), 2, "leave out --rounds")],
)
def test_a_gate_out_of_time_says_what_would_settle_it(run, truth, rounds, advice):
    verdict = run({cell(1): truth}, GATE, 15, rounds).run.gate
    assert verdict.outcome == "inconclusive" and advice in verdict.message


def test_the_gate_counts_what_it_cannot_judge():
    truth = {cell(1): (100, 100), cell(2): (100, 103), cell(3): (100, 120)}
    results = simulated.results(truth, rounds=40)
    results.run.fail_above = 0.03
    assert gate.judge(results).outcome == "failed"
    assert "1 slower by more than 3%, 1 within it, 1 too noisy" in gate.judge(results).message
    results.run.fail_above = 0.3
    assert gate.judge(results).outcome == "passed"
    results.run.skipped = [Skipped("pins=4", "too large")]
    assert gate.judge(results).outcome == "inconclusive"


def test_servers_that_were_not_restarted_get_no_verdict_from_their_luck():
    results = simulated.results({cell(1): (100, 93.6)}, rounds=40, noise=0.2, restarted=False)
    results.run.fail_above = 0.001
    assert list(results.comparison["verdict"]) == ["unresolved"]
    assert gate.open_cells(results) == [] and "cannot be restarted" in gate.judge(results).message


@pytest.mark.parametrize("tails", [3, 1000])
def test_looking_again_and_again_keeps_the_gates_error_rate(tails):
    """A cell that lies just at the limit is the worst case, both for passing and for failing."""
    trials = np.random.default_rng(3).standard_t(tails, (400, 1000))
    looks = list(filter(stats.is_look, range(1, 1000)))
    alpha = stats.cell_alpha(1, sequential=True)
    found = np.array([[stats.estimate(rounds[:n], alpha) for n in looks] for rounds in trials])
    passed, failed = (found[..., 2] < 0).any(axis=1), (found[..., 1] > 0).any(axis=1)
    assert 0 < passed.mean() <= stats.ALPHA and 0 < failed.mean() <= stats.ALPHA
