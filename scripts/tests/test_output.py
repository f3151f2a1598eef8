"""What the tables, findings and plots say about samples with a known truth."""

import json
import re
import shlex
import subprocess
import xml.etree.ElementTree as ElementTree

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import simulated
from pin_bench.experiments.sweep import analysis, view
from pin_bench.output import comparison, context, text
from pin_bench.output.report import write_section
from pin_bench.results import gate
from pin_bench.results.tables import Results
from simulated import cell

TRACE = 1e-6  # of noise: with none there would be no interval
PINS = (1, 8, 9, 32, 33, 100)


def layered_truth():
    truth = {}
    for pins in PINS:
        owner = 10 if pins <= 32 else 30
        times = {"empty": 1, "mapping": 41, "refcount": 6, "resowner": owner}
        times["read"] = 70 + owner + 60 * (pins > 8)
        truth |= {cell(pins, layer=layer): (ns,) for layer, ns in times.items()}
    return truth


def exact_sweep(**server):
    return simulated.results(layered_truth(), ["18"], rounds=3, noise=TRACE, **server)


def test_findings_name_the_cliffs_and_the_share():
    results = exact_sweep()
    assert [(c.before, c.after, c.cause) for c in analysis.cliffs(results, "fifo", "window")] == [
        (8, 9, "refcount array"),
        (32, 33, "ResourceOwner array"),
    ]
    findings = " ".join(view.page(results).findings)
    assert "80.0 ns (80.0 to 80.0) at 1 pin and 160 ns" in findings
    assert "19% at 100 pins" in findings


def test_a_machine_that_changes_speed_is_named_and_hides_no_cliff():
    steady = simulated.results(layered_truth(), ["18"], rounds=7)
    samples = steady.samples.copy()
    samples.loc[samples["round"] > 3, "ns_per_op"] *= 2
    unsteady = Results(steady.run, samples)

    found = analysis.cliffs(unsteady, "fifo", "window")
    assert [cliff.before for cliff in found] == [8, 32]
    assert [cliff.rise for cliff in found] == pytest.approx([140 / 80, 3], rel=0.05)
    assert context.cautions(steady) == []
    assert "speed varied" in " ".join(context.cautions(unsteady))


def test_a_second_cliff_is_listed_with_no_cause():
    times = {4: 100, 5: 120, 8: 120, 9: 180}
    truth = {cell(pins): (ns,) for pins, ns in times.items()}
    truth |= {cell(pins, layer="resowner"): (10,) for pins in times}
    found = analysis.cliffs(simulated.results(truth, ["18"], 3, noise=TRACE), "fifo", "window")
    assert [(cliff.before, cliff.cause) for cliff in found] == [(4, "refcount array"), (8, "")]


def test_cache_pressure_is_no_part_of_the_share_and_no_bar_is_negative():
    times = {"empty": 700, "mapping": 800, "refcount": 710, "resowner": 710, "read": 800}
    truth = {cell(1, layer=name)._replace(pressure=4096): (ns,) for name, ns in times.items()}
    page = view.page(simulated.results(truth, ["18"], 3, noise=TRACE))
    assert "The ResourceOwner's share is 10% at 1 pin." in page.findings
    assert "breakdown" not in page.figures and "below zero" in page.findings[-1]


def test_the_breakdown_adds_up_and_counts_the_loop_once():
    parts = analysis.breakdown(exact_sweep())
    at_100 = parts[parts["pins"] == 100].set_index("part")["ns_per_op"].to_dict()
    assert at_100 == pytest.approx(
        {"empty": 1, "mapping": 40, "resowner": 29, "refcount": 5, "remainder": 85}, abs=0.001
    )


def test_a_bypassed_resowner_is_not_subtracted():
    page = view.page(exact_sweep(pins_use_resowner=False))
    assert "subtracted" not in page.figures
    assert "resowner" not in set(page.tables["breakdown.csv"]["part"])
    assert view.BYPASS in page.findings


@pytest.mark.parametrize("labels", [["18"], ["a", "b"]])
def test_a_debug_build_is_named_on_every_table_and_plot(tmp_path, labels):
    truth = {each: times * len(labels) for each, times in layered_truth().items()}
    write_section(
        simulated.results(truth, labels, 3, assertions=True, optimized=False, folder=tmp_path), view
    )
    files = list(tmp_path.iterdir())
    assert {file.suffix for file in files} >= {".csv", ".svg", ".txt", ".html"}
    for file in files:
        assert "assertion and unoptimised build" in file.read_text(), file.name


def test_labels_stay_text(tmp_path):
    label = "_<script>$\\frac$ & " + "long/" * 30
    truth = {cell(pins): (100, 120) for pins in (1, 8)}
    write_section(simulated.results(truth, ["base", label], 4, folder=tmp_path), view)
    assert "<script>" not in (tmp_path / "report.html").read_text()
    for plot in tmp_path.glob("*.svg"):
        ElementTree.parse(plot)
    assert set(pd.read_csv(tmp_path / "compare.csv")["candidate"]) == {label}
    assert max(map(len, (tmp_path / "compare.txt").read_text().splitlines())) <= 72


def test_a_control_character_breaks_no_plot(tmp_path):
    results = simulated.results({cell(1): (100, 120)}, ["a\x01", "b\x1b[0m"], 4, folder=tmp_path)
    results.run.parameters["relation"] = "t\x02"
    write_section(results, view)
    assert [ElementTree.parse(plot).getroot().tag[-3:] for plot in tmp_path.glob("*.svg")] == [
        "svg"
    ] * 2


def test_a_pull_request_and_a_program_get_the_verdicts_and_the_gate(tmp_path):
    truth = {cell(1): (100, 100), cell(8): (100, 150)}
    results = simulated.results(truth, ["a|b", "@all <b>"], 20, noise=0.1, folder=tmp_path)
    results.run.fail_above = 0.03
    results.run.gate = gate.judge(results)
    write_section(results, view, png=True)

    found = json.loads((tmp_path / "compare.json").read_text())
    assert (found["gate"]["outcome"], found["gate"]["limit"]) == ("failed", 0.03)
    assert [(c["pins"], c["verdict"]) for c in found["cells"]] == [(1, "same"), (8, "slower")]
    markdown = (tmp_path / "compare.md").read_text()
    assert "**Gate failed" in markdown and re.search(r"\| \+[45]\d\.\d% \|.*\*\*slower", markdown)
    assert not re.search(r"a\|b|@all|<b>", markdown)
    html = (tmp_path / "report.html").read_text()
    assert html.index('<td class="slower">') < html.index("Findings") < html.index("<img")
    assert (tmp_path / "ratio.png").read_bytes().startswith(b"\x89PNG")


def test_a_table_with_many_keys_fits_a_mailing_list():
    truth = {
        cell(pins, pattern, layer, shape): (100, 101, 99)
        for pins in (1, 100_000)
        for pattern in ("fifo", "random")
        for layer in ("read", "resowner")
        for shape in ("window", "batch")
    }
    table = comparison.page(simulated.results(truth, ["a", "b", "c"], 3)).text
    assert max(map(len, table.splitlines())) <= 72
    assert table.count("100000") == 16


def test_a_mapping_that_pins_bypass_is_no_part_of_the_breakdown():
    results = exact_sweep(pins_lock_mapping=False)
    parts = analysis.breakdown(results).query("pins == 100").set_index("part")["ns_per_op"]
    assert "mapping" not in parts and parts.sum() == pytest.approx(160, abs=0.001)
    assert "not what a pin does" in " ".join(context.cautions(results))


def test_a_part_is_never_above_the_whole(tmp_path):
    """One round in two was disturbed, and there are too few to trim it."""
    truth = {cell(10_000): (200,), cell(10_000, layer="resowner"): (40,)}
    samples = simulated.results(truth, ["18"], rounds=2).samples
    samples.loc[(samples["round"] == 1) & (samples["layer"] == "read"), "ns_per_op"] *= 8
    results = Results(simulated.run(truth, ["18"]), samples, tmp_path)
    assert analysis.without_resowner(results)["ns_per_op"].isna().all()
    said = " ".join(write_section(results, view).summary.split())
    assert "(too few rounds)" in said and "Raise --rounds" in said and "rounds to subtract" in said


def test_equal_rounds_get_no_interval_of_zero_width():
    results = simulated.results({cell(1): (100, 104)}, rounds=2, noise=0)
    assert results.table.eval("ns_low < ns_per_op < ns_high").all()
    assert list(results.comparison["verdict"]) == ["unresolved"]


def test_a_wild_interval_is_not_printed():
    assert text.with_interval(1.38, 0.001, 1527441, "times") == "1.38 times (too few rounds)"
    assert text.with_interval(5, 5, 5, "ns") == "5.00 ns (too few rounds)"


@pytest.mark.parametrize(("disturbed_rounds", "verdict"), [(10, "same"), (20, "unresolved")])
def test_disturbed_turns_make_no_verdict(disturbed_rounds, verdict):
    clean = simulated.results({cell(1): (100, 100)}, rounds=20, noise=0.2)
    disturbed = (clean.samples["server"] == "b") & (clean.samples["round"] <= disturbed_rounds)
    times = clean.samples["ns_per_op"].mask(disturbed, lambda ns: ns / 3)
    results = Results(clean.run, clean.samples.assign(ns_per_op=times, disturbed=disturbed))
    assert list(results.comparison["verdict"]) == [verdict]
    stated = text.with_interval(*results.contrast({"server": "b"}, {"server": "a"}), "times")
    assert stated.startswith("an unknown number" if verdict == "unresolved" else ("0.99", "1.00"))


def test_differences_leave_out_warnings_and_paths():
    (base,) = simulated.run(
        {}, ["18"], cflags="-Wall -O2 -isystem /a -fdebug-prefix-map=/a=/b"
    ).servers
    other = replace(base, cflags="-O3 -isystem /c", assertions=True)
    assert context.differences([base, base]) == []
    assert context.differences([base, other]) == ["assertions: off vs on", "flags: -O2 vs -O3"]


@given(st.lists(st.text("ab /'$\\=\"", min_size=1, max_size=100), min_size=1, max_size=5))
def test_a_wrapped_command_is_the_same_command(words):
    wrapped = text.wrap_command(shlex.join(["printf", "%s\\n", *words]))
    assert max(map(len, wrapped.splitlines())) <= 72
    assert subprocess.check_output(["sh", "-c", wrapped], text=True).splitlines() == words
