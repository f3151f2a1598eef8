"""The refcount designs in real servers, beside what has been published of them."""

import tempfile

from pin_bench import api
from pin_bench.experiments.refcount.experiment import Refcount
from pin_bench.results import stats
from pin_bench.results.tables import select

PINS = [1, 12, 100, 10_000]

with tempfile.TemporaryDirectory() as out:
    chosen, source = Refcount(pins=PINS), api.ServerSpec("debian:18")
    results = api.compare_designs(chosen, source, api.Sizing(time_limit=70), out=out)


def ratio(design: str, base: str, pins: int, pattern: str = "fifo") -> str:
    cell = {"pins": pins, "pattern": pattern, "layer": "read"}
    rounds = select(results.paired_rounds(base, design), cell)["log_ns"]
    return f"{stats.estimate(rounds).exp().value:.2f}"


def contrast(server: str, layer: str, cell: dict[str, object], base: dict[str, object]) -> str:
    common = {"server": server, "layer": layer, "pattern": "fifo", "pins": 100}
    found = results.contrast(common | cell, common | base)
    return f"{found.value:.2f}" if found else "-"


def by_pins(design: str, base: str) -> str:
    return ", ".join(ratio(design, base, pins) for pins in PINS)


print("| time over stock's, by pins held | FIFO, 1 | 12 | 100 | 10,000 | random, 100 |")
print("|---|--:|--:|--:|--:|--:|")
for design in results.labels[1:]:
    fifo = " | ".join(ratio(design, "stock", pins) for pins in PINS)
    print(f"| `{design}` | {fifo} | {ratio(design, 'stock', 100, 'random')} |")

growth = [contrast(design, "read", {}, {"pins": 1}) for design in ("no-array", "cached")]
CLAIMS = {
    "Putting the code behind calls is slightly slower.": ("isolated", "cached"),
    "Simplehash is faster, except at one pin.": ("simplehash", "isolated"),
    "An 8-byte entry gives a modest gain, most above 1,000 pins.": ("compact", "simplehash"),
    "With no array, one pin is back at the baseline.": ("no-array", "cached"),
}
print("\n| the article says | measured here, at 1, 12, 100 and 10,000 pins |\n|---|---|")
for claim, (design, base) in CLAIMS.items():
    print(f"| {claim} | `{design}` takes {by_pins(design, base)} of `{base}`'s time. |")
print(
    "| 100 pins then cost 1.25 times as much as one, against 2 times before. | They cost "
    f"{growth[0]} times as much, against {growth[1]}. |"
)
print(
    "| FIFO order costs the ResourceOwner more than random order. | At 100 pins it costs "
    f"{contrast('stock', 'resowner', {}, {'pattern': 'random'})} times as much. |"
)
