"""The cost of a pin by the number held, through pin_bench_samples()."""

from __future__ import annotations

import argparse
import math
from collections.abc import Hashable, Mapping
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.cli.options import choice, integer, list_of
from pin_bench.errors import BenchError
from pin_bench.measure.experiment import Experiment, Turn

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

PATTERNS = ("fifo", "lifo", "random")
SHAPES = ("window", "batch")
LAYERS = ("read", "resowner", "recent", "repin", "refcount", "mapping", "lock", "local", "empty")
MAIN_LAYERS = LAYERS[:2]

# Dense where an array fills: the refcounts' at 8, the ResourceOwner's at 32 or 64.
SWEEP_PINS = (1, 2, 4, 6, 7, 8, 9, 10, 12, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100)
SWEEP_PINS_LARGE = (200, 500, 1000, 2000, 5000, 10_000)
FEW_PINS = (1, 8, 12, 32, 100, 1000, 10_000)

# Under this time limit, the full grid would get too few rounds for useful intervals.
BRIEF_SECONDS = 15
BRIEF_PINS = (*FEW_PINS, 9, 33, 64, 65)

# As in src/schedule.h.
MAX_PINS = 1_000_000
SPARE_PAGES = 4096

POOLS = ("shared_buffers", "temp_buffers")
OPS = 1024
SAMPLES = 11
MIN_POOL = 32_768  # buffers; one size for all ordinary runs, since it moves the figures

QUERY = """
    SELECT ns_per_op, ops, pages
    FROM pin_bench_samples(
        pins => %(pins)s, pattern => %(pattern)s, layer => %(layer)s, shape => %(shape)s,
        pages => %(pages)s, relation => %(relation)s::regclass, background => %(background)s,
        stride => %(stride)s, pressure => %(pressure)s, seed => %(seed)s, ops => %(ops)s,
        samples => %(samples)s, keep => %(keep)s)
"""


class PinCell(NamedTuple):
    pins: int
    pattern: str
    layer: str
    shape: str
    background: int
    stride: int
    pressure: int


class Sweep(Experiment[PinCell]):
    """The cost of a pin, from 1 to 10,000 held, and where the time goes."""

    cell_type = PinCell
    fact_columns = ("pages",)
    work_facts = ("pages",)
    axis = "pins"
    # With two, one disturbed turn spoils a round; the median of four ignores it.
    paired_turns = 4
    profiled_function = "timed_sample*"

    def __init__(self, args: argparse.Namespace, comparing: bool) -> None:
        super().__init__(args, comparing)
        # Buffers that a run may use on the smallest server, so that all do equal work.
        self._spare = dict.fromkeys([*POOLS, "the relation"], math.inf)
        usual = {"pages": None, "relation": None, "background": 0, "stride": 1, "pressure": 0}
        self.work = {name: vars(args)[name] for name in usual if vars(args)[name] != usual[name]}

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument_group("what to measure").add_argument
        add("--pins", type=list_of(integer(1, MAX_PINS)), metavar="N,...", help="pins held")
        for option, names in ("--patterns", PATTERNS), ("--layers", LAYERS), ("--shapes", SHAPES):
            add(option, type=list_of(choice(names)), metavar="NAME,...", help=", ".join(names))
        add(
            "--pages",
            type=integer(1, 4 * MAX_PINS),
            metavar="N",
            help=f"the working set (default: pins + {SPARE_PAGES})",
        )
        add("--relation", metavar="NAME", help="pin this table's or index's pages")
        for option, low, high, text in (
            ("--background", 0, MAX_PINS, "further pins, kept idle"),
            ("--stride", 1, 4096, "the gap between buffer numbers"),
            ("--pressure", 0, 2**20, "bytes of other memory to read before each pin"),
        ):
            add(option, type=integer(low, high), default=low, metavar="N", help=text)

    def cells(self) -> list[PinCell]:
        args, comparing = self.args, self.comparing
        brief = self.time_limit_is_under(BRIEF_SECONDS)
        counts = BRIEF_PINS if brief else SWEEP_PINS + SWEEP_PINS_LARGE
        pins = sorted(args.pins or (FEW_PINS if comparing else counts))
        patterns = args.patterns or PATTERNS
        shapes = args.shapes or (SHAPES[:1] if comparing or brief else SHAPES)
        layers = args.layers or (LAYERS[:1] if comparing else MAIN_LAYERS)

        grid = list(product(pins, patterns, layers, shapes))
        if args.pressure and args.layers and not comparing and "empty" not in layers:
            grid += product(pins, patterns[:1], ["empty"], shapes[:1])
        if not (args.layers or comparing):
            few = pins if len(pins) <= len(FEW_PINS) or args.pins else FEW_PINS
            grid += product(few, patterns[:1], LAYERS[len(MAIN_LAYERS) :], shapes[:1])
        common = args.background, args.stride, args.pressure
        return [PinCell._make(point + common) for point in grid]

    def cell_to_profile(self) -> PinCell:
        lists = self.args.pins, self.args.patterns, self.args.layers, self.args.shapes
        if any(len(values or ()) > 1 for values in lists):
            raise BenchError("profile runs one cell: give one count, pattern, layer and shape")
        return self.cells()[0]._replace(pins=(self.args.pins or [100])[0])

    def default_seconds(self) -> float:
        return min(50, max(20, 2 * len(self.cells()))) if self.comparing else 21

    def _buffers(self, cell: PinCell, pages: int) -> int:
        return (pages + cell.background) * cell.stride

    @cached_property
    def _pool(self) -> int:
        cells = self.cells()
        most = max(self._buffers(c, self.args.pages or c.pins + SPARE_PAGES) for c in cells)
        return max(MIN_POOL, 2 * most)

    def settings(self, cell: PinCell) -> Mapping[str, str]:
        return dict.fromkeys(POOLS, str(self._pool))

    def prepare(self, server: Server, cells: list[PinCell]) -> None:
        spare = {pool: int(server.info["settings"][pool]) // 2 for pool in POOLS}
        if self.args.relation:
            size = "SELECT pg_relation_size(%s::regclass) / current_setting('block_size')::int"
            with server.connect() as db:
                spare["the relation"] = db.execute(size, [self.args.relation]).fetchall()[0][0]
        for name, pages in spare.items():
            self._spare[name] = min(self._spare[name], pages)

    def _room(self, cell: PinCell) -> tuple[str, int]:
        """What limits the cell's working set, and the largest that fits."""
        limit = min(POOLS[cell.layer == "local"], "the relation", key=self._spare.__getitem__)
        return limit, int(self._spare[limit]) // cell.stride - cell.background

    def unfit(self, server: Server, cell: PinCell) -> str | None:
        limit, room = self._room(cell)
        if self.args.pages and self.args.pages < cell.pins:
            return "more pins than --pages"
        if (self.args.pages or cell.pins) > room:
            return f"needs more than {'half of' if limit in POOLS else 'the pages of'} {limit}"
        if self.args.relation and cell.layer == "local":
            return "--relation is not in temporary buffers"
        return None

    def warm_up(self, session: Session) -> None:
        # A new server's first touch of its pool is the slowest part of a round.
        if not self.args.relation:
            session.connection.execute(
                "SELECT pin_bench_samples(1, seed => %s, ops => 1, samples => 1, keep => true)",
                [session.seed],
            )

    def backend_key(self, cell: PinCell) -> Hashable:
        # A backend's refcount table never shrinks, so it serves one curve, from the low end.
        return cell._replace(pins=0)

    def measure(self, session: Session, cell: PinCell, seed: int) -> Turn:
        pages = self.args.pages or min(cell.pins + SPARE_PAGES, self._room(cell)[1])

        # Keep samples short when ops are slow, and few when a batch makes them long.
        ops = max(32, OPS // (1 + cell.pressure // 8192))
        long_samples = cell.shape == "batch" and cell.pins > OPS
        samples = max(3, SAMPLES * OPS // cell.pins) if long_samples else SAMPLES

        rows = session.connection.execute(
            QUERY,
            cell._asdict()
            | {"pages": pages, "relation": self.args.relation}
            # Making scratch pages takes longer than the samples do, so a round makes them once.
            | {"keep": session.server.throwaway, "seed": session.seed}
            | {"ops": ops, "samples": samples * session.effort},
        ).fetchall()
        return Turn([row[0] for row in rows], sum(row[1] for row in rows), {"pages": rows[0][2]})


EXPERIMENT = Sweep
