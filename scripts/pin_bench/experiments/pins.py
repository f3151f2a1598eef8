"""What the experiments that time one backend's pins have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pin_bench.errors import BenchError
from pin_bench.measure.experiment import Turn
from pin_bench.servers.machine import free_memory
from pin_bench.values import PAGE_BYTES, size_of

if TYPE_CHECKING:
    from pin_bench.servers.base import Server, Session

PATTERNS = {"fifo": "the oldest pin first", "lifo": "the newest first", "random": "any"}
SHAPES = {
    "window": "N stay held, and an op releases one and pins another page",
    "batch": "pin N, then release N",
}
PAGE_ORDERS = {
    "sequential": "as a scan does",
    "random": "any page alike",
    "zipf": "a few pages often, and most seldom",
}
POOLS = {
    "fresh": "just started, and holding only the working set, loaded in order",
    "aged": "full, and filled in random order",
}
LAYERS = {
    "read": "ReadBuffer and ReleaseBuffer",
    "resowner": "the ResourceOwner alone",
    "recent": "ReadRecentBuffer, which needs no lookup",
    "repin": "one more pin on a held buffer",
    "refcount": "the private refcount's lookup alone",
    "mapping": "the mapping table's lookup alone",
    "lock": "read, with a share lock",
    "local": "read, on temporary buffers",
    "empty": "the loop alone",
    "descriptor": "the two atomic operations alone",
}
PATTERN_HELP = "the order of release, not of the pages pinned"
PAGE_ORDER_HELP = "the order in which pages are pinned"

AGING_REFUSED = "only the pool of a throwaway cluster may be aged or overfilled"

FEW_PINS = (1, 8, 12, 32, 100, 1000, 10_000)

# As in the extension.
MAX_PINS = 1_000_000
MAX_PAGES = 2**24
SPARE_PAGES = 4096
RESERVED_BUFFERS = 2048
OPS = 1024

SAMPLES = 11
MEMORY_SHARE = 0.8  # of what is free, for all the pools of a run together

# Left unsaid, so that a server with the extension's version 1.0 can be measured.
USUAL = {"page_order": "sequential", "pool": "fresh"}


def case_words(pool: str, page_order: str) -> str:
    order = {"sequential": "scan", "zipf": "Zipf"}.get(page_order, page_order)
    return f"{'an' if pool == 'aged' else 'a'} {pool} pool, in {order} order"


def own_pool(buffers: int, pool: str) -> dict[str, str]:
    """Settings for a cluster whose pool is ours. A pool that was aged is never fresh again."""
    return {"shared_buffers": str(buffers), "pin_bench.own_pool": "on", "cluster_name": pool}


def usable_buffers(buffers: int) -> int:
    """Of a pool that is ours."""
    return buffers - min(RESERVED_BUFFERS, buffers // 8)


def room_on(server: Server) -> int:
    """The largest working set that its shared buffers may hold."""
    buffers: int = server.info["shared_buffers"]
    return usable_buffers(buffers) if server.throwaway else buffers // 2


def buffers_that_fit(clusters: int) -> int:
    return int(MEMORY_SHARE * free_memory()) // PAGE_BYTES // clusters


def require_memory(buffers: int, clusters: int) -> None:
    if buffers > (most := buffers_that_fit(clusters)):
        fitting = max(1, usable_buffers(most) * PAGE_BYTES // 2**20)
        raise BenchError(
            f"the run needs {clusters} pool(s) of {size_of(buffers)} at once, and this machine has "
            f"{size_of(free_memory() // PAGE_BYTES)} free; --pages {fitting}MB would fit"
        )


def sample_rows(session: Session, arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not session.state.get("in this backend"):
        # It is fresh already, and bound to its CPU, and a profiler can follow it.
        session.connection.execute("SET pin_bench.fresh_backend = off")
        session.state["in this backend"] = True
    # Making scratch pages takes longer than the samples do, so a round makes them once.
    kept = {"keep": session.server.throwaway, "seed": session.seed}
    unusual = {k: v for k, v in arguments.items() if v is not None and USUAL.get(k) != v}
    return session.call("pin_bench_samples", unusual | kept)


def take_turn(
    session: Session, arguments: Mapping[str, Any], ops: int = OPS, samples: int = SAMPLES
) -> Turn:
    rows = sample_rows(session, {**arguments, "ops": ops, "samples": samples * session.effort})
    facts = {"pages": rows[0]["pages"], "hit_ratio": rows[0].get("hit_ratio", 1)}
    return Turn([row["ns_per_op"] for row in rows], sum(row["ops"] for row in rows), facts)


def age_pool(session: Session, cells: Sequence[Any]) -> None:
    """The slowest part of a round, which all servers can do at once."""
    if cells[0].pool == "aged":
        sample_rows(session, {"pins": 1, "pages": 1, "pool": "aged", "ops": 1, "samples": 1})
