"""The tables, findings and plots of a run of pool."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pin_bench.experiments.pins import PAGE_ORDERS, POOLS, case_words
from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.results import stats
from pin_bench.results.tables import Results, select
from pin_bench.values import PAGE_BYTES, size_of

NS_LABEL = "ns for a pin and a release"
PART_LABELS = {
    "mapping": "mapping lookup",
    "descriptor": "buffer descriptor",
    "private": "private bookkeeping and the rest, by subtraction",
}
# The findings speak of the first of these that was measured.
REALISM = {"pool": ("small", "aged", "fresh"), "page_order": ("random", "zipf", "sequential")}
# Of a page, a pin reads the descriptor, the mapping's entry and a bucket that points to that.
BYTES_TOUCHED = 64 + 40 + 8


def _lead(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the layer and the pins held that the findings speak of."""
    layer = "read" if "read" in set(table["layer"]) else table["layer"].iloc[0]
    return select(table, {"layer": layer, "pins": table["pins"].min()})


def _misses(table: pd.DataFrame) -> pd.Series:
    return (table["pool"] == "small") | (table["hit_ratio"] < 1)


def breakdown(results: Results) -> pd.DataFrame:
    """Parts that add up to `read`, each taken within rounds. The loop is counted with the calls."""
    names = ["server", "pool", "page_order", "pins", "pages"]
    times = results.rounds.pivot(index=[*names, "round"], columns="layer", values="ns_per_op")
    timed = ["mapping", "descriptor"]
    if results.servers[0].pins_lock_mapping is False:
        timed.remove("mapping")
    times = times.reindex(columns=["read", "empty", *timed]).dropna()
    parts = times[timed].sub(times["empty"], axis="index")
    parts["private"] = times["read"] - parts.sum(axis="columns")

    # As shares, so that a change in the machine's speed cannot make a part exceed the whole.
    totals = select(results.table, {"layer": "read"}).set_index(names)["ns_per_op"].to_dict()
    rows = [
        (*key, part, *(totals[key] * share for share in stats.estimate(shares[part])))
        for key, shares in parts.div(times["read"], axis="index").groupby(names)
        for part in shares
    ]
    return pd.DataFrame(rows, columns=[*names, "part", "ns_per_op", "ns_low", "ns_high"])


def _pages_axis(axes: Axes, pages: pd.Series) -> None:
    plots.count_axis(
        axes, list(pages), "working set, in pages (dotted: its bookkeeping fills a CPU cache)"
    )
    ticks = sorted(set(pages))[:: -max(1, (pages.nunique() + 2) // 4)]
    axes.set_xticks(ticks, [f"{count:,}\n{size_of(count)}" for count in ticks])


def _mark_caches(results: Results, axes: Axes) -> None:
    left, right = axes.get_xlim()
    for level, size in results.run.machine.caches.items():
        if left < (pages := size / BYTES_TOUCHED) < right and results.servers[0].restarted:
            axes.axvline(pages, color=plots.GREY, linewidth=0.8, linestyle=":")
            label = f"{level} {size_of(size // PAGE_BYTES)}"
            axes.text(
                pages,
                1.01,
                label,
                transform=axes.get_xaxis_transform(),
                ha="center",
                size=8,
                color=plots.GREY,
            )


def _size_plot(results: Results, hits: pd.DataFrame) -> Figure:
    pools = [name for name in POOLS if name in set(hits["pool"])]
    figure, panels = plots.new_figure(results, "A pin's cost by working set", len(pools))
    for axes, pool in zip(panels, pools, strict=True):
        for index, order in enumerate(PAGE_ORDERS):
            if len(points := select(hits, {"pool": pool, "page_order": order})):
                plots.curve(axes, points, "pages", order, plots.colour(index))
        axes.set_title(f"{pool} pool", pad=16)
        _pages_axis(axes, hits["pages"])
        # Wide enough for the last cache, which a pool of the default size nearly fills.
        axes.set_xlim(hits["pages"].min() / 1.5, hits["pages"].max() * 1.5)
        _mark_caches(results, axes)
    plots.from_zero(panels, NS_LABEL)
    plots.legend(figure)
    return figure


def _hit_ratio_plot(results: Results, misses: pd.DataFrame) -> Figure:
    figure, (axes,) = plots.new_figure(results, "A pin's cost by hit ratio")
    for index, order in enumerate(PAGE_ORDERS):
        if len(points := select(misses, {"page_order": order})):
            points = points.assign(percent=100 * points["hit_ratio"])
            plots.curve(axes, points, "percent", order, plots.colour(index))
    axes.invert_xaxis()
    axes.set_xlabel("% of pins that were hits, as measured; a miss reads from the kernel's cache")
    plots.from_zero([axes], NS_LABEL)
    plots.legend(figure)
    return figure


def _breakdown_plot(results: Results, parts: pd.DataFrame, labels: dict[str, str]) -> Figure:
    case = case_words(parts["pool"].iloc[0], parts["page_order"].iloc[0])
    figure, (axes,) = plots.new_figure(results, f"Where a pin's time goes: {case}")
    heights = parts.pivot(index="pages", columns="part", values="ns_per_op")
    names = [f"{pages:,}\n{size_of(pages)}" for pages in heights.index]
    colours = dict(zip(labels, map(plots.colour, (5, 4, 0)), strict=True))
    plots.stacked_bars(axes, names, heights, labels, colours, NS_LABEL)
    axes.set_xlabel("working set, in pages")
    plots.legend(figure)
    return figure


def _cost(row: pd.Series) -> str:
    return text.with_interval(row["ns_per_op"], row["ns_low"], row["ns_high"], "ns")


def _most_realistic(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    best = next(name for name in REALISM[column] if name in set(rows[column]))
    return select(rows, {column: best})


def _opening(curve: pd.DataFrame) -> str:
    pool, order, layer = curve.iloc[0][["pool", "page_order", "layer"]]
    what = "a pin and its release cost" if layer == "read" else f"{layer} costs"
    return f"In {case_words(pool, order)}, {what}"


def _size_findings(results: Results, hits: pd.DataFrame) -> list[str]:
    """The most realistic curve that was measured, and how its end compares with the others'."""
    curve = _most_realistic(_most_realistic(hits, "pool"), "page_order")
    least, most = curve.iloc[0], curve.iloc[-1]
    cell = most[results.keys].to_dict()

    size = f"{most['pages']:,} pages ({size_of(most['pages'])})"
    findings = [f"{_opening(curve)} {_cost(most)} over {size}."]
    others = {
        f"over {least['pages']:,} pages": {"pages": least["pages"]},
        "in a fresh pool": {"pool": "fresh"},
        "in a fresh pool in scan order": {"pool": "fresh", "page_order": "sequential"},
        "in Zipf order": {"page_order": "zipf"},
    }
    seen = [cell]
    for words, change in others.items():
        if (other := cell | change) not in seen and (ratio := results.contrast(cell, other)):
            seen.append(other)
            cost = text.figure(select(hits, other)["ns_per_op"].iloc[0])
            findings.append(
                f"That is {text.with_interval(*ratio, 'times')} its cost {words}, {cost} ns."
            )
    return findings


def _percent(hit_ratio: float) -> str:
    """A few misses cost more than many hits, so they are never rounded away."""
    return f"{min(hit_ratio, 0.999):.1%}" if 0.99 < hit_ratio < 1 else f"{hit_ratio:.0%}"


def _miss_finding(misses: pd.DataFrame) -> str:
    """Along one curve: the same hit ratio costs otherwise in another page order."""
    curve = _most_realistic(misses, "page_order")
    shown = curve.iloc[sorted({0, min(1, len(curve) - 1), len(curve) - 1})]
    costs = [
        f"{_cost(row)} over {row['pages']:,} pages at {_percent(row['hit_ratio'])} hits"
        for _, row in shown.iterrows()
    ]
    return f"{_opening(curve)} {', then '.join(costs)}."


def _add_breakdown(results: Results, page: Page) -> None:
    if (parts := breakdown(results)).empty:
        return
    page.tables["breakdown.csv"] = parts
    parts = select(parts, parts.iloc[0][["pool", "page_order", "pins"]].to_dict())
    labels = dict(PART_LABELS)
    if results.servers[0].pins_lock_mapping is False:
        labels["private"] = "lookup, private bookkeeping and the rest, by subtraction"

    if negative := sorted(set(parts["pages"][parts["ns_per_op"] < 0])):
        page.findings.append(
            f"The breakdown leaves out {', '.join(f'{n:,}' for n in negative)} pages, where a part "
            "came out below zero: the layers do not add up there."
        )
    if len(parts := parts[~parts["pages"].isin(negative)]):
        page.figures["breakdown"] = _breakdown_plot(results, parts, labels)
        largest = parts[parts["pages"] == parts["pages"].max()]
        shares = [
            f"{ns / largest['ns_per_op'].sum():.0%} to {labels[part].split(', by')[0]}"
            for part, ns in zip(largest["part"], largest["ns_per_op"], strict=True)
        ]
        shown = ", ".join(shares)
        page.findings.append(f"Over {largest['pages'].iloc[0]:,} pages the time goes {shown}.")


def _short_table(hits: pd.DataFrame) -> str:
    times = hits.pivot(index="pages", columns=["pool", "page_order"], values="ns_per_op")
    times = times.reindex(columns=[(p, o) for p in POOLS for o in PAGE_ORDERS]).dropna(
        axis=1, how="all"
    )
    short = {"sequential": "scan", "random": "random", "zipf": "zipf"}
    rows = [
        [f"{pages:,}", size_of(pages), *map(text.figure, ns)] for pages, *ns in times.itertuples()
    ]
    table = text.table(
        ["pages", "size", *(short[order] for order in times.columns.get_level_values(1))], rows
    )
    pools = ", then ".join(
        dict.fromkeys(f"the {pool} pool" for pool in times.columns.get_level_values(0))
    )
    return f"{text.wrap(f'ns for an op, by working set and page order: {pools}')}\n{table}"


def page(results: Results) -> Page:
    lead = _lead(results.table)
    hits, misses = lead[~_misses(lead)], lead[_misses(lead)]
    result = Page("pin_bench pool")
    if len(hits):
        result.text = _short_table(hits)
        result.findings += _size_findings(results, hits)
        result.figures["working-set"] = _size_plot(results, hits)
    if len(misses):
        misses = _most_realistic(misses, "pool")
        result.findings.append(_miss_finding(misses))
        result.figures["hit-ratio"] = _hit_ratio_plot(results, misses)
    _add_breakdown(results, result)
    return result
