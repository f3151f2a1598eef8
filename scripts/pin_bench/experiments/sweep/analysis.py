"""What follows from a sweep's curves: differences between layers, and cliffs."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from pin_bench import stats
from pin_bench.results import Results

CURVE = ["pins", "pattern", "shape"]
PARTS = ("empty", "mapping", "resowner", "refcount")

CLIFF_RISE = 1.15
OWNER_CLIFF_RISE = 1.3
# Between counts further apart than this, a rise could be a slope.
CLIFF_SPAN = 1.5
# Above this many pins no small array is left to overflow.
LARGEST_ARRAY = 128


class Cliff(NamedTuple):
    layer: str
    before: int
    after: int
    rise: float  # as a ratio
    cause: str = ""


def uses_resowner(results: Results) -> bool:
    return results.servers[0]["pins_use_resowner"] is not False


def curve(results: Results, layer: str, pattern: str, shape: str) -> pd.DataFrame:
    table = results.table
    chosen = (table["layer"] == layer) & (table["pattern"] == pattern) & (table["shape"] == shape)
    return table[chosen].set_index("pins", drop=False).rename_axis(None)


def combination(results: Results, weights: Mapping[str, int]) -> pd.DataFrame:
    """A sum of layers, taken within each round so that it has an interval of its own."""
    names = ["server", *CURVE]
    times = results.rounds.pivot(index=[*names, "round"], columns="layer", values="ns_per_op")
    times = times.reindex(columns=list(weights)).dropna()
    sums = times.mul(pd.Series(weights)).sum(axis="columns").reset_index(name="sum")
    rows = [(*key, *stats.estimate(rounds)) for key, rounds in sums.groupby(names)["sum"]]
    return pd.DataFrame(rows, columns=[*names, "ns_per_op", "ns_low", "ns_high"])


def without_resowner(results: Results) -> pd.DataFrame:
    """Both layers include the loop, so it goes too."""
    return combination(results, {"read": 1, "resowner": -1})


def breakdown(results: Results) -> pd.DataFrame:
    """Parts that add up to `read`. Each layer includes the loop, which is counted once."""
    layers = [part for part in PARTS[1:] if part != "resowner" or uses_resowner(results)]
    parts = {"empty": {"empty": 1}} | {layer: {layer: 1, "empty": -1} for layer in layers}
    parts["remainder"] = {"read": 1, **dict.fromkeys(layers, -1), "empty": len(layers) - 1}
    tables = {part: combination(results, weights) for part, weights in parts.items()}
    complete = tables["remainder"][CURVE]
    if complete.empty:
        return complete
    return pd.concat(table.merge(complete).assign(part=part) for part, table in tables.items())


def _steps(points: pd.DataFrame, least_rise: float) -> Iterator[tuple[int, int]]:
    """Neighbouring pin counts between which a curve rises by more than its noise."""
    for low, high in pairwise(points[points["pins"] <= LARGEST_ARRAY].to_dict("records")):
        clear = high["ns_low"] > low["ns_per_op"] and high["ns_per_op"] > low["ns_high"]
        if clear and high["ns_per_op"] >= low["ns_per_op"] * least_rise:
            yield low["pins"], high["pins"]


def cliffs(results: Results, pattern: str, shape: str) -> list[Cliff]:
    """A step in the ResourceOwner's curve is its array's; any other is the refcount array's."""
    read, owner = (curve(results, layer, pattern, shape) for layer in ("read", "resowner"))
    owner_steps = list(_steps(owner, OWNER_CLIFF_RISE)) if uses_resowner(results) else []

    found: dict[str, Cliff] = {}
    unexplained = []
    for before, after in sorted({*_steps(read, CLIFF_RISE), *owner_steps}):
        in_owner = (before, after) in owner_steps
        layer, times = ("resowner", owner) if in_owner else ("read", read)
        cliff = Cliff(layer, before, after, times["ns_per_op"][after] / times["ns_per_op"][before])
        cause = ""
        if after <= before * CLIFF_SPAN and (in_owner or len(owner) or not uses_resowner(results)):
            cause = "ResourceOwner array" if in_owner else "refcount array"
        # An array overflows once, so a later step has some other cause.
        if cause and cause not in found:
            found[cause] = cliff._replace(cause=cause)
        elif not in_owner:
            unexplained.append(cliff)
    return sorted([*found.values(), *unexplained], key=lambda cliff: cliff.before)
