"""--setup, with what pg_dump really writes."""

import gzip
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from in_process import address, plan_for
from pin_bench import api
from pin_bench.errors import BenchError
from pin_bench.experiments.sweep.experiment import Sweep
from pin_bench.measure import dumps
from pin_bench.measure.schema import Schema
from pin_bench.measure.setup import WithSetup
from pin_bench.servers.launcher import running
from pin_bench.servers.target import released
from support import one

# Text that looks like the statements which a dump's loading treats specially.
TRICKY = "é'\nDROP DATABASE shop;\n\\connect other\n$$\nGRANT x;\n"
SHOP = """
    CREATE EXTENSION pin_bench;
    CREATE TABLE goods (id serial PRIMARY KEY, note text);
    INSERT INTO goods (note) VALUES ({0});
    CREATE FUNCTION tricky() RETURNS text LANGUAGE sql AS $f$ SELECT {0} $f$;
    COMMENT ON TABLE goods IS {0};
    ALTER TABLE goods OWNER TO absent;
    GRANT SELECT ON goods TO "absent too";
    CREATE POLICY own ON goods TO "absent too" USING (id IN (SELECT 1 FROM pg_class));
    ALTER DEFAULT PRIVILEGES FOR ROLE absent GRANT SELECT ON TABLES TO "absent too";
    SELECT lo_from_bytea(4242, 'large');
    GRANT SELECT ON LARGE OBJECT 4242 TO absent;
    ALTER DATABASE shop SET work_mem = '7MB';
    GRANT CONNECT ON DATABASE shop TO absent;
"""
FORMATS = {
    "plain": [],
    "inserts": ["--inserts", "--use-set-session-authorization", "--quote-all-identifiers"],
    "clean": ["--clean"],
    "create": ["--clean", "--create"],
    "statistics": ["--statistics"],
    "gzip": ["--compress=gzip"],
    "custom": ["--format=custom"],
    "tar": ["--format=tar"],
    "directory": ["--format=directory"],
}


@pytest.fixture(scope="session")
def dumped(tmp_path_factory):
    """A LATIN1 database of 18's, in every format."""
    folder = tmp_path_factory.mktemp("dumps")
    with running(["18"]) as (source,), source.connect() as db:
        db.execute('CREATE ROLE absent; CREATE ROLE "absent too"')
        db.execute("CREATE DATABASE shop TEMPLATE template0 ENCODING 'LATIN1' OWNER absent")
        with psycopg.connect(address(source), dbname="shop", autocommit=True) as shop:
            shop.execute(SHOP.format("'" + TRICKY.replace("'", "''") + "'"))
        for name, options in FORMATS.items():
            command = [released(18).bin / "pg_dump", *options, "--file", folder / name]
            subprocess.run([*command, f"{address(source)} dbname=shop"], check=True)
    (folder / "gzipped-custom").write_bytes(gzip.compress((folder / "custom").read_bytes()))
    return folder


@contextmanager
def empty(server):
    """The server, pointed at a new database."""
    with server.connect() as db:
        db.execute("CREATE DATABASE loaded")
        server.database = "loaded"
        with server.connect() as loaded:
            loaded.execute("CREATE EXTENSION pin_bench")
            try:
                yield loaded
            finally:
                server.database = "postgres"
                db.execute("DROP DATABASE loaded WITH (FORCE)")


def check_shop(db):
    loaded = "SELECT note, tricky(), obj_description('goods'::regclass), lo_get(4242) FROM goods"
    assert db.execute(loaded).fetchall() == [(TRICKY, TRICKY, TRICKY, b"large")]
    assert one(db, "SELECT count(*) FROM pg_index WHERE indrelid = 'goods'::regclass") == 1
    assert one(db, "SELECT count(*) FROM pin_bench_info()") == 1
    assert one(db, "SELECT count(*) FROM pg_database WHERE datname = 'shop'") == 0


@pytest.mark.parametrize("name", [*FORMATS, "gzipped-custom"])
def test_a_dump_loads_as_it_comes(dumped, newest, name):
    with empty(newest) as db:
        WithSetup(setup=dumped / name).set_up([Schema(newest)])
        check_shop(db)


@pytest.mark.parametrize("name", ["create", "statistics"])
def test_a_newer_servers_dump_loads(dumped, server, name):
    with empty(server) as db:
        WithSetup(setup=dumped / name).set_up([Schema(server)])
        check_shop(db)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_any_other_error_is_named_by_its_line(dumped, newest, tmp_path, pack):
    lines = (dumped / "create").read_bytes().split(b"\n")
    number = next(n for n, line in enumerate(lines, 1) if b"ADD CONSTRAINT goods_pkey" in line)
    lines[number - 1] = lines[number - 1].replace(b"(id)", b"(missing)")
    (tmp_path / "broken").write_bytes(pack(b"\n".join(lines)))
    with (
        empty(newest),
        pytest.raises(BenchError, match=rf'broken:{number}: ERROR: +column "missing"') as error,
    ):
        WithSetup(setup=tmp_path / "broken").set_up([Schema(newest)])
    assert "absent" not in str(error.value)


@given(st.lists(st.sampled_from(["\n", "'", '"', "$$", ";", "--", "DROP DATABASE x;", "GRANT "])))
def test_quoted_text_and_data_pass_unchanged(pieces):
    text = "".join(pieces)
    quoted = text.replace("'", "''")
    body = f"SELECT '{quoted}';\nSELECT $_$ {text} $_$;\nCOPY t FROM stdin;\n{text}\n\\.\n"
    dump = b"\n".join([dumps.FIRST_LINE, body.encode(), dumps.LAST_LINE])
    assert b"".join(dumps.Loadable(Path(), Path()).adapt(dump.splitlines(True))) == dump


@pytest.mark.parametrize("table", ["t", "public.t"])
def test_a_sweep_pins_a_table_that_the_set_up_made(tmp_path, table):
    (tmp_path / "setup.sql").write_text(
        f"CREATE TABLE {table} (pad char(1000)) WITH (fillfactor = 10);\n"
        "INSERT INTO " + table + " SELECT '' FROM generate_series(1, 50); SELECT pg_sleep(0.5)"
    )
    cell = {"pins": [8], "patterns": ["fifo"], "layers": ["read"], "shapes": ["window"]}
    sweep = Sweep(relation="t", setup=tmp_path / "setup.sql", **cell)
    started = time.monotonic()
    results = api.run(sweep, "18", api.Sizing(rounds=1), tmp_path / "out")
    assert list(results.table["pages"]) == [50]
    assert results.run.seconds <= time.monotonic() - started - 0.5


@pytest.mark.parametrize(
    "options",
    [
        ["sweep", "--relation=t", "--setup"],
        ["scaling", "--script", __file__, "--setup"],
        ["scaling", "--script"],
        ["queries", "--script"],
    ],
)
def test_a_users_server_needs_consent(newest, options):
    command = [*options, __file__, "--server", address(newest)]
    with pytest.raises(BenchError, match=r"Nothing was run.*--allow-writes"):
        plan_for(*command)
    assert plan_for(*command, "--allow-writes").cells
