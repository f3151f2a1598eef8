"""What a query's plan was, and whether that is the intended one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from pin_bench.errors import BenchError

if TYPE_CHECKING:
    from pin_bench.servers.base import Connection

Node = dict[str, Any]  # as EXPLAIN gives it in JSON


LINES_SHOWN = 30


def _walk(node: Node, depth: int = 0) -> Iterator[Node]:
    yield node | {"Depth": depth}
    for child in node.get("Plans", []):
        yield from _walk(child, depth + 1)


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
    """What must be equal for two plans to be the same. It quotes no value from the query."""

    def line(node: Node) -> str:
        how = [node[key] for key in ("Join Type", "Strategy") if key in node]
        how = [word.lower() for word in how if word not in ("Inner", "Plain")]
        target = node.get("Index Name") or node.get("Relation Name")
        words = [kind(node), *(f"({word})" for word in how), *(["on", target] if target else [])]
        return "  " * int(node["Depth"]) + " ".join(words)

    return list(map(line, nodes))


def contrasted(outlines: Mapping[str, list[str]]) -> str:
    """Plans under their headings. Of long ones, the part where they begin to differ."""
    rows = enumerate(zip_longest(*outlines.values()))
    first = next((number for number, lines in rows if len(set(lines)) > 1), 0)
    start = 0 if first < LINES_SHOWN - 5 else first - 5
    parts = []
    for heading, lines in outlines.items():
        end = start + LINES_SHOWN
        shown = ["..."] * (start > 0) + lines[start:end] + ["..."] * (end < len(lines))
        parts.append("\n    ".join([f"{heading}:", *shown]))
    return "\n".join(parts)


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
