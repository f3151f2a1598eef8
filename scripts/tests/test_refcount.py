"""The refcount command."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

from conftest import CHECKOUT
from pin_bench.patching import designs
from support import skip_without_debian_source


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["refcount", "--source", ".", "--keys", "real"], "tables alone"),
        (["refcount", "--keys", "dense", "--stride", "8"], "add strided"),
        (["profile", "--experiment", "refcount", "--designs", "ours,pg18"], "one cell"),
        (["refcount", "--fail-above", "3%"], "needs --source"),
    ],
)
def test_bad_options(cli, arguments, complaint):
    assert complaint in cli(*arguments, exit_code=2).stderr


def test_a_new_header_appears_everywhere(tmp_path):
    skip_without_debian_source()
    copy = tmp_path / "checkout"
    for name in ("src", "scripts"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("*.o"))
    for name in ("Makefile", "pin_bench.control", *CHECKOUT.glob("pin_bench--*.sql")):
        shutil.copy(CHECKOUT / name, copy)
    (copy / "src/refcount/Packed_19.h").write_text('#define REFCOUNT_PACKED\n#include "cached.h"\n')
    (copy / "src/refcount/._Packed_19.h").write_text("an editor's")

    def run(*arguments):
        command = [sys.executable, copy / "scripts/run_bench.py", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert ".-packed" not in run("patch", "--help")
    assert "+#define REFCOUNT_PACKED" in run("patch", "packed-19", "--source", "debian:18")

    out = tmp_path / "out"
    summary = run("refcount", "--server", "18", "--pins", "1,100", "--rounds", "2", "--out", out)
    table = pd.read_csv(out / "results.csv")
    assert set(table["design"]) == {*designs.names(), "packed-19"}
    assert set(table["keys"]) == {"dense", "strided", "scattered", "real"}
    assert (table["bytes"] > 8 * table["pins"]).all()
    assert "packed-19" in summary
    assert "table alone" in summary
    assert "packed-19" in (out / "cost.svg").read_text()
    assert "8 are displaced, by at most 1" in (out / "layout.svg").read_text()


def test_runs_with_different_strides_are_not_compared(cli, tmp_path):
    cells = ["--server", "18", "--designs", "no-array", "--pins", "100", "--patterns", "fifo"]
    for stride in ("1", "64"):
        out = tmp_path / stride
        done = cli("refcount", *cells, "--stride", stride, "--rounds", "2", "--out", out)
        assert f"stride {stride} keys" in done.stdout
    probes = [pd.read_csv(tmp_path / n / "results.csv")["probes_mean"].item() for n in ("1", "64")]
    assert probes[0] == 1 < probes[1]
    done = cli("compare", tmp_path / "1", tmp_path / "64", "--out", tmp_path / "both", exit_code=2)
    assert "differ in stride" in done.stderr


def test_real_keys_need_room_for_the_whole_working_set(cli, tmp_path):
    cells = ["--server", "18", "--designs", "ours", "--pins", "1000", "--keys", "real"]
    done = cli("refcount", *cells, "--set", "shared_buffers=2048", "--out", tmp_path, exit_code=2)
    assert "half of shared_buffers" in done.stderr


def test_the_resowner_is_not_subtracted_where_pins_bypass_it(cli, tmp_path):
    out = tmp_path / "out"
    cells = ["--pins", "1,100", "--patterns", "fifo", "--layers", "read,resowner"]
    cli("compare", "18", "18", *cells, "--rounds", "2", "--out", out)
    # No released server bypasses it, so say that the second did.
    head, _, tail = (out / "run.json").read_text().rpartition('"pins_use_resowner": true')
    (out / "run.json").write_text(f'{head}"pins_use_resowner": false{tail}')

    assert "bypass the ResourceOwner" in cli("report", out).stdout
    totals = pd.read_csv(out / "results.csv").query("layer == 'read'")
    both = pd.read_csv(out / "subtracted.csv").merge(totals, on=["server", "pins"])
    assert list(both["subtracted"]) == [True, True, False, False]
    assert list(both["ns_per_op_x"] < both["ns_per_op_y"]) == list(both["subtracted"])
    assert all((out / f"{name}.svg").exists() for name in ("total", "resowner", "subtracted"))
