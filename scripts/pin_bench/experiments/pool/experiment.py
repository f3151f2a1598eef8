"""The cost of a pin by the size of the working set, through pin_bench_samples()."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from pin_bench.console import say
from pin_bench.experiments.pins import (
    AGING_REFUSED,
    LAYERS,
    MAX_PAGES,
    MAX_PINS,
    OPS,
    PAGE_ORDER_HELP,
    PAGE_ORDERS,
    POOLS,
    RESERVED_BUFFERS,
    SAMPLES,
    age_pool,
    buffers_that_fit,
    own_pool,
    require_memory,
    room_on,
    take_turn,
    usable_buffers,
)
from pin_bench.measure.experiment import Experiment, Plan, Preparation, Purpose, Turn, reasons
from pin_bench.measure.schema import Schema
from pin_bench.servers.disk import require_disk
from pin_bench.values import PAGE_BYTES, integer, list_of, names_option, option, page_count, size_of

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

DEFAULT_POOL = 262_144  # buffers
MIN_POOL = 16_384
SMALL_POOL = 8192
STATES = POOLS | {"small": f"{size_of(SMALL_POOL)}, so that larger working sets miss"}

SMALLEST_SET = 64
PARTS = ("empty", "mapping", "descriptor")
# The small pool's default working sets, over its size.
OVERFLOWS = (0.5, 1.01, 1.1, 1.33, 2, 4)
MISSING_LAYERS = ("read", "lock")

# One row fills a page. Its pages are real, so that a miss is a read with its checksum test.
MAKE_TABLE = """
    CREATE UNLOGGED TABLE pages WITH (fillfactor = 10) AS
    SELECT ''::char(900) FROM generate_series(1, {})
"""


class PoolCell(NamedTuple):
    pages: int
    page_order: str
    pool: str
    pins: int
    layer: str


@dataclass(kw_only=True)
class Pool(Experiment[PoolCell]):
    """The cost of a pin in a real buffer pool, by working set, page order and hit ratio."""

    cell_type = PoolCell
    facts = ("hit_ratio",)
    axis = "pages"
    profiled_function = "timed_sample*"
    brief: ClassVar = {"pages": [64, 4096, 60_000], "page_orders": ["sequential", "random"]}

    pages: list[int] | None = option(
        list_of(page_count(MAX_PAGES)),
        "working sets, in pages or as sizes such as 4GB. The pool is made to fit the largest "
        "(default: 64 pages to a whole pool of 2GB, or less on a small machine)",
    )
    page_orders: list[str] | None = names_option(PAGE_ORDERS, PAGE_ORDER_HELP)
    pools: list[str] | None = names_option(STATES, "the state of shared buffers")
    pins: list[int] | None = option(list_of(integer(1, MAX_PINS)), "pins held (default: 1)")
    layers: list[str] | None = names_option(
        {name: what for name, what in LAYERS.items() if name != "local"}, "what an op calls"
    )

    _tables: dict[Server, str] = field(default_factory=dict, init=False, repr=False)
    _from_table: set[PoolCell] = field(default_factory=set, init=False, repr=False)

    def _states(self, purpose: Purpose) -> list[str]:
        if self.pools or not purpose.throwaway:
            return self.pools or ["fresh"]
        if purpose.comparing or purpose.profiling:
            return ["aged"]
        return [*POOLS] if self.pages or "shared_buffers" in purpose.settings else [*STATES]

    def _buffers(self, purpose: Purpose, states: int) -> tuple[int, int]:
        """The size that a pool gets unless --set gives one, and the smallest on any server."""
        clusters = purpose.servers * states
        usual = max(MIN_POOL, max(self.pages) + RESERVED_BUFFERS) if self.pages else DEFAULT_POOL
        while not self.pages and usual > max(MIN_POOL, buffers_that_fit(clusters)):
            usual //= 2
        sizes = list(map(page_count(2**30), purpose.settings.get("shared_buffers", ())))
        sizes += [usual] * (purpose.servers - len(sizes))
        if purpose.throwaway:
            require_memory(sum(sizes) // len(sizes), clusters)
        return usual, min(sizes)

    def _sizes(self, state: str, buffers: int, purpose: Purpose) -> list[int]:
        if self.pages:
            return sorted(self.pages)
        if state == "small":
            return [round(SMALL_POOL * times) for times in OVERFLOWS][-purpose.profiling :]
        whole = usable_buffers(buffers)
        step = 16 if purpose.comparing else 4
        sizes = [SMALLEST_SET * step**power for power in range(12)]
        return [whole] if purpose.profiling else [*(n for n in sizes if n < 0.7 * whole), whole]

    def plan(self, purpose: Purpose) -> Plan[PoolCell]:
        whole = not (purpose.comparing or purpose.profiling)
        states = self._states(purpose)
        large = [state for state in states if state != "small"]
        buffers, least = self._buffers(purpose, len(large)) if large else (SMALL_POOL, SMALL_POOL)

        cells: list[PoolCell] = []
        for state in states:
            sizes = self._sizes(state, least, purpose)
            orders = self.page_orders or (
                [*PAGE_ORDERS] if whole and state != "small" else ["random"]
            )
            grid = product(sizes, orders, [state], self.pins or [1], self.layers or ["read"])
            cells += map(PoolCell._make, grid)
            if whole and not self.layers and [state] == large[-1:]:
                order = "random" if "random" in orders else orders[0]
                grid = product(sizes, [order], [state], (self.pins or [1])[:1], PARTS)
                cells += map(PoolCell._make, grid)

        return Plan(
            cells,
            seconds=50,
            settings=lambda c: own_pool(SMALL_POOL if c.pool == "small" else buffers, c.pool),
            # All rise together, so that a fresh pool holds no more than the working set.
            block=lambda cell: cell.pool == "small",
            backend=lambda cell: (cell.layer, cell.pins),
            warm_up=age_pool,
        )

    def _unfit(self, server: Server, cell: PoolCell) -> str | None:
        if cell.pins > min(cell.pages, room_on(server)):
            return "more pins than pages"
        if not server.throwaway:
            if cell.pool != "fresh":
                return AGING_REFUSED
            return (
                "needs more than half of shared_buffers" if cell.pages > room_on(server) else None
            )
        if cell.pages > room_on(server) and cell.pool == "aged":
            return "an aged pool holds its whole working set, and this is larger"
        if cell.pages > room_on(server) and cell.layer not in MISSING_LAYERS:
            return f"only the layers {' and '.join(MISSING_LAYERS)} can miss"
        return None

    def prepare(
        self, servers: Sequence[Server], cells: list[PoolCell], seconds: float
    ) -> Preparation:
        skipped = reasons(servers, cells, self._unfit)
        room = min(map(room_on, servers))
        read = [c for c in cells if c not in skipped and (c.pages > room or c.pool == "small")]
        self._from_table.update(read)
        for server in servers if read else ():
            pages = max(cell.pages for cell in read)
            require_disk(server, pages * PAGE_BYTES, "lower --pages, or move TMPDIR")
            say(f"Loading {size_of(pages)} into server {server.label}")
            schema = Schema(server)
            with server.explained("preparing"):
                schema.create()
                with schema.connect() as connection:
                    connection.execute(MAKE_TABLE.format(pages))
            self._tables[server] = f"{schema.name}.pages"
        return Preparation(skipped)

    def measure(self, session: Session, cell: PoolCell, seed: int) -> Turn:
        if cell not in self._from_table:
            # A large working set takes long to warm, so make more use of it.
            samples = min(4 * SAMPLES, SAMPLES + cell.pages // OPS // 4)
            return take_turn(session, cell._asdict(), samples=samples)
        # A miss takes many times as long as a hit, and samples must stay short.
        from_table = {"pool": "fresh", "relation": self._tables[session.server]}
        return take_turn(session, cell._asdict() | from_table, ops=OPS // 2)
