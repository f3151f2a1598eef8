"""Building and testing PostgreSQL with a design in it, always with assertions.

PIN_BENCH_TEST_SOURCE names the tree; the default is debian:18.
"""

import os
import shutil
from functools import cache
from pathlib import Path

from pin_bench.patching import designs, patch
from pin_bench.servers import snapshots
from pin_bench.servers.programs import run_program
from pin_bench.servers.recipe import Recipe
from pin_bench.servers.scratch import scratch_dir, server_account
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.workspace import workspace_with
from support import skip_without_debian_source

CONFIGURE = ("--enable-cassert", "--enable-injection-points", "CFLAGS=-O1")
FUNCTIONS = tuple(
    Path(__file__).parent / "refcount" / f"{name}.{kind}"
    for name in ("owners", "hits")
    for kind in ("c", "sql")
)


@cache
def tree():
    name = os.environ.get("PIN_BENCH_TEST_SOURCE")
    if name is None:
        skip_without_debian_source()
    return patch.open_tree(name or "debian:18")


@cache
def series():
    return patch.changed_files(tree(), designs.OURS)


def spec(label, changes):
    return ServerSpec(
        str(tree().path), {}, label, configure=CONFIGURE, changes=changes, extra_sources=FUNCTIONS
    )


def object_tree(changes):
    snapshot = snapshots.with_changes(snapshots.of_working_tree(tree().path), changes)
    return workspace_with(snapshot, Recipe(configure=CONFIGURE))


def add_walreceiver(installation, changes):
    """The driver's own installations have no use for it."""
    folder = "src/backend/replication/libpqwalreceiver"
    with object_tree(changes) as workspace:
        workspace.make("-C", folder)
        shutil.copy(workspace.folder / folder / "libpqwalreceiver.so", installation.modules)


def make_check(changes, *folders):
    """Root may not run a server, so this runs in a copy that another account can use."""
    with scratch_dir() as scratch:
        copy = scratch / "tree"
        with object_tree(changes) as workspace:
            workspace.make("all")
            for folder in folders:
                workspace.make("-C", folder)
            shutil.copytree(workspace.folder, copy)
        if account := server_account():
            for path in (copy, *copy.rglob("*")):
                os.chown(path, account["user"], account["group"])

        for folder in folders:
            command = ["make", "-s", "-C", copy / folder, "check"]
            command += [f"abs_top_{name}={copy}" for name in ("builddir", "srcdir")]
            try:
                assert "tests passed" in run_program(command, f"{folder} failed", **account)
            finally:
                for diffs in (copy / folder).rglob("regression.diffs"):
                    print(diffs.read_text(errors="replace")[:20_000])
