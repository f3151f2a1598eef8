"""The table, findings and plot of the user's scripts."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pin_bench.experiments.scripts.load import WORKLOAD
from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.output.throughput import TPS, rate, with_tps
from pin_bench.results.tables import Results

Row = Mapping[Any, Any]

PERCENTILES = ("latency_p50_ns", "latency_p99_ns")
EXPLANATION = (
    "tps is transactions a second, of all clients together. Half of the transactions took at "
    "most p50, and 99% at most p99."
)


def _rows(results: Results) -> pd.DataFrame:
    table = results.table[results.table["workload"] == WORKLOAD]
    return with_tps(table).sort_values(["variant", "clients"], kind="stable")


def _ms(ns: float) -> str:
    return f"{ns / 1e6:.3f}" if math.isfinite(ns) else "-"


def _rate(row: Row) -> str:
    telling = text.is_telling(row["tps_low"], row["tps_high"])
    interval = f"{rate(row['tps_low'])} to {rate(row['tps_high'])}" if telling else text.TOO_FEW
    return f"{rate(row['tps'])} ({interval})"


def _line(row: Row, name: str, tps: str) -> list[object]:
    return [name, row["clients"], tps, *(_ms(row[column]) for column in PERCENTILES)]


def _finding(rows: pd.DataFrame) -> str:
    best = rows.nlargest(1, "tps").to_dict("records")[0]
    return (
        f"Your script {best['variant']} reaches {_rate(best)} transactions a second, with "
        f"{text.counted(best['clients'], 'client')}. Half of them take at most "
        f"{_ms(best['latency_p50_ns'])} ms, and 99% at most {_ms(best['latency_p99_ns'])} ms."
    )


def _write_findings(results: Results) -> list[str]:
    samples = results.samples
    wrote = samples[(samples["workload"] == WORKLOAD) & (samples["wrote"] > 0)]
    kept = {server.label for server in results.servers if not server.restarted}
    findings = []
    for name, rows in wrote.groupby("variant"):
        if kept & set(rows["server"]):
            findings.append(
                f"Data changed while {name} ran, and is not put back on a server given by "
                "connection string. Later rounds met other data than earlier ones"
                + (", and the servers' data may have drifted apart" * (len(results.labels) > 1))
                + ". A throwaway cluster with --setup starts every turn from the same data."
            )
        else:
            findings.append(f"{name} writes, so the data was put back after each turn that wrote.")
    return findings


def _plot(results: Results, table: pd.DataFrame) -> Figure:
    figure, (speed, delay) = plots.new_figure(results, "Your scripts", 2, share_y=False)
    for index, (name, points) in enumerate(table.groupby("variant")):
        colour = plots.colour(index)
        plots.curve(speed, points, "clients", str(name), colour, TPS)
        for column, style in zip(PERCENTILES, ("o-", "^--"), strict=True):
            delay.plot(points["clients"], points[column] / 1e6, style, color=colour, markersize=3)
    speed.set_title("throughput")
    delay.set_title("latency: median (solid) and 99th percentile (dashed)")
    for axes in speed, delay:
        plots.count_axis(axes, list(table["clients"]), "clients")
    plots.from_zero([speed], "transactions a second")
    delay.set(ylabel="ms", ylim=(0, None))
    plots.legend(figure)
    return figure


def add_to_page(results: Results, page: Page) -> None:
    """The user's own rows go first."""
    table = _rows(results)
    if table.empty:
        return
    lines = [_line(row, row["variant"], _rate(row)) for row in table.to_dict("records")]
    header = ["script", "clients", "tps (95% interval)", "p50 ms", "p99 ms"]
    parts = [text.table(header, lines, left=1), text.wrap(EXPLANATION), page.text]
    page.text = "\n\n".join(filter(None, parts))
    findings = [_finding(rows) for _, rows in table.groupby("variant")]
    page.findings[:0] = findings + _write_findings(results)
    page.figures = {"scripts": _plot(results, table)} | page.figures


def add_to_comparison(results: Results, page: Page) -> None:
    table = _rows(results)
    if table.empty:
        return
    header = ["server", "clients", "tps", "p50 ms", "p99 ms"]
    for name, rows in table.groupby("variant"):
        lines = [
            _line(row, plots.short_label(row["server"], 30), rate(row["tps"]))
            for row in rows.to_dict("records")
        ]
        page.text += f"\n\nScript {name}\n{text.table(header, lines, left=1)}"
    page.text += "\n\n" + text.wrap(f"{EXPLANATION} The verdicts judge throughput alone.")
    page.findings += _write_findings(results)

    latencies = table[[*results.keys, "server", *PERCENTILES]]
    for side in ("baseline", "candidate"):
        names = {"server": side} | {column: f"{side}_{column}" for column in PERCENTILES}
        own = latencies.rename(columns=names)
        page.tables["compare.csv"] = page.tables["compare.csv"].merge(own, how="left")
