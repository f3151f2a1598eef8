"""The table, findings and plots of a run of queries."""

import math
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pin_bench.experiments.scripts import view as scripts
from pin_bench.experiments.scripts.load import WORKLOAD as SCRIPT
from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.output.throughput import TPS, rates_table, with_tps
from pin_bench.results.tables import Results

Row = Mapping[Any, Any]

SCANNED = {"in-list": "a list of keys", "full": "the whole table"}
LEGEND = (
    "For one execution: 'hits' are pages found in shared buffers, 'reads' are pages read into "
    "them, and 'pins held' is how many buffers it typically has pinned at once."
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


def _single_client_text(table: pd.DataFrame) -> str:
    rows = [
        [
            row["variant"],
            _time(row),
            *(_count(row[name]) for name in ("buffer_hits", "buffer_reads", "pins_held")),
        ]
        for row in table.to_dict("records")
    ]
    header = ["query", "time (95% interval)", "hits", "reads", "pins held"]
    return f"{text.table(header, rows, left=1)}\n\n{text.wrap(LEGEND)}"


def _query_finding(name: str, row: Row) -> str:
    held = "was not seen holding a pin"
    if math.isfinite(row["pins_held"]):
        held = f"typically holds {text.counted(int(row['pins_held']), 'pin')}"
        if row["pins_peak"] > row["pins_held"]:
            held += f" (at most {row['pins_peak']:,.0f})"
    visits = text.counted(round(row["buffer_hits"] + row["buffer_reads"]), "visit")
    return f"{name} takes {_time(row)}, makes {visits} to shared buffers, and {held}."


def _backward_findings(table: pd.DataFrame) -> list[str]:
    hits = dict(zip(table["variant"], table["buffer_hits"], strict=True))
    pairs = {
        rows: (hits[f"{rows}-desc"], hits[f"{rows}-asc"])
        for rows in SCANNED
        if {f"{rows}-desc", f"{rows}-asc"} <= hits.keys()
    }
    if not pairs:
        return []
    more = "more" if any(desc > asc for desc, asc in pairs.values()) else "no more"
    counts = [
        f"{desc:,.0f} against {asc:,.0f} for {SCANNED[rows]}" for rows, (desc, asc) in pairs.items()
    ]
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
        finding += (
            f" With checksums, a transaction took {text.with_interval(*ratio, 'times')} as long."
        )
    return [finding]


def _findings(results: Results, single: pd.DataFrame, hot: pd.DataFrame) -> list[str]:
    users = single["workload"] == "user"
    findings = []
    for row in single[users].nlargest(1, "ns_per_op").to_dict("records"):
        which = "Your query" if users.sum() == 1 else "Your slowest query"
        findings.append(_query_finding(f"{which}, {row['variant']},", row))
    for row in single[~users].nlargest(1, "pins_held").to_dict("records"):
        findings.append(_query_finding(row["variant"], row))
    return findings + _backward_findings(single[~users]) + _hot_page_findings(results, hot)


def _pinning_plot(results: Results, table: pd.DataFrame) -> Figure:
    title = "How long each query takes, and how many pins it holds"
    figure, (time, held) = plots.new_figure(results, title, 2, height=0.9 + 0.24 * len(table))
    colours = [plots.colour(int(code)) for code in pd.factorize(table["workload"])[0]]
    places = range(len(table))

    for place, row, colour in zip(places, table.to_dict("records"), colours, strict=True):
        time.plot(row["ns_per_op"] / 1e6, place, "o", color=colour, markersize=4)
        if text.is_telling(row["ns_low"], row["ns_high"]):
            time.hlines(place, row["ns_low"] / 1e6, row["ns_high"] / 1e6, color=colour)
    plots.time_axis(time, "ms for one execution, with its 95% interval")

    bars = held.barh(places, table["pins_held"].fillna(0), 0.6, color=colours)
    held.bar_label(bars, list(map(_count, table["pins_held"])), padding=3, size=8)
    held.set_xlim(0.7, 3 * max(1000, table["pins_held"].max()))
    plots.count_axis(held, [1, 10, 100, 1000], "pins typically held")
    held.grid(axis="y", visible=False)
    time.set_yticks(places, [plots.short_label(name, 30) for name in table["variant"]])
    time.set_ylim(len(table) - 0.4, -0.6)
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
    single, hot = table[~is_hot & (table["workload"] != SCRIPT)], table[is_hot]

    result = Page("pin_bench queries", _findings(results, single, hot))
    parts = []
    if len(single):
        parts.append(_single_client_text(single))
        result.figures["pinning"] = _pinning_plot(results, single)
    if len(hot):
        parts.append(rates_table(hot, "clients", "hot-page, transactions a second"))
        result.figures["hot-page"] = _hot_page_plot(results, hot)
    result.text = "\n\n".join(parts)
    scripts.add_to_page(results, result)
    return result


def add_to_comparison(results: Results, page: Page) -> None:
    """A change in the work done is not a change in the cost of a pin, so it is named."""
    scripts.add_to_comparison(results, page)
    for variant, plans in results.run.details.get("plans", {}).items():
        page.text += f"\n\nThe plans of {variant}\n{plans}"
        page.findings.append(
            f"The servers plan {variant} differently, so its ratio compares two plans."
        )
    table = results.table.assign(
        accesses=results.table["buffer_hits"] + results.table["buffer_reads"]
    )
    for column, what in ("rows", "rows that {} gives"), ("accesses", "buffers that {} visits"):
        counts = table.pivot_table(column, ["workload", "variant"], "server")
        for (_, variant), *row in counts.reindex(columns=results.labels).dropna().itertuples():
            if len(set(row)) > 1:
                values = " vs ".join(map(_count, row))
                page.findings.append(f"The servers differ in the {what.format(variant)}: {values}.")
