"""Extension 1.0 with today's library, and its update."""

import psycopg
import pytest

from support import one

FUNCTIONS = """
    SELECT proname, pg_get_function_arguments(oid), proowner::regrole::text, proacl::text,
        obj_description(oid, 'pg_proc')
    FROM pg_proc WHERE proname LIKE 'pin\\_bench%' ORDER BY 1
"""
ROLES = 'upgrade_owner, "upgrade Lead", upgrade_member'


@pytest.fixture
def old(db):
    """A connection to a database with version 1.0."""
    db.execute("CREATE DATABASE old")
    for role in ROLES.split(", "):
        db.execute(f"CREATE ROLE {role}")
    with psycopg.connect(db.info.dsn, dbname="old", autocommit=True) as connection:
        connection.execute('CREATE SCHEMA "Odd One"; GRANT USAGE ON SCHEMA "Odd One" TO PUBLIC')
        connection.execute("CREATE EXTENSION pin_bench VERSION '1.0' SCHEMA \"Odd One\"")
        connection.execute('SET search_path = "Odd One"')
        yield connection
    db.execute("DROP DATABASE old WITH (FORCE)")
    db.execute(f"DROP ROLE {ROLES}")


def test_the_old_catalog_works_until_it_is_updated(old):
    for call, columns in {
        "pin_bench(7)": 9,
        "pin_bench_samples(7, keep => true)": 8,
        "pin_bench_trace(7)": 5,
        "pin_bench_info()": 12,
        "pin_bench_contention(samples => 1)": 17,
    }.items():
        before = old.execute(f"SELECT * FROM {call}")
        assert len(before.fetchone()) == columns
        with old.transaction(force_rollback=True):
            old.execute("ALTER EXTENSION pin_bench UPDATE")
            after = old.execute(f"SELECT * FROM {call}")
        assert [*map(repr, after.description[:columns])] == [*map(repr, before.description)]


def test_the_update_keeps_owners_and_grants(db, old):
    old.execute("""
        ALTER FUNCTION pin_bench_samples OWNER TO upgrade_owner;
        GRANT EXECUTE ON FUNCTION pin_bench_info TO PUBLIC;
        GRANT EXECUTE ON FUNCTION pin_bench, pin_bench_query TO "upgrade Lead" WITH GRANT OPTION;
        SET ROLE "upgrade Lead";
        GRANT EXECUTE ON FUNCTION pin_bench TO upgrade_member;
        RESET ROLE;
        ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO upgrade_member;
    """)
    before = old.execute(FUNCTIONS).fetchall()
    old.execute("ALTER EXTENSION pin_bench UPDATE")
    after = old.execute(FUNCTIONS).fetchall()

    assert [(f[0], *f[2:4]) for f in after] == [(f[0], *f[2:4]) for f in before]
    assert [f[:2] for f in after] == [f[:2] for f in db.execute(FUNCTIONS)]
    assert all(comment for *_, comment in after)

    # The server knows of the grant, and pg_dump will not take it for part of the extension.
    with pytest.raises(psycopg.errors.DependentObjectsStillExist, match=r"function pin_bench\("):
        old.execute("DROP ROLE upgrade_member")
    initial = "SELECT initprivs::text FROM pg_init_privs WHERE objoid = 'pin_bench'::regproc"
    assert one(old, initial) == "{postgres=X/postgres}"


def test_the_update_keeps_a_view_working(old):
    old.execute("CREATE VIEW mine AS SELECT * FROM pin_bench(3)")
    old.execute("ALTER EXTENSION pin_bench UPDATE")
    assert one(old, "SELECT pins FROM mine") == 3
    assert one(old, "SELECT pool FROM pin_bench(3)") == "fresh"
    assert [f[0] for f in old.execute(FUNCTIONS) if f[0].endswith("_1_0")] == ["pin_bench_1_0"]

    old.execute("DROP VIEW mine; DROP FUNCTION pin_bench_1_0; DROP EXTENSION pin_bench")
    assert old.execute(FUNCTIONS).fetchall() == []
