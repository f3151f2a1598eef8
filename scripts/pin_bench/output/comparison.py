"""A comparison of any experiment, as a table for a mailing list and as plots."""

import math
from collections import Counter
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.results import stats
from pin_bench.results.stats import Estimate
from pin_bench.results.tables import Results, select

RATIO = ("ratio", "ratio_low", "ratio_high")
MAX_PANELS = 18

# How the keys of cells read in a sentence.
COUNTS = ("pins", "pages", "workers", "clients", "connections")
NAMES = {
    "pattern": "{} release",
    "layer": "layer {}",
    "page_order": "{} pages",
    "pool": "{} pool",
    "buffers": "{} buffers",
    "checksums": "checksums {}",
    "hints": "hints {}",
    "keys": "{} keys",
}
UNSAID: dict[str, list[object]] = {
    "background": [0],
    "stride": [1],
    "pressure": [0],
    "connections": [0],
    "checksums": ["any"],
    "workers": [0],
}


def varying(results: Results) -> list[str]:
    """The keys that tell the cells apart, with the pool first and the axis last."""
    keys = [key for key in results.keys if results.comparison[key].nunique() > 1]
    keys.sort(key=lambda key: (key == results.run.columns.axis, key != "pool"))
    return keys or results.keys[:1]


def _in_words(key: str, value: Any) -> str:
    """One key of a cell. Where it is at its default, nothing."""
    if value in UNSAID.get(key, ()):
        return ""
    if isinstance(value, str):
        return NAMES.get(key, "{}").format(value)
    return text.counted(value, key[:-1]) if key in COUNTS else f"{key} {value:,}"


def named(row: Any, keys: list[str]) -> str:
    return ", ".join(filter(None, (_in_words(key, row[key]) for key in keys))) or "the usual case"


def cell_name(results: Results, row: Any) -> str:
    return named(row, varying(results))


def _ratio(value: float) -> str:
    return "-" if not math.isfinite(value) else f"{value:.3f}" if value < 1000 else ">1000"


def _interval(low: float, high: float) -> str:
    return f"{_ratio(low)}-{_ratio(high)}" if text.is_telling(low, high) else text.TOO_FEW


def ratio_cells(ratio: Estimate, verdict: str) -> list[str]:
    return [_ratio(ratio.value), _interval(ratio.low, ratio.high), verdict]


def cost_unit(results: Results, typical: float) -> tuple[str, float]:
    """A unit that suits a cost, and its size."""
    return text.time_unit(typical) if results.run.columns.metric == "time" else ("instr", 1)


def ratio_label(results: Results) -> str:
    return f"{results.run.columns.metric}, as a ratio to the baseline's"


def _title(results: Results, ratios: bool) -> str:
    what = f"against {plots.short_label(results.labels[0])}" if ratios else "for an op"
    return f"{results.run.columns.metric.capitalize()} {what}"


def _against_base(results: Results) -> pd.DataFrame:
    return select(results.comparison, {"baseline": results.labels[0]})


def _block(results: Results, rows: pd.DataFrame, keys: list[str]) -> str:
    base, new = (f"{side}_{results.run.columns.unit}" for side in ("baseline", "candidate"))
    unit, size = cost_unit(results, rows[base].min())
    header = [f"base {unit}", f"new {unit}", "ratio", "interval", "verdict"]

    def line(row: Any) -> list[str]:
        costs = [text.figure(row[side] / size) for side in (base, new)]
        return [*costs, *ratio_cells(Estimate(*(row[name] for name in RATIO)), row["verdict"])]

    lines = [
        [*("-" if row[key] == "any" else row[key] for key in keys), *line(row)]
        for row in rows.to_dict("records")
    ]
    words = sum(isinstance(rows[key].iloc[0], str) for key in keys)
    return text.table([*keys, *header], lines, left=words)


def _candidate_table(results: Results, rows: pd.DataFrame) -> str:
    # Move keys into headings, from the left, until the rest fit.
    keys = varying(results)
    table = _block(results, rows, keys)
    for moved in range(1, len(keys) + 1):
        if max(map(len, table.splitlines())) <= text.WIDTH:
            break
        parts = []
        for _, part in rows.groupby(keys[:moved], sort=False):
            shared = keys[:moved] + [key for key in keys[moved:-1] if part[key].nunique() == 1]
            block = _block(results, part, [key for key in keys if key not in shared])
            parts.append(f"{text.wrap(named(part.iloc[0], shared))}\n{block}")
        table = "\n\n".join(parts)
    return table


def fixed_keys(results: Results) -> str:
    first = results.comparison.iloc[0]
    fixed = [_in_words(key, first[key]) for key in results.keys if key not in varying(results)]
    return text.wrap(f"In all cells: {', '.join(filter(None, fixed))}") if any(fixed) else ""


def explanation(results: Results) -> str:
    metric = results.run.columns.metric
    intervals = "With 95% confidence, all the true ratios lie in their intervals."
    if metric != "time":
        intervals = f"Rounds that agree give {stats.COUNT_REPEATABILITY:.1%} on each side."
    ratio = f"A ratio is the new {metric} over the base's."
    if metric == "time" and results.run.paired:
        ratio += " It comes from paired turns, so it is more exact than the two times beside it."
    return text.wrap(
        f"{ratio} {intervals} 'same' means that the interval lies within "
        f"{results.run.margin * 100:g}% of 1."
    )


def _text(results: Results) -> str:
    parts, base = [fixed_keys(results)], results.labels[0]
    for candidate, rows in results.comparison.groupby("candidate", sort=False):
        lines = [text.wrap(f"{candidate} (new) against {base} (base)")]
        lines.append(_candidate_table(results, rows))
        if len(rows) > 1:
            mean = results.geometric_mean(base, str(candidate))
            ratio, interval, verdict = ratio_cells(mean, results.verdict(mean))
            lines.append(f"Geometric mean of {len(rows)} cells: {ratio} ({interval}), {verdict}")
        parts.append("\n".join(lines))
    return "\n\n".join(filter(None, [*parts, explanation(results)]))


def unresolved_note(results: Results) -> list[str]:
    if (results.comparison["verdict"] == "unresolved").any():
        return ["'unresolved' is not 'same'; more time or fewer cells may settle it."]
    return []


def change(results: Results, ratio: float) -> str:
    metric = results.run.columns.metric
    direction = "more" if ratio > 1 else "less" if metric == "time" else "fewer"
    return f"{abs(ratio - 1):.{0 if abs(ratio - 1) >= 0.1 else 1}%} {direction} {metric}"


def _findings(results: Results) -> list[str]:
    findings, (better, worse) = [], results.run.columns.directions
    for candidate, rows in results.comparison.groupby("candidate", sort=False):
        counts = Counter(rows["verdict"])
        verdicts = (better, worse, "same", "unresolved")
        tally = ", ".join(f"{counts[name]} {name}" for name in verdicts if counts[name])
        finding = f"{candidate}: {tally}."
        for verdict, word in ((better, "Best"), (worse, "Worst")):
            if counts[verdict]:
                ranked = rows[rows["verdict"] == verdict].sort_values("ratio")
                row = ranked.iloc[0 if verdict == better else -1]
                finding += (
                    f" {word}: {change(results, row['ratio'])} with {cell_name(results, row)}."
                )
        findings.append(finding)
    return findings + unresolved_note(results)


def _series(results: Results) -> list[tuple[str, pd.DataFrame]]:
    """The cells of each panel, under its title."""
    keys = [key for key in varying(results) if key != results.run.columns.axis]
    cells = results.comparison[results.keys].drop_duplicates()
    if not keys:
        return [("", cells)]
    return [(named(part.iloc[0], keys), part) for _, part in cells.groupby(keys, sort=False)]


def _curves(results: Results, x: str, ratios: bool) -> Figure:
    series = _series(results)
    title = _title(results, ratios)
    table = _against_base(results) if ratios else results.table
    unit, size = cost_unit(results, results.table[results.run.columns.cost].min())
    figure, panels = plots.new_figure(results, title, len(series))

    for axes, (name, cells) in zip(panels, series, strict=True):
        for index, label in enumerate(results.labels):
            points = table[table["candidate" if ratios else "server"] == label].merge(cells)
            if ratios and index > 0:
                plots.curve(axes, points, x, label, plots.colour(index), RATIO)
            elif not ratios:
                plots.curve(
                    axes, points, x, label, plots.colour(index), results.run.columns.estimate, size
                )
        axes.set_title(name)
        plots.count_axis(axes, list(cells[x]), x)
        if ratios:
            mark_margin(results, axes.axhline, axes.axhspan)

    if ratios:
        panels[0].set_ylim(*ratio_limits(results))
        panels[0].set_ylabel(ratio_label(results))
    else:
        plots.from_zero(panels, f"{unit} for an op")
    plots.legend(figure)
    return figure


def mark_margin(results: Results, line: Any, span: Any) -> None:
    margin = results.run.margin
    line(1, color=plots.GREY, linewidth=0.8)
    label = f"within {margin * 100:g}%"
    span(1 - margin, 1 + margin, color=plots.GREY, alpha=0.12, linewidth=0, label=label)


def ratio_limits(results: Results) -> tuple[float, float]:
    ratios, room = results.comparison["ratio"], 2 * results.run.margin + 0.02
    low, high = min(ratios.min(), 1), max(ratios.max(), 1)
    room += 0.08 * (high - low)
    return max(0, low - room), high + room


def _forest(results: Results, ratios: bool) -> Figure:
    """One line for each cell, when there is no axis for curves to run along."""
    keys = varying(results)
    table = _against_base(results) if ratios else results.table
    names = list(dict.fromkeys(named(row, keys) for row in results.comparison.to_dict("records")))
    title = _title(results, ratios)
    height = 1 + len(names) * (0.16 + 0.04 * len(results.labels))
    figure, (axes,) = plots.new_figure(results, title, height=height)
    unit, size = ("", 1.0) if ratios else cost_unit(results, table[results.run.columns.cost].min())

    labels = results.labels[1:] if ratios else results.labels
    for index, label in enumerate(labels):
        rows = table[table["candidate" if ratios else "server"] == label]
        offset = 0.7 * (index - (len(labels) - 1) / 2) / len(labels)
        places = [names.index(named(row, keys)) + offset for row in rows.to_dict("records")]
        value, low, high = (
            rows[name] / size for name in (RATIO if ratios else results.run.columns.estimate)
        )
        color = plots.colour(results.labels.index(label))
        axes.hlines(places, low, high, color=color)
        axes.plot(value, places, "o", color=color, markersize=4, label=plots.short_label(label))

    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    _finish_forest_axis(results, axes, unit)
    plots.legend(figure)
    return figure


def _finish_forest_axis(results: Results, axes: Axes, unit: str) -> None:
    if unit:
        plots.time_axis(axes, f"{unit} for an op")
    else:
        mark_margin(results, axes.axvline, axes.axvspan)
        axes.set_xlim(*ratio_limits(results))
        axes.set_xlabel(ratio_label(results))


def figures(results: Results) -> dict[str, Figure]:
    x = results.run.columns.axis
    if x and results.comparison[x].nunique() > 1 and len(_series(results)) <= MAX_PANELS:
        return {"ratio": _curves(results, x, True), "curves": _curves(results, x, False)}
    return {"ratio": _forest(results, True), "curves": _forest(results, False)}


def page(results: Results) -> Page:
    title = f"pin_bench compare: {results.run.experiment}"
    tables = {"compare.csv": results.comparison}
    return Page(title, _findings(results), _text(results), figures(results), tables)
