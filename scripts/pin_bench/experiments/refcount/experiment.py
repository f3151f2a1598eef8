"""Refcount designs: their tables alone in the extension, or each in a server of its own."""

from __future__ import annotations

import argparse
from collections.abc import Hashable
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.cli.options import add_verdict_options, choice, integer, list_of
from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.experiments.sweep.experiment import (
    FEW_PINS,
    MAIN_LAYERS,
    PATTERNS,
    SHAPES,
    SPARE_PAGES,
    Sweep,
)
from pin_bench.measure.experiment import Experiment, Turn
from pin_bench.patching import designs

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

KEYS = ("dense", "strided", "scattered", "real")
TABLE_PINS = (1, 4, 8, 9, 12, 32, 100, 1000, 10_000)

# As in src/refcount.c.
MAX_TABLE_PINS = 100_000
MAX_KEY_STRIDE = 256

DEFAULT_KEY_STRIDE = 64
SAMPLES = 3
STOCK = "stock"

QUERY = """
    SELECT ns_per_op, ops, bytes, slots, probes_mean, probes_max
    FROM pin_bench_refcount_samples(
        design => %(design)s, pins => %(pins)s, pattern => %(pattern)s, keys => %(keys)s,
        shape => %(shape)s, stride => %(stride)s, seed => %(seed)s, samples => %(samples)s,
        keep => %(keep)s)
"""


class TableCell(NamedTuple):
    design: str
    pins: int
    pattern: str
    keys: str
    shape: str


class Refcount(Experiment[TableCell]):
    """Private refcount designs side by side: tables alone, or with --source in real servers."""

    cell_type = TableCell
    fact_columns = ("bytes", "slots", "probes_mean", "probes_max")
    axis = "pins"
    profiled_function = "timed_sample*"

    def __init__(self, args: argparse.Namespace, comparing: bool) -> None:
        super().__init__(args, comparing)
        self._stride = args.stride or DEFAULT_KEY_STRIDE
        if self._stride != DEFAULT_KEY_STRIDE:
            self.work["stride"] = self._stride

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument_group("what to measure").add_argument
        add(
            "--designs",
            type=list_of(designs.parse),
            metavar="NAME,...",
            help=f"{', '.join(designs.names())} (default: all)",
        )
        add("--pins", type=list_of(integer(1, MAX_TABLE_PINS)), metavar="N,...", help="pins held")
        for option, names in ("--patterns", PATTERNS), ("--shapes", SHAPES), ("--keys", KEYS):
            add(option, type=list_of(choice(names)), metavar="NAME,...", help=", ".join(names))
        add(
            "--stride",
            type=integer(1, MAX_KEY_STRIDE),
            metavar="N",
            help=f"the gap between strided keys (default: {DEFAULT_KEY_STRIDE}), or with --source "
            "between all buffer numbers (default: 1)",
        )

    @classmethod
    def add_command_options(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--source",
            metavar="DIR",
            help=f"build a server for each design, and compare them with {designs.SOURCE_HELP}",
        )
        add_verdict_options(parser)

    @classmethod
    def command(cls, args: argparse.Namespace) -> int:
        if args.source is not None:
            return _compare_servers(args)
        if args.fail_above is not None:
            raise BenchError("--fail-above judges servers, so it needs --source")
        return super().command(args)

    def cells(self) -> list[TableCell]:
        args = self.args
        patterns = args.patterns or PATTERNS
        keys = args.keys or (["strided"] if args.stride else None)
        if args.stride and keys and "strided" not in keys:
            raise BenchError("--stride is the gap between strided keys: add strided to --keys")
        kinds = list(product(patterns, keys or KEYS[:1]))
        if not (keys or self.comparing):
            kinds += product(patterns[:1], KEYS[1:])
        grid = product(
            args.designs or designs.names(),
            sorted(args.pins or TABLE_PINS),
            kinds,
            args.shapes or SHAPES[:1],
        )
        return [TableCell._make((design, pins, *kind, shape)) for design, pins, kind, shape in grid]

    def cell_to_profile(self) -> TableCell:
        args = self.args
        lists = args.designs, args.pins, args.patterns, args.keys, args.shapes
        if any(len(values or ()) > 1 for values in lists):
            raise BenchError(
                "profile runs one cell: give one design, count, pattern, key and shape"
            )
        return self.cells()[0]._replace(
            design=(args.designs or [designs.OURS])[0], pins=(args.pins or [100])[0]
        )

    def default_seconds(self) -> float:
        return 25

    def settings(self, cell: TableCell) -> dict[str, str]:
        most = max(self.args.pins or TABLE_PINS) + SPARE_PAGES
        return {"shared_buffers": str(max(32_768, 2 * most))}

    def prepare(self, server: Server, cells: list[TableCell]) -> None:
        with server.connect() as connection:
            found = connection.execute("SELECT design FROM pin_bench_refcount_designs()")
            self.notes.setdefault("designs", {})[server.label] = [row[0] for row in found]
            layout = connection.execute(
                "SELECT key, home, slot, slots FROM pin_bench_refcount_layout()"
            )
            self.notes["layout"] = layout.fetchall()

    def unfit(self, server: Server, cell: TableCell) -> str | None:
        if cell.design not in self.notes["designs"][server.label]:
            return "the design is not in the server's extension"
        spare = int(server.info["settings"]["shared_buffers"]) // 2
        # The server would make do with fewer spare pages, which flatters some designs.
        if cell.keys == "real" and cell.pins + SPARE_PAGES > spare:
            return "needs more than half of shared_buffers"
        return None

    def backend_key(self, cell: TableCell) -> Hashable:
        # Every call starts a new table, so a backend has no history that counts.
        return cell.design

    def measure(self, session: Session, cell: TableCell, seed: int) -> Turn:
        rows = session.connection.execute(
            QUERY,
            cell._asdict()
            | {"stride": self._stride, "samples": SAMPLES * session.effort}
            # A round's designs get the same keys, and share the pages behind real ones.
            | {"seed": session.seed, "keep": session.server.throwaway},
        ).fetchall()
        facts = dict(zip(self.fact_columns, rows[0][2:], strict=True))
        return Turn([row[0] for row in rows], sum(row[1] for row in rows), facts)


def _compare_servers(args: argparse.Namespace) -> int:
    """What `compare` does, on the tree as it is and with each design in it."""
    from pin_bench.measure.runner import run_and_report
    from pin_bench.patching import patch
    from pin_bench.results import store
    from pin_bench.servers import source
    from pin_bench.servers.target import Target

    if args.server or args.keys:
        option = "--server" if args.server else "--keys"
        raise BenchError(f"{option} is for the tables alone, and cannot go with --source")
    store.check_unused(args.out)

    tree = patch.open_tree(args.source)
    changes = {name: patch.changed_files(tree, name) for name in args.designs or designs.names()}
    targets = [Target(STOCK, source.build(tree.path))]
    for name, files in changes.items():
        say(f"Design {name}")
        targets.append(Target(name, source.build(tree.path, changes=files)))

    sweep_options = argparse.ArgumentParser()
    Sweep.add_options(sweep_options)
    chosen = {name: value for name, value in vars(args).items() if value is not None}
    defaults = {"pins": FEW_PINS, "patterns": ["fifo", "random"], "layers": MAIN_LAYERS}
    sweep_args = sweep_options.parse_args([], argparse.Namespace(**defaults | chosen))
    return run_and_report(Sweep(sweep_args, comparing=True), targets, args)


EXPERIMENT = Refcount
