"""What the views of experiments that run background workers have in common."""

import math

import pandas as pd
from matplotlib.axes import Axes

from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.results import stats
from pin_bench.results.tables import Results

THROUGHPUT = ("ops_per_sec", "ops_per_sec_low", "ops_per_sec_high")
MILLION = 1e6
MAX_COLUMNS = 6
UNSTEADY = 1.5  # a slow handoff over a quick one


def full_table(results: Results) -> pd.DataFrame:
    """With the throughput of all workers together."""
    table = results.table.assign(oversubscribed=results.table["oversubscribed"] > 0)
    for name, time in zip(THROUGHPUT, ("ns_per_op", "ns_high", "ns_low"), strict=True):
        table.insert(len(table.columns) - 2, name, table["workers"] * 1e9 / table[time])
    return table


def most_workers(table: pd.DataFrame) -> int:
    """The count that findings speak of: the largest with a CPU for each worker, if any."""
    fitting = table[~table["oversubscribed"]]
    return int((fitting if len(fitting) else table)["workers"].max())


def times(ratio: stats.Estimate) -> str:
    return text.with_interval(*ratio, "times")


def by_workers(table: pd.DataFrame, values: pd.Series) -> str:
    """A row for each `series` of the table, and a column for each of a few counts."""
    counts = sorted(set(table["workers"]))
    last = len(counts) - 1
    counts = sorted({counts[round(i * last / (MAX_COLUMNS - 1))] for i in range(MAX_COLUMNS)})
    crowded = set(table[table["oversubscribed"]]["workers"])

    grid = table.assign(value=values).pivot(index="series", columns="workers", values="value")
    rows = [[name, *map(text.figure, grid.loc[name][counts])] for name in table["series"].unique()]
    header = ["workers", *(f"{count}{'*' * (count in crowded)}" for count in counts)]
    return text.table(header, rows, left=1) + "\n* oversubscribed" * bool(crowded)


def workers_axis(axes: Axes, table: pd.DataFrame) -> None:
    plots.count_axis(axes, list(table["workers"]), "workers")
    crowded = table[table["oversubscribed"]]["workers"]
    if len(crowded):
        left, right = axes.get_xlim()
        start = max(left, crowded.min() / 1.15)
        axes.axvspan(start, right, color=plots.GREY, alpha=0.1, linewidth=0, label="oversubscribed")
        axes.set_xlim(left, right)


def _placement(results: Results) -> str:
    cpus = next(iter(results.run.details["topology"].values()))
    counts = {part: len({cpu[part] for cpu in cpus}) for part in ("core", "socket", "node")}
    parts = (text.counted(count, part) for part, count in counts.items())

    if (asked := results.run.parameters.get("cpus")) == "none":
        bound = "not bound"
    elif asked:
        bound = f"bound to CPUs {asked} in turn"
    else:
        bound = "placed a core each, socket by socket"
        if counts["core"] < min(len(cpus), results.samples["workers"].max()):
            bound += f", and past {counts['core']} on the cores' further threads"
    has = f"{text.counted(len(cpus), 'CPU')} ({', '.join(parts)})"
    return f"The server has {has}; workers were {bound}."


def placements(samples: pd.DataFrame) -> list[pd.DataFrame]:
    """The samples of the most workers: near and far apart if their CPUs moved, else as one."""
    timed = samples.dropna(subset="handoff_ns")
    timed = timed[timed["workers"] == timed["workers"].max()]
    if timed.empty:
        return []
    quick, slow = timed["handoff_ns"].quantile([0.1, 0.9])
    if slow < UNSTEADY * quick:
        return [timed]
    return [part for _, part in timed.groupby(timed["handoff_ns"] > math.sqrt(quick * slow))]


def _handoff(parts: list[pd.DataFrame]) -> str:
    trips = " or ".join(f"{part['handoff_ns'].median():.0f}" for part in parts)
    workers = parts[0]["workers"].iloc[0]
    finding = (
        f"A cache line took {trips} ns to pass from the first to the last of {workers} workers"
    )
    if len(parts) == 1:
        return f"{finding}."
    return (
        f"{finding}, as when a host moves a virtual machine's CPUs. Figures for several workers "
        "mix those placements, and another run's mix will differ."
    )


def add_to_comparison(results: Results, page: Page) -> None:
    """Add what a reader must know of the workers' CPUs; for one server's page too."""
    samples = results.samples
    if crowded := sorted(set(samples[samples["oversubscribed"] > 0]["workers"])):
        page.findings.append(
            f"Oversubscribed at {', '.join(map(str, crowded))} workers: they take turns on the "
            "CPUs, which is not what so many cores would do."
        )
    turns = results.turns
    if disturbed := int(turns["disturbed"].sum()):
        warning = (
            f"Other processes took the workers' CPUs throughout {disturbed} of {len(turns)} "
            "turns. Those count for no interval or verdict. Run when the machine is less busy."
        )
        page.findings.insert(0, warning)
    if parts := placements(samples):
        page.findings.append(_handoff(parts))
    if "topology" in results.run.details:
        page.findings.append(_placement(results))
