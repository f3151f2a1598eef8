"""What an op costs when backends share its data, through pin_bench_contention()."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from pin_bench.errors import BenchError
from pin_bench.experiments import pins
from pin_bench.experiments.workers.team import MAX_WORKERS, TEAM_FACTS, TeamExperiment
from pin_bench.measure.experiment import (
    Plan,
    Preparation,
    Purpose,
    Turn,
    reasons,
)
from pin_bench.values import (
    choice,
    integer,
    list_of,
    names_option,
    option,
    page_count,
)

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

SNAPSHOT_OPS = ("snapshot", "snapshot_rebuilt")
SERVER_OPS = (
    *("pin", "lock", "lsn", "lsn_atomic", "mapping"),
    *(*SNAPSHOT_OPS, "lwlock", "lwlock_exclusive"),
)
MODEL_OPS = ("pin_model", "lsn_model")
OPS = (*SERVER_OPS, *MODEL_OPS, "evict")

BUFFERS = {
    "hot": "one for all workers",
    "few": "four for all",
    "own": "one each",
    "many": "a large working set for all",
}
OPS_ON_MANY = ("pin", "lock", "lsn", "mapping")
MANY_PAGES = 100_000
DEFAULT_BUFFERS = {"pin": ("hot", "few", "own"), "mapping": ("hot", "own")}
FIXED_BUFFERS = {"snapshot": ("hot",), "snapshot_rebuilt": ("hot",), "evict": ("own",)}
DEFAULT_CONNECTIONS = (0, 100)

MODEL_FACTS = ("model_pin_retries", "model_release_retries", "model_header_waits")


class ContentionCell(NamedTuple):
    workers: int
    op: str
    buffers: str
    connections: int
    checksums: str  # "on", "off", or "any" for whatever the server has


@dataclass(kw_only=True)
class Contention(TeamExperiment[ContentionCell]):
    """What pins and locks cost when backends share a buffer, by the number of workers."""

    cell_type = ContentionCell
    facts = (*TEAM_FACTS, *MODEL_FACTS, "misses")

    ops: list[str] | None = option(
        list_of(choice(OPS)),
        f"{', '.join(OPS)} (default: all but evict, which empties the cache)",
        aliases=["--op"],
    )
    buffers: list[str] | None = names_option(BUFFERS, "what the workers share")
    connections: list[int] | None = option(
        list_of(integer(0, MAX_WORKERS)),
        "idle connections beside the snapshot ops (default: 0 and 100)",
    )
    pages: int | None = option(
        page_count(pins.MAX_PAGES), f"the working set of `many` (default: {MANY_PAGES})"
    )
    page_order: str | None = option(
        choice(pins.PAGE_ORDERS), f"of `many`: {', '.join(pins.PAGE_ORDERS)} (default: random)"
    )

    def _cells(self, purpose: Purpose) -> list[ContentionCell]:
        chosen = not purpose.throwaway or "data_checksums" in purpose.settings
        contrast = ("any",) if chosen else ("on", "off")
        asked = self.buffers or (["many"] if self.pages or self.page_order else None)
        # The models are our code, so comparing them says little of a server.
        usual = SERVER_OPS if purpose.comparing else SERVER_OPS + MODEL_OPS
        ops = self.ops or (OPS_ON_MANY if asked == ["many"] else usual)
        if self.connections and not set(ops) & set(SNAPSHOT_OPS):
            raise BenchError(f"--connections is for the ops {' and '.join(SNAPSHOT_OPS)} alone")
        if asked and set(ops) <= FIXED_BUFFERS.keys():
            raise BenchError(f"--buffers does not apply to {' or '.join(ops)}")
        if asked and "many" in asked and not set(ops) & set(OPS_ON_MANY):
            raise BenchError(f"--buffers many is for the ops {', '.join(OPS_ON_MANY)} alone")
        if asked and "many" not in asked and (self.pages or self.page_order):
            raise BenchError("--pages and --page-order are for --buffers many; add that")

        cells: list[ContentionCell] = []
        for op in ops:
            buffers = FIXED_BUFFERS.get(op) or asked or DEFAULT_BUFFERS.get(op, ["hot"])
            buffers = [name for name in buffers if name != "many" or op in OPS_ON_MANY]
            idle = (self.connections or DEFAULT_CONNECTIONS) if op in SNAPSHOT_OPS else [0]
            checksums = contrast if op == "lsn" else ("any",)
            grid = product(self.worker_counts(), [op], buffers, idle, checksums)
            cells += map(ContentionCell._make, grid)
        return cells

    @property
    def _many(self) -> dict[str, Any]:
        return {"pages": self.pages or MANY_PAGES, "page_order": self.page_order or "random"}

    def plan(self, purpose: Purpose) -> Plan[ContentionCell]:
        plan = self.team_plan(self._cells(purpose), 50 if purpose.comparing else 22)
        buffers = self._many["pages"] + pins.RESERVED_BUFFERS
        large = {cell.checksums == "off" for cell in plan.cells if cell.buffers == "many"}
        if large and purpose.throwaway:
            pins.require_memory(buffers, purpose.servers * len(large))

        def settings(cell: ContentionCell) -> dict[str, str]:
            pool = pins.own_pool(max(buffers, 32_768), "aged") if cell.buffers == "many" else {}
            checksums = "off" if cell.checksums == "off" else "on"
            return {**plan.settings(cell), **pool, "data_checksums": checksums}

        return replace(
            plan,
            parameters={**plan.parameters, **(self._many if large else {})},
            settings=settings,
            # lsn with and without checksums, lsn_atomic and lsn_model, for one.
            block=lambda cell: (cell.op.partition("_")[0], cell.buffers, cell.connections),
        )

    def prepare(
        self, servers: Sequence[Server], cells: list[ContentionCell], seconds: float
    ) -> Preparation:
        def unfit(server: Server, cell: ContentionCell) -> str | None:
            checksums = "on" if server.info["checksums"] else "off"
            if cell.checksums not in ("any", checksums):
                return f"the server's data checksums are {checksums}"
            if cell.buffers == "many" and self._many["pages"] > pins.room_on(server):
                return "--pages is more than shared_buffers can spare"
            return None

        self._aged = all(server.throwaway for server in servers)
        prepared = super().prepare(servers, cells, seconds)
        prepared.skipped |= reasons(servers, cells, unfit)
        return prepared

    def measure(self, session: Session, cell: ContentionCell, seed: int) -> Turn:
        arguments = cell._asdict() | {"seed": seed}
        del arguments["checksums"]
        if cell.buffers == "many":
            # A round's turns share one pool, since it takes longer to age than they do.
            aged = {"pool": "aged", "keep": True} if self._aged else {}
            arguments |= self._many | aged | {"seed": session.seed}
        return self.turn(self.call(session, "pin_bench_contention", arguments))
