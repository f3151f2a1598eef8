"""Result folders: as written, as a spreadsheet saves them again, and damaged."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import simulated
from pin_bench import api
from pin_bench.errors import BenchError
from pin_bench.results import store
from pin_bench.results.folders import new_folder
from pin_bench.results.recorder import Recorder

STORED = Path(__file__).with_name("stored")
TRUTH = {simulated.cell(1): (80,), simulated.cell(1000, "random"): (1200,)}


@pytest.fixture
def folder(tmp_path):
    recorder = Recorder(tmp_path, simulated.run(TRUTH, ["18"]))
    recorder.add(simulated.rows(TRUTH, ["18"], rounds=4, seed=1))
    recorder.save("finished")
    return tmp_path


def resave(folder, change):
    path = folder / "samples.csv"
    path.write_bytes(change(path.read_text()).encode())


def rows_reversed(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *reversed(rows)])


def times_reversed(text):
    header, *rows = text.splitlines()
    cells, times = zip(*(row.rsplit(",", 1) for row in rows), strict=True)
    return "\n".join([header, *map(",".join, zip(cells, reversed(times), strict=True))])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
        lambda text: "My results,,,\n\n" + text + ",,,,,,,,,,,\n\n",
        lambda text: text.replace("server,round", "Server,ROUND"),
        lambda text: text.replace("\n", ",\n"),
        rows_reversed,
    ],
)
def test_a_file_saved_again_gives_the_same_table(folder, change):
    clean = store.load(folder).table
    resave(folder, change)
    pd.testing.assert_frame_equal(store.load(folder).table, clean)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace(".", ""), "decimal marks"),
        (lambda text: text.replace(",1000,", ',"1,000",'), "decimal marks"),
        (lambda text: re.sub(r"\d\.\d+\n", "0\n", text), "rounded"),
        (times_reversed, "not those that the run wrote"),
        (lambda text: text[: text.rindex("\n18")], "has 47 samples"),
        (lambda text: text.replace("pattern", "order"), "lost the column pattern"),
        (lambda text: text.replace(",4096,", ",#N/A,", 1), "'#N/A' where pages"),
        (lambda text: text.replace("\n18,", "\n18.0,"), "names a server '18.0'"),
        (lambda text: "", "no header"),
    ],
)
def test_a_changed_file_is_refused_with_the_cause(folder, change, cause):
    resave(folder, change)
    with pytest.raises(BenchError, match=cause):
        store.load(folder)


def test_a_killed_run_keeps_the_rounds_that_it_counted(folder):
    run = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(run | {"status": "running"}))
    resave(folder, lambda text: text + "18,5,1,1,fi")
    assert len(store.load(folder).samples) == 48


def test_a_later_format_is_refused(folder):
    (folder / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(BenchError, match="format version 99"):
        store.load(folder)


def test_a_version_in_quotes_is_the_same_version(tmp_path):
    copy = shutil.copytree(STORED / "1/sweep", tmp_path / "copy")
    run = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(run | {"format_version": "1"}))
    pd.testing.assert_frame_equal(store.load(copy).table, store.load(STORED / "1/sweep").table)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"seed": "x"}, r"got `str` - at `\$.seed`"), ({"servers": [{}]}, "missing .* `label`")],
)
def test_a_damaged_record_is_named(folder, change, cause):
    run = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(run | change))
    with pytest.raises(BenchError, match=cause):
        store.load(folder)


@pytest.mark.parametrize("name", ["visibility", "contention"])
def test_samples_that_pandas_saved_again_open(tmp_path, name):
    copy = shutil.copytree(STORED / "1" / name, tmp_path / "copy")
    samples = pd.read_csv(copy / "samples.csv")
    assert samples.isna().any(axis=None)
    samples.to_csv(copy / "samples.csv")
    pd.testing.assert_frame_equal(store.load(copy).table, store.load(STORED / "1" / name).table)


def test_a_sample_of_no_time_names_the_clock(tmp_path):
    recorder = Recorder(tmp_path, simulated.run(TRUTH, ["18"]))
    with pytest.raises(BenchError, match="clock, which is too coarse"):
        recorder.add([("18", 1, 1, *simulated.cell(1), 4096, 0.0)])


def test_a_saved_comparison_keeps_each_runs_waits(tmp_path):
    copy = shutil.copytree(STORED / "1/scaling", tmp_path / "copy")
    api.compare_saved([STORED / "1/scaling", copy], out=tmp_path / "both")
    api.report(tmp_path / "both")
    waits, before = (pd.read_csv(folder / "waits.csv") for folder in (tmp_path / "both", copy))
    assert waits["server"].nunique() == 2
    assert list(waits["sightings"]) == 2 * list(before["sightings"])


def test_no_folder_is_reused(folder, monkeypatch):
    with pytest.raises(BenchError, match="never overwritten"):
        new_folder(folder, "sweep")
    monkeypatch.chdir(folder)
    assert len({new_folder(None, "sweep") for _ in range(3)}) == 3


@pytest.mark.parametrize(
    "stored", sorted(STORED.glob("*/*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_folders_of_every_released_format_open(tmp_path, stored):
    copy = shutil.copytree(stored, tmp_path / "copy")
    tables = {path.name for path in copy.glob("*.csv")} - {"samples.csv"}
    api.report(copy)
    assert tables
    for name in tables:
        before, after = pd.read_csv(stored / name), pd.read_csv(copy / name)
        pd.testing.assert_frame_equal(after[before.columns], before)
