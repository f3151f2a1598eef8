"""Servers built from a source tree."""

import shutil
import subprocess
from pathlib import Path

import pytest

from pin_bench.errors import BenchError
from pin_bench.servers import source
from pin_bench.servers.debian import debian_source
from pin_bench.servers.launcher import running
from support import one, skip_without_debian_source

pytestmark = pytest.mark.skipif(shutil.which("git") is None, reason="needs git")

BUFMGR = "src/backend/storage/buffer/bufmgr.c"


def git(tree, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "gc.auto=0"]
    return subprocess.check_output(["git", "-C", tree, *identity, *arguments], text=True)


def commit_all(tree):
    git(tree, "init", "--quiet")
    git(tree, "add", "--all")
    git(tree, "commit", "--quiet", "--no-gpg-sign", "--message", "base")


def state(tree):
    return {path: path.lstat().st_mtime_ns for path in tree.rglob("*")}


def test_a_snapshot_follows_content_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    tree = tmp_path / "my tree"
    for name in [*source.BUILD_INPUTS, BUFMGR]:
        file = tree / (f"{name}/Makefile" if name in ("config", "contrib", "doc", "src") else name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("one\n")
    commit_all(tree)
    clean = source.snapshot(tree)
    assert source.snapshot(tree, "HEAD") == clean

    (tree / "src/Makefile.global").write_text("configured\n")
    (tree / BUFMGR).with_suffix(".o").write_text("built\n")
    (tree / BUFMGR).write_bytes(b"one\r\n")
    assert source.snapshot(tree) == clean

    (tree / BUFMGR).write_text("two\n")
    edited = source.snapshot(tree)
    (tree / "src/untracked.h").write_text("new\n")
    assert len({clean, edited, source.snapshot(tree)}) == 3
    assert source.snapshot(tree, "HEAD") == clean

    with pytest.raises(BenchError, match="no git revision 'nope'"):
        source.snapshot(tree, "nope")


def test_a_patch_is_built_and_the_tree_is_left_alone(tmp_path):
    skip_without_debian_source()
    tree = Path(shutil.copytree(debian_source(18), tmp_path / "post gres@home"))
    commit_all(tree)
    original = (tree / BUFMGR).read_text()

    marker = "int patched_marker(void); int patched_marker(void) { return 1; }\n"
    (tree / BUFMGR).write_text(original + marker)
    before = state(tree)
    with running([f"{tree}@HEAD", str(tree)]) as servers:
        binaries = [(server.installation.bin / "postgres").read_bytes() for server in servers]
        assert [b"patched_marker" in binary for binary in binaries] == [False, True]
        assert servers[0].info["cflags"] == servers[1].info["cflags"]
        assert servers[1].info["optimized"] and not servers[1].info["assertions"]
        with servers[1].connect() as db:
            assert one(db, "SELECT pins FROM pin_bench(12)") == 12
    assert state(tree) == before

    # The same C file, compiled with other flags.
    with (tree / BUFMGR).with_name("Makefile").open("a") as makefile:
        makefile.write("bufmgr.o: CFLAGS += -Dpatched_marker=renamed_marker\n")
    assert b"renamed_marker" in (source.build(tree).bin / "postgres").read_bytes()

    (tree / BUFMGR).write_text(original + "int broken = no_such_name;\n")
    with pytest.raises(BenchError, match=r"bufmgr\.c:\d+.*no_such_name"):
        source.build(tree)
