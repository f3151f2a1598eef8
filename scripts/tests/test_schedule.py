"""Properties of what the extension really does, read from pin_bench_trace()."""

from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

TRACE = """
    SELECT action, page, buffer, held
    FROM pin_bench_trace(%s, %s, %s, %s, pages => %s, background => %s, stride => %s,
                         seed => %s, ops => %s, page_order => %s)
    ORDER BY event
"""


@given(
    pins=st.integers(1, 130),
    pattern=st.sampled_from(["fifo", "lifo", "random"]),
    layer=st.sampled_from(["read", "recent", "lock", "local"]),
    shape=st.sampled_from(["window", "batch"]),
    spare=st.integers(0, 70),
    background=st.integers(0, 10),
    stride=st.integers(1, 2),
    seed=st.integers(0, 2**32 - 1),
    ops=st.integers(1, 400),
    page_order=st.sampled_from(["sequential", "random", "zipf"]),
)
def test_the_pins_held_are_those_scheduled(
    db, pins, pattern, layer, shape, spare, background, stride, seed, ops, page_order
):
    pages = pins + spare
    arguments = [pins, pattern, layer, shape, pages, background, stride, seed, ops, page_order]
    events = db.execute(TRACE, arguments).fetchall()

    held, most = [], 0
    for action, page, _, really_held in events:
        if action == "pin":
            assert page not in held and 0 <= page < pages
            held.append(page)
        else:
            assert len(held) == pins or shape == "batch"
            assert page == {"fifo": held[0], "lifo": held[-1], "random": page}[pattern]
            held.remove(page)
        assert really_held == len(held) + background
        most = max(most, len(held))

    assert most == pins
    assert len(held) == (pins if shape == "window" else 0)
    assert ops <= sum(action == "release" for action, *_ in events) < ops + pins
    assert len({abs(buffer) % stride for _, _, buffer, _ in events}) == 1


def test_random_order_is_uniform_and_does_not_repeat(db):
    arguments = [8, "random", "read", "window", 100, 0, 1, 7, 40_000, "sequential"]
    events = db.execute(TRACE, arguments).fetchall()
    held, ages = [], []
    for action, page, _, _ in events:
        if action == "pin":
            held.append(page)
        else:
            ages.append(held.index(page))
            held.remove(page)

    assert sorted(Counter(ages)) == list(range(8))
    assert all(4700 < count < 5300 for count in Counter(ages).values())
    order = bytes(ages)
    assert order.count(order[:30]) == 1


def pages_pinned(db, page_order, pages, ops):
    # In a batch of one no page is held when the next is drawn.
    arguments = [1, "fifo", "read", "batch", pages, 0, 1, 7, ops, page_order]
    return [page for action, page, _, _ in db.execute(TRACE, arguments) if action == "pin"]


def test_random_pages_are_uniform_and_do_not_repeat(db):
    pinned = pages_pinned(db, "random", 100, 40_000)
    assert chisquare([pinned.count(page) for page in range(100)]).pvalue > 0.001
    assert bytes(pinned).count(bytes(pinned[:10])) == 1


def test_zipf_pages_follow_the_law_and_are_scattered(db):
    hottest = Counter(pages_pinned(db, "zipf", 1000, 60_000)).most_common(8)
    total_weight = sum(1 / rank for rank in range(1, 1001))
    for rank, (_, count) in enumerate(hottest, 1):
        assert count == pytest.approx(60_000 / total_weight / rank, rel=0.08)
    assert min(b - a for a, b in pairwise(sorted(page for page, _ in hottest))) > 20


@pytest.mark.parametrize("fresh", ["on", "off"])
@pytest.mark.parametrize(
    ("call", "ops"), [("100, ops => 500", 500), ("1500, 'random', shape => 'batch'", 1500)]
)
def test_each_op_is_one_buffer_hit(db, call, ops, fresh):
    def hits(samples):
        query = f"SELECT * FROM pin_bench_samples({call}, samples => {samples})"
        assert sum(row[6] for row in db.execute(query)) == samples * ops
        plan = db.execute(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}").fetchone()[0]
        return plan[0]["Plan"]["Shared Hit Blocks"]

    db.execute(f"SET pin_bench.fresh_backend = {fresh}")
    assert hits(5) - hits(1) == 4 * ops
