"""The look that all plots share."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

from pin_bench.output.context import subtitle
from pin_bench.output.text import WIDEST, printable
from pin_bench.results.tables import Results

# Okabe and Ito's palette, which colour-blind readers can tell apart, with three of Paul Tol's.
# The eighth is that of our own design, so it is the strongest.
PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999933"),
    *("#000000", "#882255", "#332288"),
)
GREY = "#666666"
PNG_DPI = 130
WIDEST_BAND = 1.35  # its top over its bottom; a wider one would flood the panel
PANEL_WIDTH, PANEL_HEIGHT = 4.6, 3.3

matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # a server's label is not TeX
        "svg.hashsalt": "pin_bench",
        "svg.fonttype": "none",
        "font.size": 9,
        "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.titlesize": 9.5,
        "grid.color": "#e6e6e6",
        "legend.frameon": False,
    }
)


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def short_label(label: str, width: int = 44) -> str:
    """A legend drops labels that start with an underscore; a path says most at its end."""
    label = printable(label)
    label = label if len(label) <= width else "..." + label[3 - width :]
    return f" {label}" if label.startswith("_") else label


def new_figure(
    results: Results,
    title: str,
    panels: int = 1,
    share_y: bool = True,
    height: float = PANEL_HEIGHT,
) -> tuple[Figure, list[Axes]]:
    """A figure under a title and the servers' names, with its panels in rows."""
    columns = panels if panels <= 3 else 2 if panels == 4 else 3
    rows = math.ceil(panels / columns)
    width = max(8.5, min(11.5, PANEL_WIDTH * columns))
    lines = textwrap.wrap(printable(subtitle(results)), int(width * 13))
    heading = 0.45 + 0.17 * len(lines)
    total = heading + height * rows + 0.3

    figure = Figure(figsize=(width, total))
    figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - heading / total))
    figure.text(0.01, 1 - 0.1 / total, printable(title), size=12, weight="bold", va="top")
    figure.text(0.01, 1 - 0.36 / total, "\n".join(lines), color=GREY, va="top")

    axes = list(figure.subplots(rows, columns, sharey=share_y, squeeze=False).flat)
    for unused in axes[panels:]:
        unused.remove()
    return figure, axes[:panels]


def count_axis(axes: Axes, counts: Sequence[int], label: str) -> None:
    """A logarithmic x axis with plain numbers."""
    values = sorted(set(counts))
    axes.set_xlabel(label)
    if values[0] > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    if len(values) > 6 and values[-1] >= 100 * max(values[0], 1):
        values = [10**power for power in range(8) if values[0] <= 10**power <= values[-1]]
    axes.xaxis.set_major_locator(FixedLocator(values, nbins=10))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def time_axis(axes: Axes, label: str) -> None:
    """An x axis of times, logarithmic if they are far apart."""
    axes.set_xlabel(label)
    values = [value for line in axes.lines for value in np.asarray(line.get_xdata())]
    if max(values) > 20 * min(values):
        axes.set_xscale("log")
        axes.set_xlim(min(values) / 1.5, max(values) * 1.5)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.set_xlim(0, max(values) * 1.15)


def curve(
    axes: Axes,
    points: pd.DataFrame,
    x: str,
    label: str,
    color: str,
    columns: Sequence[str] = ("ns_per_op", "ns_low", "ns_high"),
    scale: float = 1,
) -> None:
    """A line with its intervals as a band; wide ones as whiskers, and wild ones not at all."""
    points = points.sort_values(x)
    value, low, high = (points[name] / scale for name in columns)
    low = low.mask(high > WIDEST * value)
    axes.plot(points[x], value, marker="o", markersize=2.5, color=color, label=short_label(label))
    limits = axes.dataLim.frozen()
    in_band = (high <= WIDEST_BAND * low) & (len(points) > 1)
    axes.fill_between(points[x], low.where(in_band), high, color=color, alpha=0.2, linewidth=0)
    axes.vlines(points[x], low.mask(in_band), high, color=color, alpha=0.45, linewidth=1.2)
    axes.dataLim.set(limits)


def from_zero(axes: Sequence[Axes], label: str) -> None:
    """Finish panels that share a y axis of times, which should show its zero."""
    limits = [panel.dataLim for panel in axes if panel.has_data()]
    axes[0].set_ylim(
        min(0, *(box.y0 * 1.1 for box in limits)), max(box.y1 for box in limits) * 1.15
    )
    for panel in axes:
        if (place := panel.get_subplotspec()) and place.is_first_col():
            panel.set_ylabel(label)


def stacked_bars(
    axes: Axes,
    names: Sequence[str],
    heights: pd.DataFrame,
    labels: Mapping[str, str],
    colours: Mapping[str, str],
    y_label: str,
) -> None:
    """A bar for each row of `heights`, from its columns in the order of `labels`."""
    base = pd.Series(0.0, heights.index)
    for part in (part for part in labels if part in heights):
        bars = axes.bar(names, heights[part], 0.6, base, color=colours[part], label=labels[part])
        tall = heights[part] > 0.045 * heights.sum(axis="columns").max()
        shown = [f"{ns:.0f}" if fits else "" for ns, fits in zip(heights[part], tall, strict=True)]
        axes.bar_label(bars, shown, label_type="center", color="white", size=8)
        base += heights[part]
    from_zero([axes], y_label)
    axes.grid(axis="x", visible=False)


def legend(figure: Figure) -> None:
    """One legend under all panels."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    columns = 5 if sum(sorted(map(len, entries))[-5:]) <= 75 else 2
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def save(figure: Figure, svg: Path, png: bool) -> None:
    figure.savefig(svg, metadata={"Date": None, "Creator": None})
    if png:
        figure.savefig(svg.with_suffix(".png"), dpi=PNG_DPI)
