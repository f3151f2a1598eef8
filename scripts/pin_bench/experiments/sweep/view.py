"""A sweep's table, findings and plots."""

from collections.abc import Iterable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pin_bench.experiments.pins import FEW_PINS, LAYERS, PATTERNS, SHAPES, SPARE_PAGES, case_words
from pin_bench.experiments.sweep import analysis
from pin_bench.experiments.sweep.series import add_to_comparison as add_to_comparison
from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.results.tables import Results, select

NS_LABEL = "ns for a pin and a release"
SHAPE_TITLES = {
    "window": "window: N stay held; release one, pin one",
    "batch": "batch: pin N, then release N",
}
PART_LABELS = {
    "empty": "the loop",
    "mapping": "mapping lookup",
    "resowner": "ResourceOwner",
    "refcount": "refcount lookup",
    "remainder": "remainder, by subtraction: refcount insertion and deletion, buffer header, calls",
}
LAYER_COLOURS = dict(zip(LAYERS, [*plots.PALETTE[:8], "#bbbbbb", plots.PALETTE[8]], strict=True))
BYPASS = (
    "This server's pins bypass the ResourceOwner, so its cost is no part of theirs: only the "
    "total is shown, and nothing is subtracted."
)


def _present(table: pd.DataFrame, column: str, order: Iterable[str]) -> list[str]:
    return [name for name in order if name in set(table[column])]


def _lead(results: Results) -> tuple[str, str, str]:
    """The layer, pattern and shape that the findings speak of."""
    table = results.table
    for column, order in (("layer", LAYERS), ("pattern", PATTERNS), ("shape", SHAPES)):
        table = table[table[column] == _present(table, column, order)[0]]
    return table["layer"].iloc[0], table["pattern"].iloc[0], table["shape"].iloc[0]


def _by_pattern(results: Results, table: pd.DataFrame, title: str) -> Figure:
    shapes = _present(table, "shape", SHAPES)
    figure, panels = plots.new_figure(results, title, len(shapes))
    for axes, shape in zip(panels, shapes, strict=True):
        rows = table[table["shape"] == shape]
        for pattern in _present(rows, "pattern", PATTERNS):
            colour = plots.colour([*PATTERNS].index(pattern))
            plots.curve(axes, rows[rows["pattern"] == pattern], "pins", pattern, colour)
        axes.set_title(SHAPE_TITLES[shape])
        plots.count_axis(axes, list(table["pins"]), "pins held")
    plots.from_zero(panels, NS_LABEL)
    plots.legend(figure)
    return figure


def _mark_cliffs(axes: Axes, cliffs: list[analysis.Cliff]) -> None:
    for index, cliff in enumerate(cliff for cliff in cliffs if cliff.cause):
        exact = cliff.after == cliff.before + 1
        where = f"at {cliff.before}" if exact else f"between {cliff.before} and {cliff.after}"
        top = 0.97 - 0.07 * index
        axes.axvline(cliff.before, ymax=top, color=plots.GREY, linewidth=0.8, linestyle=":")
        axes.annotate(
            f"{cliff.cause} full {where}",
            (cliff.before, top),
            xycoords=("data", "axes fraction"),
            xytext=(3, 0),
            textcoords="offset points",
            va="top",
            size=8,
            color=plots.GREY,
        )


def _breakdown_plot(results: Results, parts: pd.DataFrame, pattern: str, shape: str) -> Figure:
    figure, (axes,) = plots.new_figure(results, f"Where a pin's time goes ({pattern}, {shape})")
    heights = parts.pivot(index="pins", columns="part", values="ns_per_op")
    names = [f"{pins:,}" for pins in heights.index]
    labels = dict(PART_LABELS)
    if "mapping" not in heights:
        labels["remainder"] = labels["remainder"].replace(": ", ": page lookup, ")
    colours = LAYER_COLOURS | {"remainder": LAYER_COLOURS["read"]}
    plots.stacked_bars(axes, names, heights, labels, colours, NS_LABEL)
    rest = parts[parts["part"] == "remainder"].set_index("pins")
    under = heights.sum(axis="columns") - rest["ns_per_op"]
    beside = [place + 0.36 for place in range(len(names))]  # clear of the bars' labels
    axes.vlines(beside, under + rest["ns_low"], under + rest["ns_high"], color="black", linewidth=1)
    axes.set_xlabel("pins held")
    plots.legend(figure)
    return figure


def _layers_plot(results: Results, pattern: str, shape: str) -> Figure:
    figure, (axes,) = plots.new_figure(results, f"Each layer alone ({pattern}, {shape})")
    for layer in LAYERS:
        if len(points := analysis.curve(results, layer, pattern, shape)):
            plots.curve(axes, points, "pins", layer, LAYER_COLOURS[layer])
    plots.count_axis(axes, list(results.table["pins"]), "pins held")
    plots.from_zero([axes], "ns for an op")
    plots.legend(figure)
    return figure


def _add_plots(results: Results, page: Page) -> None:
    table = results.table
    _, pattern, shape = _lead(results)
    read, owner = (table[table["layer"] == layer] for layer in ("read", "resowner"))

    cliffs = analysis.cliffs(results, pattern, shape)

    if len(read):
        figure = page.figures["cost"] = _by_pattern(results, read, "What a buffer pin costs")
        _mark_cliffs(figure.axes[0], cliffs)
    if len(owner):
        figure = page.figures["resowner"] = _by_pattern(results, owner, "The ResourceOwner alone")
        _mark_cliffs(figure.axes[0], [cliff for cliff in cliffs if cliff.layer == "resowner"])
    if analysis.uses_resowner(results) and len(rest := analysis.without_resowner(results)):
        title = "A pin with the ResourceOwner subtracted"
        if len(known := rest.dropna(subset="ns_per_op")):
            page.figures["subtracted"] = _by_pattern(results, known, title)
        page.tables["subtracted.csv"] = rest
        if missing := int(rest["ns_per_op"].isna().sum()):
            page.findings.append(
                f"Too few rounds to subtract the ResourceOwner in {text.counted(missing, 'cell')}; "
                "raise --rounds or --time-limit."
            )
    if len(parts := analysis.breakdown(results)):
        page.tables["breakdown.csv"] = parts
        parts = parts[(parts["pattern"] == pattern) & (parts["shape"] == shape)]
        negative = parts["pins"][~(parts["ns_per_op"] >= 0)]
        if len(negative):
            page.findings.append(
                f"The breakdown plot leaves out {', '.join(map(str, sorted(set(negative))))} pins, "
                "where a part came out below zero or above the whole. The layers do not add up "
                "there, or there were too few rounds."
            )
        if len(parts := parts[~parts["pins"].isin(negative)]):
            page.figures["breakdown"] = _breakdown_plot(results, parts, pattern, shape)
    if set(table["layer"]) - {"read", "resowner"}:
        page.figures["layers"] = _layers_plot(results, pattern, shape)


def _case_finding(lead: pd.DataFrame) -> str:
    order, pool, pages = (lead[name].iloc[0] for name in ("page_order", "pool", "pages"))
    case = f"{pages:,.0f} pages of {case_words(pool, order)}"
    if (order, pool) != ("sequential", "fresh"):
        return f"That is over {case}."
    return f"That is the best case: {case}. `pin-bench pool` shows what a pin costs in a real pool."


def _findings(results: Results) -> list[str]:
    layer, pattern, shape = _lead(results)
    lead = analysis.curve(results, layer, pattern, shape)
    few, many = lead["pins"].min(), 100 if 100 in lead.index else lead["pins"].max()

    def cost(pins: int) -> str:
        value, low, high = (lead[name][pins] for name in ("ns_per_op", "ns_low", "ns_high"))
        return f"{text.with_interval(value, low, high, 'ns')} at {text.counted(pins, 'pin')}"

    what = "A pin and its release cost" if layer == "read" else f"Layer {layer} costs"
    finding = f"{what} {cost(few)}"
    curve = {"layer": layer, "pattern": pattern, "shape": shape}
    if many != few and (growth := results.contrast(curve | {"pins": many}, curve | {"pins": few})):
        finding += f" and {cost(many)}, {growth.value:.2f} times as much"
    findings = [f"{finding} ({pattern}, {shape}).", _case_finding(lead)]

    if pressure := lead["pressure"].iloc[0]:
        findings.append(f"Each figure includes reading {pressure:,} bytes; `empty` is that alone.")
    wide = results.table[~results.table["layer"].isin(["repin", "refcount"])]
    cramped = wide[wide["pages"] < wide["pins"] + SPARE_PAGES]
    if len(cramped) and "pages" not in results.run.parameters:
        findings.append(
            f"From {text.counted(cramped['pins'].min(), 'pin')} up, some working sets were shrunk "
            f"to fit, to as few as {(cramped['pages'] - cramped['pins']).min():,.0f} spare pages, "
            "which can flatter those figures."
        )
    if layer != "read":
        return findings

    cliffs = analysis.cliffs(results, pattern, shape)
    for cliff in cliffs:
        cause = f", where the {cliff.cause} overflows" if cliff.cause else ""
        findings.append(
            f"Cliff between {cliff.before} and {cliff.after} pins{cause}: "
            f"{'a pin' if cliff.layer == 'read' else 'its part'} costs {cliff.rise - 1:.0%} more."
        )
    if not cliffs and many != few:
        findings.append("No cliff stands out from the noise at these counts.")

    # Within rounds. Under pressure the loop is most of both figures, and no part of a pin.
    rounds = select(results.rounds, {"pattern": pattern, "shape": shape})
    times = rounds.pivot(index=["pins", "round"], columns="layer", values="ns_per_op")
    times = times.reindex(columns=["read", "resowner", "empty"])
    loop = times["empty"] if pressure else 0
    share = ((times["resowner"] - loop) / (times["read"] - loop)).groupby("pins").median().dropna()
    if not analysis.uses_resowner(results):
        findings.append(BYPASS)
    elif shares := [
        f"{share[pins]:.0%} at {text.counted(pins, 'pin')}"
        for pins in dict.fromkeys((few, many))
        if pins in share.index
    ]:
        findings.append(f"The ResourceOwner's share is {' and '.join(shares)}.")
    return findings


def _short_table(results: Results) -> str:
    layer, pattern, shape = _lead(results)
    curves = {name: analysis.curve(results, layer, name, shape) for name in PATTERNS}
    curves |= {
        name: analysis.curve(results, name, pattern, shape)
        for name in ("resowner", "mapping", "refcount", "empty")
        if name != layer
    }
    times = pd.DataFrame({name: c["ns_per_op"] for name, c in curves.items() if len(c)})
    if len(times) > 2 * len(FEW_PINS) and set(FEW_PINS) & set(times.index):
        times = times[times.index.isin(FEW_PINS)]
    rows = [[pins, *map(text.figure, values)] for pins, *values in times.itertuples()]
    others = f"; other layers, {pattern}" if set(times.columns) - set(PATTERNS) else ""
    heading = f"ns for an op, {shape}: {layer} by pattern{others}"
    return f"{heading}\n{text.table(['pins', *times.columns], rows)}"


def page(results: Results) -> Page:
    """Further cases follow the first, with their names on their files."""
    result = Page("pin_bench sweep")
    for number, (case, own) in enumerate(analysis.by_case(results).items()):
        part = Page("", _findings(own), _short_table(own))
        _add_plots(own, part)
        prefix = f"{case[1]}-{case[0]}-" if number else ""
        result.findings += part.findings
        result.text += f"\n\nIn {case_words(case[1], case[0])}:\n" * bool(number) + part.text
        result.figures |= {prefix + name: figure for name, figure in part.figures.items()}
        result.tables |= {prefix + name: table for name, table in part.tables.items()}
    return result
