"""Several servers' pins side by side: in total, the ResourceOwner alone, and the difference."""

import pandas as pd
from matplotlib.figure import Figure

from pin_bench.experiments.pins import FEW_PINS
from pin_bench.experiments.sweep import analysis
from pin_bench.experiments.sweep.experiment import MAIN_LAYERS
from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.patching import designs
from pin_bench.results.tables import Results

MARKS = {"faster": "-", "slower": "+", "same": "=", "unresolved": "?"}
MOST_CANDIDATES_LISTED = 2


def _plot(results: Results, table: pd.DataFrame, title: str, bypassing: list[str]) -> Figure:
    groups = list(table.groupby(["pattern", "shape"]))
    figure, panels = plots.new_figure(results, title, len(groups))
    for axes, ((pattern, shape), rows) in zip(panels, groups, strict=True):
        for label in results.labels:
            if len(points := rows[rows["server"] == label]):
                name = (
                    f"{label}: total, as no ResourceOwner is used" if label in bypassing else label
                )
                colour = plots.colour(designs.colour_index(label, results.labels))
                plots.curve(axes, points, "pins", name, colour)
                axes.lines[-1].set_linestyle("--" if label in bypassing else "-")
        axes.set_title(f"{pattern}, {shape}")
        plots.count_axis(axes, list(rows["pins"]), "pins held")
    plots.from_zero(panels, "ns for a pin and a release")
    plots.legend(figure)
    return figure


def _ratio_matrices(results: Results) -> str:
    """A line for each server, where a table for each would run to pages."""
    table = results.comparison[results.comparison["layer"] == "read"]
    if table["pins"].nunique() > len(FEW_PINS) and set(FEW_PINS) & set(table["pins"]):
        table = table[table["pins"].isin(FEW_PINS)]
    parts = []
    for (pattern, shape), rows in table.groupby(["pattern", "shape"]):
        baseline = rows.groupby("pins")["baseline_ns"].first()
        lines = [[plots.short_label(results.labels[0], 14), *map(text.figure, baseline)]]
        for candidate, cells in rows.groupby("candidate", sort=False):
            ratios = cells["ratio"].map("{:.2f}".format) + cells["verdict"].map(MARKS)
            lines.append([plots.short_label(str(candidate), 14), *ratios])
        matrix = text.table(["pins", *map(str, baseline.index)], lines, left=1)
        parts.append(f"read, {pattern}, {shape}\n{matrix}")
    marks = ", ".join(f"{mark} {verdict}" for verdict, mark in MARKS.items())
    key = f"The first line is in ns, and the others are ratios to it: {marks}."
    return "\n\n".join([*parts, text.wrap(f"{key} compare.csv has every interval.")])


def add_to_comparison(results: Results, page: Page) -> None:
    total, owner = (results.table[results.table["layer"] == layer] for layer in MAIN_LAYERS)
    if total.empty or owner.empty or len(analysis.by_case(results)) > 1:
        return

    bypassing = [s.label for s in results.servers if s.pins_use_resowner is False]
    rest = analysis.without_resowner(results)
    rest = rest[~rest["server"].isin(bypassing)].assign(subtracted=True)
    whole = total[total["server"].isin(bypassing)].assign(subtracted=False)[rest.columns]
    difference = pd.concat(part for part in (rest, whole) if len(part))

    page.tables["subtracted.csv"] = difference
    page.figures = {
        "total": _plot(results, total, "What a buffer pin costs", []),
        "resowner": _plot(results, owner, "The ResourceOwner alone", []),
        "subtracted": _plot(results, difference, "With the ResourceOwner subtracted", bypassing),
    } | page.figures
    page.findings += [
        f"The pins of {label} bypass the ResourceOwner, so its cost is no part of theirs: the "
        "total stands in place of the difference."
        for label in bypassing
    ]
    if len(results.labels) - 1 > MOST_CANDIDATES_LISTED:
        page.text = _ratio_matrices(results)
