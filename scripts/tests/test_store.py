"""Result folders: as written, as a spreadsheet saves them again, and damaged."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import simulated
from pin_bench.errors import BenchError
from pin_bench.results import store

TRUTH = {simulated.cell(1): (80,), simulated.cell(1000, "random"): (1200,)}


@pytest.fixture
def folder(tmp_path):
    recorder = store.Recorder(tmp_path, simulated.run(TRUTH, ["18"]))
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


def test_no_folder_is_reused(folder, monkeypatch):
    with pytest.raises(BenchError, match="never overwritten"):
        store.new_folder(folder, "sweep")
    monkeypatch.chdir(folder)
    assert len({store.new_folder(None, "sweep") for _ in range(3)}) == 3


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").glob("*/*")), ids=lambda path: path.name
)
def test_folders_of_every_released_format_open(cli, tmp_path, stored):
    copy = shutil.copytree(stored, tmp_path / "copy")
    tables = {path.name for path in copy.glob("*.csv")} - {"samples.csv"}
    cli("report", copy)
    assert tables
    for name in tables:
        before, after = pd.read_csv(stored / name), pd.read_csv(copy / name)
        pd.testing.assert_frame_equal(after[before.columns], before)
