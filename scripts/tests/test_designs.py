"""Designs in real servers: the series, or under `make test-designs` each step and design too."""

import os
from contextlib import ExitStack

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import patched
from pin_bench.patching import designs, patch
from pin_bench.servers.launcher import running
from support import one

pytestmark = pytest.mark.slow

PARTS = [(name, None) for name in designs.names() if name != designs.OURS]
PARTS += [(designs.OURS, ",".join(designs.STEPS[:count])) for count in range(1, 5)]
PARTS += [(designs.OURS, "lookup"), (designs.OURS, "lookup,direct")]
PAGES = 300


def test_the_series_passes_postgresqls_tests():
    modules = [f"modules/test_{name}" for name in ("buffer_hint", "resowner")]
    folders = [f"src/test/{name}" for name in ("regress", "isolation", *modules)]
    patched.make_check(patched.series(), *folders)


@pytest.mark.skipif("PIN_BENCH_TEST_ALL_DESIGNS" not in os.environ, reason="make test-designs")
@pytest.mark.parametrize(("design", "steps"), PARTS)
def test_each_step_and_design_passes_make_check(design, steps):
    changes = patch.changed_files(patched.tree(), design, steps and steps.split(","))
    patched.make_check(changes, "src/test/regress")


@pytest.fixture(scope="module")
def clusters():
    specs = [patched.spec("stock", {}), patched.spec("ours", patched.series())]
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
    stock, ours = (outcome(db, "SELECT owner_script('t', %s)", script) for db in both)
    assert ours == stock


def test_ours_keeps_its_table_for_a_while_after_a_burst(ours):
    grown = "SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'PrivateRefCount'"
    outcome(ours, "SELECT take_pins('t', %s, 1)", PAGES)
    assert [one(ours, grown) for _ in range(70)][50::19] == [1, 0]


def counted(connection, reads, seed):
    """What a server reports of some reads, and by how much they raise its statistics."""
    io = "SELECT context, hits, reads, reuses FROM {} WHERE object = 'relation' {} ORDER BY 1"
    queries = [io.format("pg_stat_io", "AND backend_type = 'client backend'")]
    queries += ["SELECT '', heap_blks_hit, heap_blks_read FROM pg_statio_user_tables"]
    if connection.info.server_version >= 180000:
        queries += [io.format("pg_stat_get_backend_io(pg_backend_pid())", "")]

    def statistics():
        connection.execute("SELECT pg_stat_force_next_flush()")
        rows = [row for query in queries for row in connection.execute(query, prepare=False)]
        return [count or 0 for row in rows for count in row[1:]]

    # Twice, so that the catalogs are cached when it counts.
    for _ in range(2):
        statistics()
        before = statistics()
        report = one(connection, f"SELECT replay_reads('t', {reads}, {seed})")
        after = statistics()
    return report, [new - old for old, new in zip(before, after, strict=True)]


@settings(max_examples=15)
@given(reads=st.integers(100, 5000), seed=st.integers(0, 2**31 - 1))
def test_ours_counts_what_stock_counts(both, reads, seed):
    stock, ours = (counted(connection, reads, seed) for connection in both)
    assert ours == stock
    assert sum(stock[1]) >= 2 * reads
