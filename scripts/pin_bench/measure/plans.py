"""What a query's plan was, and whether that is the intended one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pin_bench.errors import BenchError

if TYPE_CHECKING:
    from pin_bench.servers.base import Connection

Node = dict[str, Any]  # as EXPLAIN gives it in JSON


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.get("Plans", []):
        yield from _walk(child)


def executed(connection: Connection, statement: str) -> list[Node]:
    """Run a statement, undo it, and return its plan's nodes from the top down."""
    with connection.transaction(force_rollback=True):
        explain = connection.execute(f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {statement}")
        ((queries,),) = explain
    # A rule can rewrite a statement into any number of queries, and a NOTIFY has no plan.
    return [node for query in queries if "Plan" in query for node in _walk(query["Plan"])]


def kind(node: Node) -> str:
    return str(node["Node Type"]) + " Backward" * (node.get("Scan Direction") == "Backward")


def outline(nodes: list[Node]) -> list[str]:
    """What must be equal for two plans to be the same."""
    targets = (node.get("Index Name") or node.get("Relation Name") for node in nodes)
    return [kind(n) + (f" on {on}" if on else "") for n, on in zip(nodes, targets, strict=True)]


def _listed(kinds: Mapping[str, int]) -> str:
    return ", ".join(name if count == 1 else f"{count} x {name}" for name, count in kinds.items())


def require(nodes: list[Node], intended: Mapping[str, int], what: str) -> None:
    """`intended` counts the nodes of each kind."""
    found = Counter(map(kind, nodes))
    if found != Counter(intended):
        raise BenchError(
            f"the plan of {what} is {_listed(found)}, not the intended {_listed(intended)}; "
            "check the server's planner settings, or leave this workload out"
        )
