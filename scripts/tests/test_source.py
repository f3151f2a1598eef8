"""Servers built from a source tree."""

import shutil
from pathlib import Path

import pytest

from pin_bench.errors import ServerUnusable
from pin_bench.servers.debian import debian_source
from pin_bench.servers.launcher import running
from pin_bench.servers.target import resolve
from support import one, skip_without_debian_source
from toy_postgres import BUFMGR, make_repository, state

pytestmark = pytest.mark.skipif(shutil.which("git") is None, reason="needs git")


@pytest.mark.slow
def test_a_patch_is_built_and_the_tree_is_left_alone(tmp_path):
    skip_without_debian_source()
    tree = Path(shutil.copytree(debian_source(18), tmp_path / "post gres@home"))
    shutil.rmtree(tree / "doc")
    make_repository(tree, {})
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
    assert b"renamed_marker" in (resolve([str(tree)])[0].where.bin / "postgres").read_bytes()

    # A header that only the last build's list of dependencies knows, and a library of psql's.
    (tree / BUFMGR).write_text(original + '#include "marker.h"\n')
    for name in ("first_marker", "second_marker"):
        (tree / BUFMGR).with_name("marker.h").write_text(marker.replace("patched_marker", name))
        with (tree / "src/port/path.c").open("a") as library:
            library.write(marker.replace("patched_marker", f"port_{name[:3]}"))
        programs = resolve([str(tree)])[0].where.bin
        assert name.encode() in (programs / "postgres").read_bytes()
        for client in ("psql", "pgbench", "initdb"):
            assert f"port_{name[:3]}".encode() in (programs / client).read_bytes()

    (tree / BUFMGR).write_text(original + "int broken = no_such_name;\n")
    with pytest.raises(ServerUnusable, match=r"bufmgr\.c:\d+.*no_such_name"):
        resolve([str(tree)])
