"""What follows from a sweep's curves: differences between layers, and cliffs."""

import math
from collections.abc import Mapping
from itertools import pairwise, product
from typing import NamedTuple

import pandas as pd

from pin_bench.experiments.pins import PAGE_ORDERS, POOLS
from pin_bench.results import stats
from pin_bench.results.tables import Results

CURVE = ["pins", "pattern", "shape", "page_order", "pool"]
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
    return results.servers[0].pins_use_resowner is not False


def by_case(results: Results) -> dict[tuple[str, str], Results]:
    """The run, for each page order and pool by itself. The best case comes first."""
    cases = dict(iter(results.samples.groupby(["page_order", "pool"])))
    return {
        case: Results(results.run, cases[case], results.folder)
        for case in sorted(product(PAGE_ORDERS, POOLS), key=lambda case: case[1] != "fresh")
        if case in cases
    }


def _of_curve(rows: pd.DataFrame, layer: str, pattern: str, shape: str) -> pd.DataFrame:
    return rows[(rows["layer"] == layer) & (rows["pattern"] == pattern) & (rows["shape"] == shape)]


def curve(results: Results, layer: str, pattern: str, shape: str) -> pd.DataFrame:
    points = _of_curve(results.table, layer, pattern, shape)
    return points.set_index("pins", drop=False).rename_axis(None)


def combination(results: Results, weights: Mapping[str, int]) -> pd.DataFrame:
    """A sum of layers, taken within each round so that it has an interval of its own."""
    names = ["server", *CURVE]
    times = results.rounds.pivot(index=[*names, "round"], columns="layer", values="ns_per_op")
    times = times.reindex(columns=list(weights)).dropna()
    sums = times.mul(pd.Series(weights)).sum(axis="columns").reset_index(name="sum")
    rows = [(*key, *stats.estimate(rounds)) for key, rounds in sums.groupby(names)["sum"]]
    table = pd.DataFrame(rows, columns=[*names, "ns_per_op", "ns_low", "ns_high"])

    # With too few rounds to trim a disturbed one, a part can come out above the whole.
    read = results.table[results.table["layer"] == "read"].set_index(names)["ns_per_op"]
    whole = read.reindex(pd.MultiIndex.from_frame(table[names])).to_numpy()
    table.loc[table["ns_per_op"] > whole, ["ns_per_op", "ns_low", "ns_high"]] = math.nan
    return table


def without_resowner(results: Results) -> pd.DataFrame:
    """Both layers include the loop, so it goes too."""
    return combination(results, {"read": 1, "resowner": -1})


def breakdown(results: Results) -> pd.DataFrame:
    """Parts that add up to `read`. Each layer includes the loop, which is counted once."""
    server = results.servers[0]
    bypassed = {"resowner": server.pins_use_resowner, "mapping": server.pins_lock_mapping}
    layers = [part for part in PARTS[1:] if bypassed.get(part) is not False]
    parts = {"empty": {"empty": 1}} | {layer: {layer: 1, "empty": -1} for layer in layers}
    parts["remainder"] = {"read": 1, **dict.fromkeys(layers, -1), "empty": len(layers) - 1}
    tables = {part: combination(results, weights) for part, weights in parts.items()}
    complete = tables["remainder"][CURVE]
    if complete.empty:
        return complete
    return pd.concat(table.merge(complete).assign(part=part) for part, table in tables.items())


def _steps(
    results: Results, layer: str, pattern: str, shape: str, least_rise: float
) -> dict[tuple[int, int], float]:
    """The rise between neighbouring pin counts, where it is more than noise.

    Neighbours are measured moments apart, so their ratio within a round holds even if the
    machine's speed differs between rounds.
    """
    rounds = _of_curve(results.rounds, layer, pattern, shape)
    times = rounds.pivot(index="round", columns="pins", values="log_ns")
    counts = sorted({pins for pins in rounds["pins"] if pins <= LARGEST_ARRAY})
    steps = {}
    for before, after in pairwise(counts):
        rise = stats.estimate((times[after] - times[before]).dropna()).exp()
        if rise.low > 1 and rise.value >= least_rise:
            steps[before, after] = rise.value
    return steps


def cliffs(results: Results, pattern: str, shape: str) -> list[Cliff]:
    """A step in the ResourceOwner's curve is its array's; any other is the refcount array's."""
    owner = curve(results, "resowner", pattern, shape)
    steps = _steps(results, "read", pattern, shape, CLIFF_RISE)
    owner_steps = {}
    if uses_resowner(results):
        owner_steps = _steps(results, "resowner", pattern, shape, OWNER_CLIFF_RISE)

    found: dict[str, Cliff] = {}
    unexplained = []
    for (before, after), rise in sorted((steps | owner_steps).items()):
        in_owner = (before, after) in owner_steps
        cliff = Cliff("resowner" if in_owner else "read", before, after, rise)
        cause = ""
        if after <= before * CLIFF_SPAN and (in_owner or len(owner) or not uses_resowner(results)):
            cause = "ResourceOwner array" if in_owner else "refcount array"
        # An array overflows once, so a later step has some other cause.
        if cause and cause not in found:
            found[cause] = cliff._replace(cause=cause)
        elif not in_owner:
            unexplained.append(cliff)
    return sorted([*found.values(), *unexplained], key=lambda cliff: cliff.before)
