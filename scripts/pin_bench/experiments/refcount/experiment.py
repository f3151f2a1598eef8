"""Refcount designs' tables alone, through pin_bench_refcount_samples()."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.errors import BenchError
from pin_bench.experiments.pins import PATTERN_HELP, PATTERNS, SHAPES, SPARE_PAGES
from pin_bench.measure.experiment import (
    Experiment,
    Plan,
    Preparation,
    Purpose,
    Turn,
    reasons,
)
from pin_bench.patching import designs
from pin_bench.values import (
    Kind,
    integer,
    list_of,
    names_option,
    option,
)

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

KEYS = {
    "dense": "consecutive",
    "strided": "--stride apart",
    "scattered": "anywhere in a pool of 128GB",
    "real": "those that the server hands out",
}
TABLE_PINS = (1, 4, 8, 9, 12, 32, 100, 1000, 10_000)

# As in the extension.
MAX_TABLE_PINS = 100_000
MAX_KEY_STRIDE = 256

DEFAULT_KEY_STRIDE = 64
SAMPLES = 3

DESIGNS = list_of(Kind(designs.parse, "NAME"))
DESIGN_HELP = f"{', '.join(designs.names())} (default: all)"


class TableCell(NamedTuple):
    design: str
    pins: int
    pattern: str
    keys: str
    shape: str


@dataclass(kw_only=True)
class Refcount(Experiment[TableCell]):
    """Private refcount designs side by side: tables alone, or with --source in real servers."""

    cell_type = TableCell
    facts = ("bytes", "slots", "probes_mean", "probes_max")
    axis = "pins"
    profiled_function = "timed_sample*"

    designs: list[str] | None = option(DESIGNS, DESIGN_HELP)
    pins: list[int] | None = option(list_of(integer(1, MAX_TABLE_PINS)), "pins held")
    patterns: list[str] | None = names_option(PATTERNS, PATTERN_HELP)
    shapes: list[str] | None = names_option(SHAPES, "how the pins are held")
    keys: list[str] | None = names_option(KEYS, "the buffer numbers")
    stride: int | None = option(
        integer(1, MAX_KEY_STRIDE),
        f"the gap between strided keys (default: {DEFAULT_KEY_STRIDE}), or with --source between "
        "all buffer numbers (default: 1)",
    )

    def plan(self, purpose: Purpose) -> Plan[TableCell]:
        one = purpose.profiling
        patterns = self.patterns or (["fifo"] if one else [*PATTERNS])
        keys = self.keys or (["strided"] if self.stride else None)
        if self.stride and keys and "strided" not in keys:
            raise BenchError("--stride is the gap between strided keys: add strided to --keys")
        kinds = list(product(patterns, keys or ["dense"]))
        if not (keys or purpose.comparing or one):
            kinds += product(patterns[:1], [*KEYS][1:])

        counts = sorted(self.pins or ([100] if one else TABLE_PINS))
        names = self.designs or ([designs.OURS] if one else designs.names())
        grid = product(names, counts, kinds, self.shapes or ["window"])
        pool = {"shared_buffers": str(max(32_768, 2 * (counts[-1] + SPARE_PAGES)))}
        return Plan(
            [TableCell(design, pins, *kind, shape) for design, pins, kind, shape in grid],
            seconds=25,
            parameters={"stride": self.stride}
            if self.stride not in (None, DEFAULT_KEY_STRIDE)
            else {},
            settings=lambda cell: pool,
            block=lambda cell: (cell.keys, cell.pattern, cell.shape),
            # Every call starts a new table, so a backend has no history that counts.
            backend=lambda cell: None,
        )

    def prepare(
        self, servers: Sequence[Server], cells: list[TableCell], seconds: float
    ) -> Preparation:
        built_in = {}
        for server in servers:
            with server.explained("preparing"), server.connect() as db:
                found = db.execute("SELECT design FROM pin_bench_refcount_designs()")
                built_in[server] = [design for (design,) in found]
                query = "SELECT key, home, slot, slots FROM pin_bench_refcount_layout()"
                layout = db.execute(query).fetchall()

        def unfit(server: Server, cell: TableCell) -> str | None:
            if cell.design not in built_in[server]:
                return "the design is not in the server's extension"
            # The server would make do with fewer spare pages, which flatters some designs.
            if cell.keys == "real" and cell.pins + SPARE_PAGES > server.info["shared_buffers"] // 2:
                return "needs more than half of shared_buffers"
            return None

        return Preparation(reasons(servers, cells, unfit), details={"layout": layout})

    def measure(self, session: Session, cell: TableCell, seed: int) -> Turn:
        rows = session.call(
            "pin_bench_refcount_samples",
            cell._asdict()
            | {"stride": self.stride or DEFAULT_KEY_STRIDE, "samples": SAMPLES * session.effort}
            # A round's designs get the same keys, and share the pages behind real ones.
            | {"seed": session.seed, "keep": session.server.throwaway},
        )
        return Turn([row["ns_per_op"] for row in rows], sum(row["ops"] for row in rows), rows[0])
