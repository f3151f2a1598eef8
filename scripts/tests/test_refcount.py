"""The patch and refcount commands. test_designs.py runs the patched servers."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from conftest import CHECKOUT, DRIVER
from pin_bench.errors import BenchError
from pin_bench.patching import designs, patch
from pin_bench.patching.flatten import flatten
from pin_bench.servers.target import released
from support import skip_without_debian_source

PATCHED = ("configure", patch.BUFMGR, patch.RESOWNER)


def release(major):
    skip_without_debian_source()
    return patch.open_tree(f"debian:{major}").path


def small_copy(major, folder):
    """The files of a release that a patch reads."""
    for name in PATCHED:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(release(major) / name, folder / name)
    return folder


@pytest.fixture
def tree(tmp_path):
    return small_copy(18, tmp_path / "a tree")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def apply(diff, folder, *options):
    subprocess.run(["patch", "-s", "-p1", "--fuzz=0", *options], input=diff, cwd=folder, check=True)


def printed_diff(*arguments):
    return subprocess.run([*DRIVER, "patch", *arguments], capture_output=True, check=True).stdout


@pytest.mark.parametrize(("major", "names"), [(17, ["pg19", "ours"]), (18, designs.names())])
def test_each_patch_applies_and_compiles(tmp_path, major, names):
    # The installed headers supply those that a build generates.
    includes = ["src/include", release(major) / "src/include", released(major).headers]
    command = ["cc", "-fsyntax-only", "-Wall", "-Werror", "-Wdeclaration-after-statement"]
    command += ["-D_GNU_SOURCE", "-DUSE_ASSERT_CHECKING", *(f"-I{path}" for path in includes)]
    command += ["-idirafter", CHECKOUT / "src/shim", patch.BUFMGR, patch.RESOWNER]

    def check(design):
        folder = small_copy(major, tmp_path / design)
        apply(patch.diff(patch.open_tree(str(folder)), design).encode(), folder)
        subprocess.run(command, cwd=folder, check=True)
        return (folder / patch.HEADER).read_text()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        texts = list(pool.map(check, names))
    assert len(set(texts)) == len(texts)
    assert not re.search("Survey|PG_VERSION_NUM|NOLINT|TABLE_ALONE", "".join(texts))


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_patch_gives_ours_and_leaves_the_tree_alone(tree, line_end):
    for file, text in contents(tree).items():
        file.write_bytes(text.replace(b"\n", line_end))
    before = contents(tree)

    diff = printed_diff("--source", tree)
    assert (
        diff
        == printed_diff(" OURS", "--source", tree)
        != printed_diff("No_Array", "--source", tree)
    )
    assert contents(tree) == before

    apply(diff, tree)
    assert b"ReleaseListedPins" in (tree / patch.RESOWNER).read_bytes()
    assert all(text.count(line_end) == text.count(b"\n") for text in contents(tree).values())
    with pytest.raises(BenchError, match="already has a design"):
        patch.open_tree(str(tree))
    apply(diff, tree, "-R")
    assert contents(tree) == before


def test_each_file_keeps_its_own_line_ends(tree):
    resowner = tree / patch.RESOWNER
    resowner.write_bytes(resowner.read_bytes().replace(b"\n", b"\r\n"))
    apply(printed_diff("--source", tree), tree)
    assert resowner.read_bytes().count(b"\r\n") == resowner.read_bytes().count(b"\n")
    assert b"\r" not in (tree / patch.BUFMGR).read_bytes()


@pytest.mark.parametrize(
    ("restored", "complaint"),
    [([patch.BUFMGR], "already has a design"), (PATCHED, "remove .*buf_refcount.h and .*head.h")],
)
def test_a_patch_that_is_half_undone_is_refused(tree, restored, complaint):
    apply(patch.diff(patch.open_tree(str(tree)), designs.OURS).encode(), tree)
    for name in restored:
        shutil.copyfile(release(18) / name, tree / name)
    with pytest.raises(BenchError, match=complaint):
        patch.open_tree(str(tree))


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("configure", "PACKAGE_VERSION='18", "PACKAGE_VERSION='16", "is PostgreSQL 16"),
        (patch.BUFMGR, "\nPinBuffer_Locked(", "\nPinLocked(", "PinBuffer_Locked"),
        (patch.BUFMGR, "\nint\t", "\nint x = PrivateRefCountClock, ", "PrivateRefCountClock"),
        (patch.RESOWNER, "\nResourceOwnerDelete(", "\nDelete(", "ResourceOwnerDelete"),
    ],
)
def test_an_unknown_tree_is_refused(cli, tree, name, old, new, complaint):
    (tree / name).write_text((tree / name).read_text().replace(old, new))
    done = cli("patch", "--source", tree, exit_code=2)
    assert complaint in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["patch", "--source", "."], "not a PostgreSQL source tree"),
        (["patch", "--source", "~no-such-user/pg"], "not a PostgreSQL source tree"),
        (["patch", "--source", "debian:15"], "can be patched into 17"),
        (["patch", "btree", "--source", "."], "no-array, pg19, ours"),
        (["refcount", "--source", ".", "--keys", "real"], "tables alone"),
        (["refcount", "--keys", "dense", "--stride", "8"], "add strided"),
        (["profile", "--experiment", "refcount", "--designs", "ours,pg18"], "one cell"),
        (["refcount", "--fail-above", "3%"], "needs --source"),
    ],
)
def test_bad_options(cli, arguments, complaint):
    assert complaint in cli(*arguments, exit_code=2).stderr


def test_flatten_settles_only_its_own_conditions(tmp_path):
    (tmp_path / "part.h").write_text("#ifndef REFCOUNT_P_H\n#define REFCOUNT_P_H\nonce\n#endif\n")
    (tmp_path / "design.h").write_text(
        '#include "part.h"\n#include "part.h"\n#include "utils/rel.h"\n'
        "#if PG_VERSION_NUM >= 190000\nnew\n#else\nold\n#endif\n"
        "#ifdef REFCOUNT_UNSET\n#ifdef __GNUC__\nhidden\n#endif\n#endif\n"
        "#ifdef __clang__\nthis\n#else\nthat\n#endif\n"
    )
    for version, word in ((18, "old"), (19, "new")):
        body = flatten(tmp_path / "design.h", version, "x.h").text.partition("#define X_H")[2]
        assert " ".join(body.split()) == (
            f'#include "utils/rel.h" once {word} #ifdef __clang__ this #else that #endif '
            "#endif /* X_H */"
        )


@pytest.mark.parametrize(
    "text",
    [
        "#define REFCOUNT_PACKED\n#if defined(REFCOUNT_PACKED)\n#endif\n",
        "#ifdef __aarch64__\n  #define REFCOUNT_PACKED\n#endif\n",
        "#if PG_VERSION_NUM >= 180002\n#define REFCOUNT_PACKED\n#endif\n",
        "#define REFCOUNT_PACKED\n#undef REFCOUNT_PACKED\n",
        "#endif\n",
    ],
)
def test_flatten_refuses_what_would_differ_from_the_extension(tmp_path, text):
    (tmp_path / "design.h").write_text(text)
    with pytest.raises(BenchError, match=r"design\.h: `"):
        flatten(tmp_path / "design.h", 18, "x.h")


def test_a_new_header_appears_everywhere(tmp_path, tree):
    copy = tmp_path / "checkout"
    for name in ("src", "scripts"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("*.o"))
    for name in ("Makefile", "pin_bench.control", "pin_bench--1.0.sql"):
        shutil.copyfile(CHECKOUT / name, copy / name)
    (copy / "src/refcount/Packed_19.h").write_text('#define REFCOUNT_PACKED\n#include "cached.h"\n')
    (copy / "src/refcount/._Packed_19.h").write_text("an editor's")

    def run(*arguments):
        command = [sys.executable, copy / "scripts/run_bench.py", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert ".-packed" not in run("patch", "--help")
    assert "refcount : 30" in run("patch", "packed-19", "--source", tree)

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
