"""Designs in real servers: ours alone, or under `make test-designs` all, with assertions.

PIN_BENCH_TEST_SOURCE names the tree; the default is debian:18.
"""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pin_bench.patching import designs, patch
from pin_bench.servers import snapshots
from pin_bench.servers.launcher import running
from pin_bench.servers.programs import run_program
from pin_bench.servers.recipe import Recipe
from pin_bench.servers.scratch import scratch_dir, server_account
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.workspace import workspace_with
from support import skip_without_debian_source

THOROUGH = "PIN_BENCH_TEST_ALL_DESIGNS" in os.environ
# Without assertions, the object tree is the one that test_source.py builds.
CONFIGURE = ("--enable-cassert",) if THOROUGH else ()
SUITES = [(design, "regress") for design in (designs.names() if THOROUGH else [designs.OURS])]
SUITES += [(designs.OURS, "isolation")] if THOROUGH else []
OWNERS = tuple(Path(__file__).parent / "refcount" / name for name in ("owners.c", "owners.sql"))
PAGES = 300


@pytest.fixture(scope="module")
def tree():
    name = os.environ.get("PIN_BENCH_TEST_SOURCE")
    if name is None:
        skip_without_debian_source()
    return patch.open_tree(name or "debian:18")


def make_check(tree, design, folder):
    """Root may not run a server, so this runs in a copy that another account can use."""
    stock = snapshots.of_working_tree(tree.path)
    snapshot = snapshots.with_changes(stock, patch.changed_files(tree, design))
    with scratch_dir() as scratch:
        copy = scratch / "tree"
        with workspace_with(snapshot, Recipe(configure=CONFIGURE)) as workspace:
            workspace.make("all")
            workspace.make("-C", folder)
            shutil.copytree(workspace.folder, copy)
        if account := server_account():
            for path in (copy, *copy.rglob("*")):
                os.chown(path, account["user"], account["group"])

        command = ["make", "-s", "-C", copy / folder, "check"]
        command += [f"abs_top_{name}={copy}" for name in ("builddir", "srcdir")]
        try:
            return run_program(command, f"make check failed for {design}", **account)
        finally:
            for diffs in (copy / folder).rglob("regression.diffs"):
                print(diffs.read_text(errors="replace")[:20_000])


@pytest.mark.slow
@pytest.mark.parametrize(("design", "suite"), SUITES)
def test_postgresql_passes_its_own_tests(tree, design, suite):
    assert "tests passed" in make_check(tree, design, f"src/test/{suite}")


@pytest.fixture(scope="module")
def clusters(tree):
    changes = {"stock": {}, "ours": patch.changed_files(tree, designs.OURS)}
    specs = [
        ServerSpec(
            str(tree.path), {}, name, configure=CONFIGURE, changes=files, extra_sources=OWNERS
        )
        for name, files in changes.items()
    ]
    with running(specs) as started:
        for cluster in started:
            with cluster.connect() as connection:
                connection.execute(
                    "CREATE TABLE t (filler char(900)) WITH (fillfactor = 10);"
                    f"INSERT INTO t SELECT '' FROM generate_series(1, {PAGES})"
                )
        yield started


@pytest.fixture
def both(clusters):
    with ExitStack() as stack:
        yield [stack.enter_context(cluster.connect()) for cluster in clusters]


@pytest.fixture
def ours(both):
    return both[1]


def outcome(connection, query, *parameters):
    """The query's value or its error's first words, and its count of leak warnings."""
    notices = []

    def note(notice):
        notices.append(notice.message_primary)

    connection.add_notice_handler(note)
    try:
        (value,) = connection.execute(query, parameters).fetchone()
    except psycopg.errors.InternalError_ as error:
        value = " ".join(word for word in str(error).split() if not word.startswith("0x"))
    connection.remove_notice_handler(note)
    assert connection.execute("SELECT pinned_buffers('t')").fetchone() == (0,)
    return value, sum(notice.startswith("resource was not closed") for notice in notices)


def test_only_ours_bypasses_the_resowner(clusters):
    assert [cluster.info["pins_use_resowner"] for cluster in clusters] == [True, False]


def test_ours_warns_of_each_leaked_pin(ours):
    assert outcome(ours, "SELECT take_pins('t', %s, 2)", PAGES) == ("", 2 * PAGES)


def test_ours_releases_on_abort(ours):
    with pytest.raises(psycopg.errors.DivisionByZero):
        ours.execute(f"SELECT take_pins('t', {PAGES}, 1), 1 / (pinned_buffers('t') - {PAGES})")
    assert outcome(ours, "SELECT 1") == (1, 0)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("A+wa", ("10", 0)),  # in its turn among the owner's other resources
        ("A+B+a?Ac?", ("10", 1)),  # one owner's end leaves another's pin
        ("A++B+iAa?Bc?", ("10", 2)),
        ("A+ik?", ("0", 0)),
        ("A+ma?Ca?", ("10", 0)),  # a moved pin goes with its new owner
        ("B+nAa?", ("0", 0)),  # and a child's with its parent
    ],
)
def test_ours_keeps_the_meaning_of_ownership(ours, script, expected):
    assert outcome(ours, "SELECT owner_script('t', %s)", script) == expected


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"ABC++-?ackmn", "+i", "+-", "wa"]), max_size=20))
def test_ours_does_what_stock_does(both, steps):
    script = "A" + "".join(steps)
    stock, ours = (outcome(one, "SELECT owner_script('t', %s)", script) for one in both)
    assert ours == stock


def test_ours_gives_memory_back_after_a_burst(ours):
    grown = "count(*) FROM pg_backend_memory_contexts WHERE name = 'PrivateRefCount'"
    with ours.transaction():
        ours.execute("SELECT pin_bench(10000, samples => 1)")
        assert ours.execute(f"SELECT {grown}").fetchone() == (1,)
    assert ours.execute(f"SELECT {grown}").fetchone() == (0,)
