"""The tables, findings and plots of a scaling run."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pin_bench.experiments.scaling.experiment import WORKLOADS
from pin_bench.experiments.scripts import view as scripts
from pin_bench.experiments.scripts.load import WORKLOAD as SCRIPT
from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.output.throughput import TPS, rate, rates_table, with_tps
from pin_bench.results.tables import Results

AXES = {"reads": "clients", "writes": "clients", "parallel-scan": "workers", "script": "clients"}
UNITS = {
    "reads": "transactions a second",
    "writes": "transactions a second",
    "parallel-scan": "scans a second",
}
TITLES = {
    "reads": "Reads by client count",
    "writes": "Writes by client count",
    "parallel-scan": "Parallel scans by filter cost and share of rows kept",
}
SIZES = {"fits": "data that fits shared buffers", "exceeds": "data larger than shared buffers"}
SHORT_SIZES = {"fits": "small", "exceeds": "large"}
# A backend in one of these is queueing for nothing in the server.
NOT_QUEUED = {
    "CPU": "running, or waiting for a core",
    "Client:ClientRead": "waiting for pgbench, or a core",
}
NOTABLE_SHARE = 0.01


def full_table(results: Results) -> pd.DataFrame:
    queued = results.waits.query("wait_event not in @NOT_QUEUED")
    chief = queued.drop_duplicates(["server", *results.keys]).drop(columns="sightings")
    chief = chief.rename(columns={"wait_event": "top_wait", "share": "top_wait_share"})
    return with_tps(results.table).merge(chief, how="left")


def _label(workload: str, variant: str) -> str:
    """A variant in a few words, for a column or a legend."""
    first, _, second = variant.partition("-")
    if workload == SCRIPT:
        return variant
    if workload == "parallel-scan":
        return f"{first} {second}%"
    return f"{SHORT_SIZES[first]} data, {second}".removesuffix(", ")


def _described(workload: str, variant: str) -> str:
    """A curve, as the subject of a sentence."""
    first, _, second = variant.partition("-")
    if workload == "parallel-scan":
        return f"Parallel scans with a {first} filter that keeps {second}% of the rows"
    commit = {"sync": ", with synchronous commit,", "async": ", with asynchronous commit,", "": ""}
    return f"{workload.capitalize()} on {SIZES[first]}{commit[second]}"


def _curves(table: pd.DataFrame, workload: str) -> dict[str, pd.DataFrame]:
    """Each variant's points, from the fewest backends up."""
    rows = table[table["workload"] == workload].sort_values(AXES[workload])
    return {str(variant): points for variant, points in rows.groupby("variant", sort=True)}


def _waiting(point: "pd.Series[Any]") -> str:
    axis = AXES[point["workload"]]
    count = text.counted(point[axis], axis.removesuffix("s"))
    if not point["top_wait_share"] >= NOTABLE_SHARE:
        return f"With {count}, no wait inside the server took {NOTABLE_SHARE:.0%} of the time."
    return (
        f"With {count}, backends spent {point['top_wait_share']:.0%} of their time waiting for "
        f"{point['top_wait']}, their commonest wait."
    )


def _text(table: pd.DataFrame, workload: str) -> str:
    rows = table[table["workload"] == workload]
    heading = f"{TITLES[workload]}, in {UNITS[workload]}"
    labels = [_label(workload, variant).replace(" data,", ",") for variant in rows["variant"]]
    return rates_table(
        rows.assign(variant=labels),
        AXES[workload],
        heading,
    )


def _finding(results: Results, workload: str, variant: str, points: pd.DataFrame) -> str:
    axis = AXES[workload]
    first, best, last = points.iloc[0], points.iloc[int(points["tps"].argmax())], points.iloc[-1]

    def at(point: "pd.Series[int]") -> str:
        return text.counted(point[axis], axis.removesuffix("s"))

    low, high = rate(best["tps_low"]), rate(best["tps_high"])
    telling = text.is_telling(best["tps_low"], best["tps_high"])
    interval = f" ({low} to {high})" if telling else f" ({text.TOO_FEW})"
    finding = f"{_described(workload, variant)} reach {rate(best['tps'])} a second{interval}"
    finding += f" with {at(best)}"
    cells = (point[results.keys].to_dict() for point in (first, best))
    if best[axis] != first[axis] and (gain := results.contrast(*cells)):
        finding += f", {text.with_interval(*gain, 'times')} the rate with {first[axis]}"
    return f"{finding}. {_waiting(last)}"


def _throughput_plot(results: Results, table: pd.DataFrame, workload: str) -> Figure:
    axis = AXES[workload]
    figure, (axes,) = plots.new_figure(results, TITLES[workload])
    for index, (variant, points) in enumerate(_curves(table, workload).items()):
        plots.curve(axes, points, axis, _label(workload, variant), plots.colour(index), TPS)
    plots.count_axis(axes, list(table[table["workload"] == workload][axis]), axis)
    plots.from_zero([axes], UNITS[workload])
    plots.legend(figure)
    return figure


def _waits_plot(results: Results, table: pd.DataFrame) -> Figure:
    """The cell with the most backends on each curve."""
    backends = table["clients"] + table["workers"]
    most = backends.groupby([table["workload"], table["variant"]]).transform("max")
    table = table[backends == most]
    names = [
        f"{row['workload']}: {_label(row['workload'], row['variant'])}, "
        + text.counted(row[axis := AXES[row["workload"]]], axis.removesuffix("s"))
        for row in table.to_dict("records")
    ]
    shares = 100 * table.assign(cell=names).pivot_table("share", "cell", "wait_event", fill_value=0)
    shares = shares.loc[list(dict.fromkeys(names))]

    queued = shares.drop(columns=list(NOT_QUEUED), errors="ignore")
    chief = queued.max().nlargest(len(plots.PALETTE) - 3).index
    parts = [(str(event), queued[event], plots.colour(n)) for n, event in enumerate(chief)]
    parts.append(("other waits", queued.drop(columns=chief).sum(axis="columns"), plots.GREY))
    for (event, label), grey in zip(NOT_QUEUED.items(), ("#bbbbbb", "#e2e2e2"), strict=True):
        if event in shares:
            parts.append((label, shares[event], grey))

    height = 1.5 + 0.24 * len(shares)
    figure, (axes,) = plots.new_figure(results, "What backends wait for", height=height)
    left = pd.Series(0.0, shares.index)
    for label, widths, colour in parts:
        if widths.any():
            axes.barh(shares.index, widths, 0.7, left, color=colour, label=label)
            left += widths
    axes.set(xlim=(0, 100), xlabel="% of the backends' time, by sampling")
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    plots.legend(figure)
    return figure


def page(results: Results) -> Page:
    table = full_table(results)
    present = [name for name in WORKLOADS if name in set(table["workload"])]
    own = _curves(table, SCRIPT)

    result = Page("pin_bench scaling", tables={"waits.csv": results.waits})
    result.text = "\n\n".join(_text(table, name) for name in present)
    if {"reads", "writes"} & set(present):
        legend = "Small data fits shared buffers, and large data does not."
        legend += " sync and async are synchronous_commit on and off." * ("writes" in present)
        result.text += f"\n\n{text.wrap(legend)}"
    result.findings += [
        f"{name}: {_waiting(points.iloc[-1])}".replace(": W", ": w") for name, points in own.items()
    ]
    for name in present:
        curves = _curves(table, name)
        if name == "parallel-scan":
            # Its curves are many and alike: the one that gains most speaks for them.
            gains = {key: c["tps"].max() / c["tps"].iloc[0] for key, c in curves.items()}
            curves = {key: curves[key] for key in [max(gains, key=gains.__getitem__)]}
        result.findings += [
            _finding(results, name, variant, points) for variant, points in curves.items()
        ]
        result.figures[name] = _throughput_plot(results, table, name)
    if len(result.tables["waits.csv"]):
        result.figures["waits"] = _waits_plot(results, result.tables["waits.csv"])
    scripts.add_to_page(results, result)
    return result


def add_to_comparison(results: Results, page: Page) -> None:
    page.tables["waits.csv"] = results.waits
    if {"reads", "writes"} & set(results.table["workload"]):
        page.text += "\n\n" + text.wrap("; ".join(f"'{k}' is {v}" for k, v in SIZES.items()) + ".")
    scripts.add_to_comparison(results, page)
