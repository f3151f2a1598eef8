"""pin_bench_visibility() beside other sessions, and the visibility command."""

import pandas as pd

LOOKUPS = {
    ("vacuum", "unset"): 4,
    ("surely_dead", "unset"): 2,
    ("vacuum", "set"): 0,
    ("surely_dead", "set"): 0,
}


def test_it_borrows_only_committed_transactions(server, db):
    """The newest ones are aborted or still running, and one is the caller's."""
    for _ in range(3):
        with db.transaction(force_rollback=True):
            db.execute("SELECT pg_current_xact_id()")

    with server.connect() as other, other.transaction(), db.transaction():
        other.execute("SELECT pg_current_xact_id()")
        db.execute("SELECT pg_current_xact_id()")
        query = "SELECT lookups_per_tuple FROM pin_bench_visibility(3, sample_us => 3000)"
        assert db.execute(query).fetchone() == (4,)


def test_it_writes_nothing(db):
    state = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text, count(*) FROM pg_class"
    before = db.execute(state).fetchone()
    db.execute("SELECT pin_bench_visibility(2, count_lookups => false)")
    assert db.execute(state).fetchone() == before


def test_command_and_report(cli, tmp_path):
    done = cli("visibility", "--server", 18, "--workers", "1,2", "--rounds", 2, "--out", "run")
    assert "4 commit-log lookups for a tuple, against 2" in " ".join(done.stdout.split())

    table = pd.read_csv(tmp_path / "run/results.csv").set_index(["test", "hints"])
    for _, rows in table.groupby("workers"):
        assert rows["lookups_per_tuple"].to_dict() == LOOKUPS
    assert set(table["workers"]) == {1, 2}
    assert (tmp_path / "run/visibility.svg").exists()


def test_compare_with_a_statistics_collector(cli, tmp_path):
    options = ["--tests", "Surely_Dead", "--hints", "unset", "--workers", 1, "--rounds", 2]
    cli("compare", 14, 18, "--experiment", "visibility", *options, "--out", "run")
    assert list(pd.read_csv(tmp_path / "run/results.csv")["lookups_per_tuple"]) == [2, 2]
    assert len(pd.read_csv(tmp_path / "run/compare.csv")) == 1
