"""The cost of a pin by the number held, through pin_bench_samples()."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from pin_bench.experiments.pins import (
    AGING_REFUSED,
    FEW_PINS,
    LAYERS,
    MAX_PAGES,
    MAX_PINS,
    OPS,
    PAGE_ORDER_HELP,
    PAGE_ORDERS,
    PATTERN_HELP,
    PATTERNS,
    POOLS,
    RESERVED_BUFFERS,
    SHAPES,
    SPARE_PAGES,
    age_pool,
    buffers_that_fit,
    own_pool,
    require_memory,
    room_on,
    take_turn,
)
from pin_bench.measure.experiment import Experiment, Plan, Preparation, Purpose, Turn
from pin_bench.measure.schema import Schema
from pin_bench.measure.setup import WithSetup
from pin_bench.values import NAME, integer, list_of, names_option, option, page_count

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

MAIN_LAYERS = ("read", "resowner")
PART_LAYERS = ("recent", "repin", "refcount", "mapping", "lock", "local", "empty")

# Dense where an array fills: the refcounts' at 8, the ResourceOwner's at 32 or 64.
SWEEP_PINS = (1, 2, 4, 6, 7, 8, 9, 10, 12, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100)
SWEEP_PINS_LARGE = (200, 500, 1000, 2000, 5000, 10_000)

MIN_POOL = 32_768  # buffers; one size for all ordinary runs, since it moves the figures

# A default comparison has these too, since a patch can help the best case and harm a real one.
AGED_PINS = (1, 100)
AGED_PAGES = 120_000
AGED_POOL = 131_072

RELATION = """
    SELECT oid::oid::text, pg_relation_size(oid) / current_setting('block_size')::int
    FROM CAST(%s AS regclass) oid
"""


class PinCell(NamedTuple):
    pins: int
    pattern: str
    layer: str
    shape: str
    background: int
    stride: int
    pressure: int
    page_order: str = "sequential"
    pool: str = "fresh"


@dataclass(kw_only=True)
class Sweep(WithSetup, Experiment[PinCell]):
    """The cost of a pin, from 1 to 10,000 held, and where the time goes."""

    cell_type = PinCell
    facts = ("pages",)
    axis = "pins"
    profiled_function = "timed_sample*"
    brief: ClassVar = {"pins": [*FEW_PINS, 9, 33], "shapes": ["window"]}

    pins: list[int] | None = option(list_of(integer(1, MAX_PINS)), "pins held")
    patterns: list[str] | None = names_option(PATTERNS, PATTERN_HELP)
    layers: list[str] | None = names_option(LAYERS, "what an op calls")
    shapes: list[str] | None = names_option(SHAPES, "how the pins are held")
    page_orders: list[str] | None = names_option(PAGE_ORDERS, PAGE_ORDER_HELP)
    pools: list[str] | None = names_option(POOLS, "the state of shared buffers")
    pages: int | None = option(
        page_count(MAX_PAGES),
        f"the working set (default: pins + {SPARE_PAGES}, or {AGED_PAGES} in an aged pool)",
    )
    relation: str | None = option(NAME, "pin this table's or index's pages")
    background: int = option(integer(0, MAX_PINS), "further pins, kept idle", 0)
    stride: int = option(integer(1, 4096), "the gap between buffer numbers", 1)
    pressure: int = option(integer(0, 2**20), "bytes of other memory to read before each pin", 0)

    # Each cell's, sized for the smallest server so that all do equal work.
    _working_sets: dict[PinCell, int] = field(default_factory=dict, init=False, repr=False)
    _relations: dict[Server, str] = field(default_factory=dict, init=False, repr=False)  # OIDs

    def _cells(self, purpose: Purpose) -> list[PinCell]:
        whole = not (purpose.comparing or purpose.profiling)
        usual = SWEEP_PINS + SWEEP_PINS_LARGE if whole else [100] if purpose.profiling else FEW_PINS
        counts = sorted(self.pins or usual)
        patterns = self.patterns or (["fifo"] if purpose.profiling else [*PATTERNS])
        shapes = self.shapes or ([*SHAPES] if whole else ["window"])
        layers = self.layers or (MAIN_LAYERS if whole else ["read"])

        grid = list(product(counts, patterns, layers, shapes))
        if whole and not self.layers:
            grid += product(self.pins or FEW_PINS, patterns[:1], PART_LAYERS, shapes[:1])
        elif whole and self.pressure and "empty" not in layers:
            grid += product(counts, patterns[:1], ["empty"], shapes[:1])

        common = self.background, self.stride, self.pressure
        cases = list(product(self.page_orders or ["sequential"], self.pools or ["fresh"]))
        cells = [PinCell(*point, *common, *case) for case in cases for point in grid]
        timed = not (purpose.profiling or purpose.counting)
        if purpose.comparing and purpose.throwaway and timed and not self.given():
            cells += [
                cells[0]._replace(pins=count, page_order="random", pool="aged")
                for count in AGED_PINS
            ]
        return cells

    def plan(self, purpose: Purpose) -> Plan[PinCell]:
        setup = self.plan_setup(purpose, bool(self.relation), "--relation")
        cells = self._cells(purpose)
        working_set = self.pages or max(cell.pins for cell in cells) + SPARE_PAGES
        needed = (working_set + self.background) * self.stride
        clusters = purpose.servers * len({cell.pool for cell in cells})
        fitting = buffers_that_fit(clusters)
        buffers = {
            "fresh": max(MIN_POOL, min(2 * needed, fitting), needed + RESERVED_BUFFERS),
            "aged": max(min(AGED_POOL, fitting), needed + RESERVED_BUFFERS),
        }
        if purpose.throwaway and "shared_buffers" not in purpose.settings and needed > MIN_POOL:
            require_memory(needed + RESERVED_BUFFERS, clusters)

        def settings(cell: PinCell) -> dict[str, str]:
            return own_pool(buffers[cell.pool], cell.pool) | {
                "temp_buffers": str(max(MIN_POOL, 2 * needed))
            }

        changed = {"pages", "relation", "background", "stride", "pressure"}
        return Plan(
            cells,
            seconds=min(50, max(20, 2 * len(cells))) if purpose.comparing else 21,
            parameters=setup
            | {name: value for name, value in self.given().items() if name in changed},
            settings=settings,
            block=lambda cell: (cell.pattern, cell.shape, cell.page_order, cell.pool),
            # A backend's refcount table never shrinks, so it serves one curve, from the low end.
            backend=lambda cell: cell._replace(pins=0),
            # With two, one disturbed turn spoils a round; the median of four ignores it.
            turns=4,
            warm_up=age_pool,
            contrib=self.may_need_contrib(),
        )

    def _limits(self, server: Server, cell: PinCell) -> dict[str, int]:
        """The most pages that a cell may use on a server, by what sets that limit."""
        if cell.layer == "local":
            return {"half of temp_buffers": int(server.info["settings"]["temp_buffers"]) // 2}
        if server.throwaway and (self.pages or cell.pool == "aged"):
            return {"all of shared_buffers": room_on(server)}
        return {"half of shared_buffers": server.info["shared_buffers"] // 2}

    def prepare(
        self, servers: Sequence[Server], cells: list[PinCell], seconds: float
    ) -> Preparation:
        schemas = list(map(Schema, servers))
        setup_seconds = self.set_up(schemas)
        of_relation = []
        for schema in schemas if self.relation else ():
            server = schema.server
            with server.explained("preparing"), schema.enter(server.connect(), {}) as db:
                ((self._relations[server], size),) = db.execute(RELATION, [self.relation])
                of_relation.append(("the pages of the relation", size))

        skipped = {}
        for cell in cells:
            limits = [item for server in servers for item in self._limits(server, cell).items()]
            limit, most = min(limits + of_relation, key=lambda item: item[1])
            room = most // cell.stride - cell.background
            usual = max(cell.pins + SPARE_PAGES, AGED_PAGES * (cell.pool == "aged"))
            self._working_sets[cell] = self.pages or min(usual, room)

            if self.pages and self.pages < cell.pins:
                skipped[cell] = "more pins than --pages"
            elif (self.pages or cell.pins) > room:
                skipped[cell] = f"needs more than {limit}"
            elif cell.pool == "aged" and not all(server.throwaway for server in servers):
                skipped[cell] = AGING_REFUSED
            elif cell.pool == "aged" and (self.relation or cell.layer == "local"):
                skipped[cell] = "an aged pool has only shared scratch pages"
            elif self.relation and cell.layer == "local":
                skipped[cell] = "--relation is not in temporary buffers"
        return Preparation(skipped, setup_seconds=setup_seconds)

    def measure(self, session: Session, cell: PinCell, seed: int) -> Turn:
        relation = self._relations.get(session.server)
        arguments = cell._asdict() | {"pages": self._working_sets[cell], "relation": relation}
        # Keep samples short when ops are slow.
        return take_turn(session, arguments, ops=max(32, OPS // (1 + cell.pressure // 8192)))
