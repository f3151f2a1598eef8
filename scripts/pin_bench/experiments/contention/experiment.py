"""What an op costs when backends share its data, through pin_bench_contention()."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from pin_bench.cli.options import choice, integer, list_of
from pin_bench.errors import BenchError
from pin_bench.experiments.workers.team import MAX_WORKERS, TEAM_FACTS, TeamExperiment
from pin_bench.measure.experiment import Turn

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

SNAPSHOT_OPS = ("snapshot", "snapshot_rebuilt")
SERVER_OPS = (
    *("pin", "lock", "lsn", "lsn_atomic", "mapping"),
    *(*SNAPSHOT_OPS, "lwlock", "lwlock_exclusive"),
)
MODEL_OPS = ("pin_model", "lsn_model")
OPS = (*SERVER_OPS, *MODEL_OPS, "evict")

BUFFERS = ("hot", "few", "own")
DEFAULT_BUFFERS = {"pin": BUFFERS, "mapping": ("hot", "own")}
FIXED_BUFFERS = {"snapshot": ("hot",), "snapshot_rebuilt": ("hot",), "evict": ("own",)}
DEFAULT_CONNECTIONS = (0, 100)

MODEL_FACTS = ("model_pin_retries", "model_release_retries", "model_header_waits")


class ContentionCell(NamedTuple):
    workers: int
    op: str
    buffers: str
    connections: int
    checksums: str  # "on", "off", or "any" for whatever the server has


class Contention(TeamExperiment[ContentionCell]):
    """What pins and locks cost when backends share a buffer, by the number of workers."""

    cell_type = ContentionCell
    fact_columns = (*TEAM_FACTS, *MODEL_FACTS, "misses")

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group("what to measure")
        cls.add_team_options(group)
        group.add_argument(
            "--ops",
            "--op",
            type=list_of(choice(OPS)),
            metavar="NAME,...",
            help=f"{', '.join(OPS)} (default: all but evict, which empties the cache)",
        )
        group.add_argument(
            "--buffers",
            type=list_of(choice(BUFFERS)),
            metavar="NAME,...",
            help="hot: one for all workers; few: four for all; own: one each",
        )
        group.add_argument(
            "--connections",
            type=list_of(integer(0, MAX_WORKERS)),
            metavar="N,...",
            help="idle connections beside the snapshot ops (default: 0 and 100)",
        )

    def _chooses_checksums(self) -> bool:
        """Not if the user has, by --set or by bringing a server."""
        from pin_bench.servers.existing import is_connection_string

        options = vars(self.args)
        servers = [options.get("server"), options.get("baseline"), *options.get("candidates", ())]
        return not (
            any(isinstance(name, str) and is_connection_string(name.strip()) for name in servers)
            or any(setting.name == "data_checksums" for setting in self.args.settings)
        )

    def cells(self) -> list[ContentionCell]:
        args = self.args
        contrast = ("on", "off") if self._chooses_checksums() else ("any",)
        # The models are our code, so comparing them says little of a server.
        ops = args.ops or (SERVER_OPS if self.comparing else SERVER_OPS + MODEL_OPS)
        if args.connections and not set(ops) & set(SNAPSHOT_OPS):
            raise BenchError(f"--connections is for the ops {' and '.join(SNAPSHOT_OPS)} alone")
        if args.buffers and set(ops) <= FIXED_BUFFERS.keys():
            raise BenchError(f"--buffers does not apply to {' or '.join(ops)}")

        cells: list[ContentionCell] = []
        for op in ops:
            buffers = FIXED_BUFFERS.get(op) or args.buffers or DEFAULT_BUFFERS.get(op, BUFFERS[:1])
            idle = (args.connections or DEFAULT_CONNECTIONS) if op in SNAPSHOT_OPS else [0]
            checksums = contrast if op == "lsn" else ("any",)
            grid = product(self.worker_counts(), [op], buffers, idle, checksums)
            cells += map(ContentionCell._make, grid)
        return cells

    def default_seconds(self) -> float:
        return 50 if self.comparing else 22

    def slots(self, cell: ContentionCell) -> int:
        return cell.workers + cell.connections

    def chose_size(self, cell: ContentionCell) -> bool:
        return bool(self.args.connections) if cell.connections else super().chose_size(cell)

    def settings(self, cell: ContentionCell) -> Mapping[str, str]:
        checksums = "off" if cell.checksums == "off" else "on"
        return {**super().settings(cell), "data_checksums": checksums}

    def unfit(self, server: Server, cell: ContentionCell) -> str | None:
        checksums = "on" if server.info["checksums"] else "off"
        if cell.checksums not in ("any", checksums):
            return f"the server's data checksums are {checksums}"
        return super().unfit(server, cell)

    def measure(self, session: Session, cell: ContentionCell, seed: int) -> Turn:
        arguments = cell._asdict() | {"seed": seed}
        del arguments["checksums"]
        return self.turn(self.call(session, "pin_bench_contention", arguments))


EXPERIMENT = Contention
