"""The table, findings and plots of a run of queries."""

import math
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.output.throughput import TPS, rates_table, with_tps
from pin_bench.results.tables import Results

Row = Mapping[Any, Any]

ESTIMATE = (
    "'pinning' is an estimate: buffer accesses times the tight loop's cost of a pin at the number "
    "held, over the query's time. It tends to be low; `profile` shows where the time really goes."
)


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), name)


def full_table(results: Results) -> pd.DataFrame:
    table = results.table
    share = (table["buffer_hits"] + table["buffer_reads"]) * table["pin_ns"] / table["ns_per_op"]
    table = table.assign(estimated_pin_share=share)
    order = table.assign(
        server=table["server"].map(results.labels.index), variant=table["variant"].map(_natural)
    ).sort_values(["server", *results.keys])
    return with_tps(table.loc[order.index])


def _with_interval(row: Row, columns: tuple[str, str, str], unit: str, size: float) -> str:
    value, low, high = (row[name] / size for name in columns)
    return text.with_interval(value, low, high, unit)


def _time(row: Row) -> str:
    unit, size = text.time_unit(10 * row["ns_per_op"])
    return _with_interval(row, ("ns_per_op", "ns_low", "ns_high"), unit, size)


def _count(value: float) -> str:
    return f"{value:,.0f}" if math.isfinite(value) else "-"


def _share(value: float) -> str:
    return f"~{value:.0%}" if math.isfinite(value) else "-"


def _single_client_text(table: pd.DataFrame) -> str:
    rows = [
        [
            row["variant"],
            _time(row),
            *(_count(row[name]) for name in ("buffer_hits", "buffer_reads", "pins_held")),
            _share(row["estimated_pin_share"]),
        ]
        for row in table.to_dict("records")
    ]
    header = ["variant", "time (95% interval)", "hits", "reads", "pins", "pinning"]
    return f"{text.table(header, rows, left=1)}\n\n{text.wrap(ESTIMATE)}"


def _pinning_finding(name: str, row: Row) -> str:
    held = "was not seen holding a pin"
    if math.isfinite(row["pins_held"]):
        held = f"holds {text.counted(int(row['pins_held']), 'pin')}"
        held += f" (at most {row['pins_peak']:,.0f} seen)"
    share = "it is parallel, so the share of pinning has no estimate"
    if math.isfinite(row["estimated_pin_share"]):
        share = f"an estimated {row['estimated_pin_share']:.0%} of its time goes to pinning"
    hits = text.counted(round(row["buffer_hits"]), "buffer hit")
    return f"{name} takes {_time(row)}, has {hits} and {held}; {share}."


def _backward_findings(table: pd.DataFrame) -> list[str]:
    hits = dict(zip(table["variant"], table["buffer_hits"], strict=True))
    pairs = {
        rows: (hits[f"{rows}-desc"], hits[f"{rows}-asc"])
        for rows in ("in-list", "full")
        if {f"{rows}-desc", f"{rows}-asc"} <= hits.keys()
    }
    if not pairs:
        return []
    more = "more" if any(desc > asc for desc, asc in pairs.values()) else "no more"
    counts = [f"{desc:,.0f} against {asc:,.0f} ({rows})" for rows, (desc, asc) in pairs.items()]
    return [f"A backward scan has {more} buffer hits than a forward one: {', '.join(counts)}."]


def _hot_page_findings(results: Results, table: pd.DataFrame) -> list[str]:
    if table.empty:
        return []
    most = table["clients"].max()
    rates = [
        f"{_with_interval(row, TPS, 'thousand tps', 1000)} with " + row["variant"].replace("-", " ")
        for row in table[table["clients"] == most].to_dict("records")
    ]
    finding = f"On one hot page, {text.counted(int(most), 'client')} got {' and '.join(rates)}."
    on, off = ({"variant": f"checksums-{state}", "clients": most} for state in ("on", "off"))
    if ratio := results.contrast(on, off):
        finding += f" Side by side, checksums took {text.with_interval(*ratio, 'times')} as long."
    return [finding]


def _findings(results: Results, single: pd.DataFrame, hot: pd.DataFrame) -> list[str]:
    users = single["workload"] == "user"
    findings = [
        _pinning_finding(f"Your query {row['variant']}".replace("query query", "query"), row)
        for row in single[users].to_dict("records")
    ]
    for row in single[~users].nlargest(1, "estimated_pin_share").to_dict("records"):
        findings.append(_pinning_finding(row["variant"], row))
    return findings + _backward_findings(single) + _hot_page_findings(results, hot)


def _pinning_plot(results: Results, table: pd.DataFrame) -> Figure:
    title = "What each query holds, and what that may cost it"
    height = 0.9 + 0.24 * len(table)
    figure, (held, share) = plots.new_figure(results, title, 2, height=height)
    colours = [plots.colour(int(code)) for code in pd.factorize(table["workload"])[0]]

    bars = held.barh(table["variant"], table["pins_held"].fillna(0), 0.6, color=colours)
    held.bar_label(bars, list(map(_count, table["pins_held"])), padding=3, size=8)
    held.set_xlim(0.7, 3 * max(1000, table["pins_held"].max()))
    plots.count_axis(held, [1, 10, 100, 1000], "pins held, measured")
    held.invert_yaxis()

    shares = table["estimated_pin_share"]
    bars = share.barh(table["variant"], 100 * shares.fillna(0), 0.6, color=colours)
    share.bar_label(bars, list(map(_share, shares)), padding=3, size=8)
    share.set_xlabel("% of the query's time that goes to pinning, estimated")
    share.set_xlim(0, max(1, 115 * shares.fillna(0).max()))
    for axes in held, share:
        axes.grid(axis="y", visible=False)
    return figure


def _hot_page_plot(results: Results, table: pd.DataFrame) -> Figure:
    figure, (axes,) = plots.new_figure(results, "Many clients on one index page")
    for variant, points in table.groupby("variant"):
        colour = plots.colour(variant == "checksums-off")
        plots.curve(axes, points, "clients", str(variant), colour, TPS, scale=1000)
    plots.count_axis(axes, list(table["clients"]), "clients")
    plots.from_zero([axes], "thousand transactions a second")
    plots.legend(figure)
    return figure


def page(results: Results) -> Page:
    table = full_table(results)
    is_hot = table["workload"] == "hot-page"
    single, hot = table[~is_hot], table[is_hot]

    result = Page("pin_bench queries", _findings(results, single, hot))
    parts = []
    if len(single):
        parts.append(_single_client_text(single))
        result.figures["pinning"] = _pinning_plot(results, single)
    if len(hot):
        parts.append(rates_table(hot, "clients", "hot-page, transactions a second"))
        result.figures["hot-page"] = _hot_page_plot(results, hot)
    result.text = "\n\n".join(parts)
    return result


def add_to_comparison(results: Results, page: Page) -> None:
    """A change in the work done is not a change in the cost of a pin, so it is named."""
    table = results.table.assign(
        accesses=results.table["buffer_hits"] + results.table["buffer_reads"]
    )
    for column, what in ("rows", "rows that {} gives"), ("accesses", "buffers that {} visits"):
        counts = table.pivot_table(index="variant", columns="server", values=column)
        for variant, row in counts[results.labels].dropna().iterrows():
            if row.nunique() > 1:
                values = " vs ".join(map(_count, row))
                page.findings.append(f"The servers differ in the {what.format(variant)}: {values}.")
