"""The tables alone: their times, probes and memory, and a picture of open addressing."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, StrMethodFormatter

from pin_bench.experiments.pins import FEW_PINS, PATTERNS, SHAPES
from pin_bench.experiments.refcount.experiment import DEFAULT_KEY_STRIDE, KEYS
from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.patching import designs
from pin_bench.results.tables import Results

TABLE_ALONE = (
    "This is the table alone, with no buffer, owner or mapping lookup around it to compete for "
    "the caches. To measure whole pins in real servers, add --source."
)
KIND = ["keys", "pattern", "shape"]
TIMES = ("ns_per_op", "ns_low", "ns_high")

Panels = list[tuple[str, pd.DataFrame]]


def _designs(results: Results) -> list[str]:
    return designs.in_order(results.table["design"])


def _panels(results: Results) -> Panels:
    """Each kind of run that was measured, under its title."""
    groups = dict(iter(results.table.groupby(KIND)))
    strided = f"stride {results.run.parameters.get('stride', DEFAULT_KEY_STRIDE)}"
    return [
        (f"{strided if keys == 'strided' else keys} keys, {pattern}, {shape}", groups[kind])
        for shape in SHAPES
        for keys in KEYS
        for pattern in PATTERNS
        if (kind := (keys, pattern, shape)) in groups
    ]


def _curves(
    results: Results, panels: Panels, title: str, label: str, columns: tuple[str, str, str]
) -> Figure:
    """On a logarithmic scale, since a bad case can cost a hundred times a good one."""
    figure, all_axes = plots.new_figure(results, title, len(panels))
    names = _designs(results)
    for axes, (name, rows) in zip(all_axes, panels, strict=True):
        for design, width in zip(names, np.linspace(1.2, 5.5, len(names))[::-1], strict=True):
            colour = plots.colour(designs.colour_index(design, names))
            plots.curve(axes, rows[rows["design"] == design], "pins", design, colour, columns)
            if columns != TIMES:
                # Designs agree exactly in these, and would hide each other.
                axes.lines[-1].set(linewidth=width, markersize=width + 1.5)
        axes.set_title(name)
        plots.count_axis(axes, list(rows["pins"]), "pins held")

    values = pd.concat(rows[columns[0]] for _, rows in panels)
    first = all_axes[0]
    first.set_yscale("log")
    steps = (1, 2, 5) if values.max() < 1000 * values.min() else (1,)
    first.set_yticks([step * 10**power for power in range(9) for step in steps])
    first.set_ylim(values.min() / 1.3, values.max() * 1.3)
    first.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    first.yaxis.set_minor_locator(NullLocator())
    for axes in all_axes:
        if (place := axes.get_subplotspec()) and place.is_first_col():
            axes.set_ylabel(label)
    plots.legend(figure)
    return figure


def _layout_plot(results: Results) -> Figure:
    places = pd.DataFrame(results.run.details["layout"], columns=["key", "home", "slot", "slots"])
    slots = int(places["slots"].iloc[0])
    moves = (places["slot"] - places["home"]) % slots
    title = (
        f"Open addressing, with {len(places)} primes as example keys: "
        f"{(moves > 0).sum()} are displaced, by at most {moves.max()}"
    )
    figure, (axes,) = plots.new_figure(results, title, height=1.3)
    axes.bar(range(slots), 1, 0.92, color="#eeeeee")
    for index, (label, rows) in enumerate(
        [("in its home slot", places[moves == 0]), ("displaced from home", places[moves > 0])]
    ):
        bars = axes.bar(rows["slot"], 1, 0.92, color=plots.colour(index), label=label)
        axes.bar_label(bars, list(map(str, rows["key"])), label_type="center", color="white")
    for place in places[moves > 0].to_dict("records"):
        arrow = {"arrowstyle": "->", "connectionstyle": "arc3,rad=-0.9", "color": plots.colour(1)}
        axes.annotate("", (place["slot"], 1.02), (place["home"], 1.02), arrowprops=arrow)

    axes.set(
        xlim=(-0.6, slots - 0.4),
        ylim=(0, 1.4),
        xticks=range(slots),
        yticks=[],
        xlabel=f"slot; a key's home is its value modulo {slots}",
    )
    axes.grid(visible=False)
    axes.spines["left"].set_visible(False)
    plots.legend(figure)
    return figure


def _short_table(results: Results, title: str, rows: pd.DataFrame) -> str:
    times = rows.pivot(index="design", columns="pins", values="ns_per_op")
    if len(times.columns) > len(FEW_PINS) and set(FEW_PINS) & set(times.columns):
        times = times.loc[:, times.columns.isin(FEW_PINS)]
    lines = [
        [design, *map(text.figure, values)]
        for design, *values in times.reindex(_designs(results)).itertuples()
    ]
    heading = f"ns for an op, by pins held: {title}"
    return f"{heading}\n{text.table(['design', *map(str, times.columns)], lines, left=1)}"


def _extremes(title: str, rows: pd.DataFrame) -> str:
    pins = 100 if 100 in set(rows["pins"]) else int(rows["pins"].max())
    ranked = rows[rows["pins"] == pins].sort_values("ns_per_op").to_dict("records")
    ends = [
        f"{row['design']} {text.figure(row['ns_per_op'])} ns" for row in (ranked[0], ranked[-1])
    ]
    span = f"from {ends[0]} to {ends[1]}" if len(ranked) > 1 else ends[0]
    return f"At {text.counted(pins, 'pin')}, {title}: {span}."


def page(results: Results) -> Page:
    panels = _panels(results)
    figures = {
        "cost": _curves(results, panels, "The table alone", "ns to add and remove a pin", TIMES),
        "probes": _curves(
            results,
            panels,
            "Keys compared to find a pinned buffer",
            "mean, array and table",
            ("probes_mean", "probes_mean", "probes_mean"),
        ),
        "bytes": _curves(results, panels[:1], "Memory", "bytes", ("bytes", "bytes", "bytes")),
        "layout": _layout_plot(results),
    }
    first, *others = (_extremes(title, rows) for title, rows in panels)
    findings = [first, TABLE_ALONE, *others]
    title = "pin_bench refcount: the table alone"
    return Page(title, findings, _short_table(results, *panels[0]), figures)


def add_to_comparison(results: Results, page: Page) -> None:
    page.findings.append(TABLE_ALONE)
