"""Properties of what the extension really does, read from pin_bench_trace()."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

TRACE = """
    SELECT action, page, buffer, held
    FROM pin_bench_trace(%s, %s, %s, %s, pages => %s, background => %s, stride => %s,
                         seed => %s, ops => %s)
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
)
def test_the_pins_held_are_those_scheduled(
    db, pins, pattern, layer, shape, spare, background, stride, seed, ops
):
    pages = pins + spare
    arguments = [pins, pattern, layer, shape, pages, background, stride, seed, ops]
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
    events = db.execute(TRACE, [8, "random", "read", "window", 100, 0, 1, 7, 40_000]).fetchall()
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


def test_each_op_is_one_buffer_hit(db):

    def hits(samples):
        query = f"SELECT * FROM pin_bench_samples(100, ops => 500, samples => {samples})"
        plan = db.execute(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}").fetchone()[0]
        return plan[0]["Plan"]["Shared Hit Blocks"]

    hits(1)  # fills the catalog caches
    assert hits(5) - hits(1) == 4 * 500
