"""Runs that have the pool to themselves: full, aged, or too small for the working set."""

import psycopg
import pytest
from psycopg.rows import dict_row
from scipy.stats import spearmanr

from pin_bench.servers.launcher import running
from support import one

BUFFERS = 4096
USABLE = BUFFERS - BUFFERS // 8
SCRATCH = """
    SELECT bufferid, relfilenode, relblocknumber FROM pg_buffercache
    WHERE reltablespace = 9 ORDER BY 1
"""


@pytest.fixture(scope="module")
def own_server(server_name):
    settings = {"shared_buffers": str(BUFFERS), "pin_bench.own_pool": "on"}
    with running([server_name], settings) as (cluster,):
        with cluster.connect() as db:
            db.execute(
                "CREATE TABLE big WITH (fillfactor = 10) AS "
                f"SELECT i, repeat('x', 600) FROM generate_series(1, {2 * BUFFERS}) i"
            )
        yield cluster
        cluster.stop()


@pytest.fixture
def db(own_server):
    with own_server.connect() as connection:
        yield connection


@pytest.fixture
def scratch(db):
    if not one(db, "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_buffercache'"):
        pytest.skip("this server has no pg_buffercache")
    db.execute("CREATE EXTENSION IF NOT EXISTS pg_buffercache")
    db.execute(SCRATCH)  # so that looking later reads no catalog
    return lambda: db.execute(SCRATCH).fetchall()


def bench(db, function="pin_bench", **arguments):
    named = ", ".join(f"{name} => %({name})s" for name in arguments)
    query = f"SELECT * FROM {function}({named})"
    return db.cursor(row_factory=dict_row).execute(query, arguments).fetchone()


@pytest.mark.parametrize("pool", ["fresh", "aged"])
def test_a_run_may_use_all_but_the_reserve(db, pool):
    for layer in "read", "recent", "mapping", "descriptor", "resowner":
        row = bench(db, layer=layer, pages=USABLE, pool=pool, page_order="random", samples=3)
        assert (row["pages"], row["pool"], row["hit_ratio"]) == (USABLE, pool, 1)
    assert bench(db, "pin_bench_contention", buffers="many", pool=pool)["pages"] == USABLE

    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match="CREATE TABLE"):
        bench(db, pages=USABLE + 1, pool=pool)


def test_an_aged_pool_is_full_and_its_seed_alone_decides_it(db, scratch):
    def aged(seed, pages):
        bench(db, pins=1, pages=pages, pool="aged", seed=seed, keep=True, samples=1)
        return scratch()

    first = aged(1, 64)
    assert len(first) == USABLE
    assert len({relation for _, relation, _ in first}) == USABLE // 128
    assert aged(1, 2000) == first
    assert [block for *_, block in aged(2, 64)] != [block for *_, block in first]

    bench(db, relation="big", pages=2 * BUFFERS, samples=1)
    assert scratch() == []
    assert aged(1, 64) == first

    bench(db, pages=500, keep=True, samples=1)
    assert len(scratch()) == 500
    bench(db, pool="aged", samples=1)
    assert scratch() == []


def test_a_kept_pool_is_not_aged_again(db, own_server, scratch):
    # Aging gives a page the highest usage count, and a pass of the clock sweep lowers it.
    swept = "SELECT count(*) FROM pg_buffercache WHERE reltablespace = 9 AND usagecount < 5"
    bench(db, pins=1, pages=1, pool="aged", keep=True, samples=1)
    tids = [f"({block},1)" for block in range(BUFFERS // 4)]
    db.execute("SET enable_seqscan = off")
    db.execute("SELECT count(*) FROM big WHERE ctid = ANY (%s::tid[])", [tids])
    before = one(db, swept)
    with own_server.connect() as other:
        bench(other, pins=1, pages=10, pool="aged", keep=True, samples=1)
    assert one(db, swept) > before / 2 > 0


@pytest.mark.parametrize(("pool", "correlation"), [("fresh", 1), ("aged", 0)])
def test_only_a_fresh_pool_has_its_buffers_in_order(db, pool, correlation):
    query = "SELECT buffer FROM pin_bench_trace(2000, pages => 2000, ops => 1, pool => %s)"
    buffers = [buffer for (buffer,) in db.execute(query, [pool])][:2000]
    start = buffers.index(min(buffers))
    in_order = spearmanr(range(2000), buffers[start:] + buffers[:start])[0]
    assert in_order == pytest.approx(correlation, abs=0.1)


def test_aging_loses_no_change_and_spares_a_pinned_buffer(db):
    with db.transaction(force_rollback=True):
        db.execute("CREATE TABLE dirty AS SELECT generate_series(1, 200000) i")
        db.execute("DECLARE held CURSOR FOR SELECT i FROM dirty; MOVE 199990 IN held")
        assert bench(db, pool="aged", pages=USABLE, samples=1)["hit_ratio"] == 1
        assert one(db, "FETCH held") == 199_991
        assert one(db, "SELECT sum(i) FROM dirty") == 200_000 * 200_001 // 2


@pytest.mark.parametrize("layer", ["read", "lock"])
def test_pins_miss_when_the_working_set_exceeds_the_pool(db, layer):
    def hit_ratio(order):
        asked = {"relation": "big", "pages": 2 * BUFFERS, "page_order": order}
        return bench(db, pins=1, layer=layer, samples=11, **asked)["hit_ratio"]

    assert hit_ratio("random") == pytest.approx(0.5, abs=0.03)
    assert hit_ratio("sequential") < 0.1
    assert 0.85 < hit_ratio("zipf") < 0.95


def test_what_cannot_exceed_the_pool(db):
    asked = {"relation": "big", "pages": 2 * BUFFERS}
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
        bench(db, layer="mapping", **asked)
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
        bench(db, pins=BUFFERS, **asked)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="has only"):
        bench(db, relation="big", pages=16_000_000)

    db.execute("SET pin_bench.own_pool = off")
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match="own_pool"):
        bench(db, **asked)


def test_a_trace_that_misses_holds_what_it_should(db):
    query = """
        SELECT min(held), max(held) FROM pin_bench_trace(
            5, relation => 'big', pages => 8000, background => 2, ops => 99, page_order => 'random')
        WHERE event > 5
    """
    assert db.execute(query).fetchone() == (6, 7)
