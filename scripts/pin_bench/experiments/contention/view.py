"""The contention experiment's table, findings and plots."""

import math
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pin_bench.experiments.contention.experiment import (
    BUFFERS,
    FIXED_BUFFERS,
    MODEL_FACTS,
    MODEL_OPS,
    OPS,
)
from pin_bench.experiments.workers.team_view import (
    MILLION,
    THROUGHPUT,
    add_to_comparison,
    by_workers,
    full_table,
    most_workers,
    placements,
    times,
    workers_axis,
)
from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.results.record import ServerRecord
from pin_bench.results.stats import Estimate
from pin_bench.results.tables import Results, select

__all__ = ["add_to_comparison", "full_table", "page"]

PANELS = {
    "A pin, and a pin with a share lock": ("pin", "lock"),
    "A pin and the page's LSN": ("lsn", "lsn_atomic"),
    "The mapping lookup": ("mapping",),
    "GetSnapshotData": ("snapshot", "snapshot_rebuilt"),
    "An LWLock": ("lwlock", "lwlock_exclusive"),
    "Replacing a buffer": ("evict",),
}
SHARING = {
    "hot": "one hot buffer",
    "few": "four shared buffers",
    "own": "their own buffers",
    "many": "a large working set",
}
COUNT_NAMES = dict(zip(MODEL_FACTS, ("pin retries", "release retries", "lock waits"), strict=True))
THROUGHPUT_LABEL = "million ops a second, all workers"


def _series_name(cell: Any) -> str:
    parts = [cell.op]
    if cell.op not in FIXED_BUFFERS:
        parts.append(cell.buffers)
    if cell.connections:
        parts.append(f"{cell.connections} idle")
    if cell.checksums != "any":
        parts.append(f"checksums {cell.checksums}")
    return ", ".join(parts)


def _table(results: Results) -> pd.DataFrame:
    table = full_table(results)
    table["series"] = [_series_name(cell) for cell in table.itertuples()]
    order = {name: place for place, name in enumerate((*OPS, *BUFFERS, "any", "on", "off"))}
    return table.sort_values(
        ["op", "buffers", "checksums"], key=lambda column: column.map(order), kind="stable"
    )


def _real(results: Results, model: str) -> dict[str, object]:
    """The cells that a model stands for. It runs on the server that has checksums."""
    op = model.removesuffix("_model")
    contrasted = op == "lsn" and "on" in set(results.table["checksums"])
    return {"op": op, "checksums": "on" if contrasted else "any"}


def _draw(axes: Axes, title: str, rows: pd.DataFrame) -> None:
    for index, (name, points) in enumerate(rows.groupby("series", sort=False)):
        plots.curve(axes, points, "workers", str(name), plots.colour(index), THROUGHPUT, MILLION)
    _finish(axes, title, rows, THROUGHPUT_LABEL)


def _finish(axes: Axes, title: str, rows: pd.DataFrame, label: str) -> None:
    axes.set_title(title)
    workers_axis(axes, rows)
    # The top part is the legend's.
    axes.set_ylim(0, 1.5 * axes.dataLim.y1 or 1)
    axes.set_ylabel(label)
    axes.legend(loc="upper left", fontsize=8)


def _throughput_plot(results: Results, table: pd.DataFrame) -> Figure:
    shown = {title: ops for title, ops in PANELS.items() if table["op"].isin(ops).any()}
    title = "Throughput when workers share"
    figure, panels = plots.new_figure(results, title, len(shown), share_y=False)
    for axes, (name, ops) in zip(panels, shown.items(), strict=True):
        _draw(axes, name, table[table["op"].isin(ops)])
    return figure


def _model_plot(results: Results, table: pd.DataFrame, models: pd.DataFrame) -> Figure:
    title = "A model of the buffer header, beside the real one"
    figure, (left, right) = plots.new_figure(results, title, 2, share_y=False)
    beside = [
        rows
        for (op, buffers), modelled in models.groupby(["op", "buffers"], sort=False)
        for rows in (select(table, _real(results, str(op)) | {"buffers": buffers}), modelled)
    ]
    _draw(left, "Throughput", pd.concat(beside))

    colours = {line.get_label(): line.get_color() for line in left.lines}
    for name, points in models.groupby("series", sort=False):
        for fact, style in zip(MODEL_FACTS, ("o-", "s--", "^:"), strict=True):
            if fact == MODEL_FACTS[0] or points[fact].any():
                label, colour = f"{name}: {COUNT_NAMES[fact]}", colours[str(name)]
                right.plot(points["workers"], points[fact], style, ms=3, c=colour, label=label)
    _finish(right, "Counted in the model", models, "for each pin")
    return figure


def _model_table(results: Results, models: pd.DataFrame) -> str:
    workers = most_workers(models)
    rows = []
    for model in models[models["workers"] == workers].to_dict("records"):
        where = {"workers": workers, "buffers": model["buffers"]}
        ratio = results.contrast(_real(results, model["op"]) | where, {"op": model["op"]} | where)
        counts = (f"{model[fact]:.4f}" for fact in MODEL_FACTS)
        rows.append([model["series"], *counts, text.figure(ratio.value) if ratio else "-"])
    heading = text.wrap(
        f"A model, not the server: counts for each pin at {text.counted(workers, 'worker')}, and "
        "its throughput over the real op's"
    )
    return f"{heading}\n{text.table(['model', *COUNT_NAMES.values(), 'ratio'], rows, left=1)}"


def _placement_table(results: Results, table: pd.DataFrame, parts: list[pd.DataFrame]) -> str:
    workers = parts[0]["workers"].iloc[0]
    cells = table[table["workers"] == workers].set_index(results.keys)["series"]
    columns = [part.groupby(results.keys)["ns_per_op"].median() for part in parts]
    rows = [
        [name, *(text.figure(workers * 1e9 / ns.get(cell, math.nan) / MILLION) for ns in columns)]
        for cell, name in cells.items()
    ]
    header = ["handoff", *(f"{part['handoff_ns'].median():.0f} ns" for part in parts)]
    heading = f"The same for {workers} workers, by how far apart their CPUs were"
    return f"{heading}\n{text.table(header, rows, left=1)}"


def _scaling(results: Results, table: pd.DataFrame) -> list[str]:
    """The first op's throughput against one worker's, for each way to share."""
    findings = []
    first_op = table[table["op"] == table["op"].iloc[0]]
    # A short report shows only the first two, which should be the hot buffer and its control.
    first_op = first_op.sort_values("buffers", key=lambda names: names == "few", kind="stable")
    for name, rows in first_op.groupby("series", sort=False):
        workers = most_workers(rows)
        top = rows[rows["workers"] == workers].to_dict("records")[0]
        cell = {key: top[key] for key in results.keys}
        subject = f"Pins of {SHARING[top['buffers']]}" if top["op"] == "pin" else name
        value, low, high = (top[column] / MILLION for column in THROUGHPUT)
        rate = text.with_interval(value, low, high, "million")
        finding = f"{subject}: {rate} a second with {text.counted(workers, 'worker')}"
        if workers > 1 and (ratio := results.contrast(cell | {"workers": 1}, cell)):
            scaling = Estimate(*(workers * bound for bound in ratio))
            finding += f", {times(scaling)} one worker's rate"
        findings.append(f"{finding}.")
    return findings


def _no_contrast(server: ServerRecord, measured: set[str]) -> str | None:
    if server.version_num >= 190000:
        return "from 19 on the LSN is read with no lock, whatever the settings"
    if server.settings["wal_log_hints"] == "on":
        return "with wal_log_hints on, reading the LSN takes the header lock either way"
    if not {"on", "off"} <= measured:
        state, verb = ("on", "takes") if server.checksums else ("off", "does not take")
        return f"this server has them {state}, so reading the LSN {verb} the header lock"
    return None


def _checksum_findings(results: Results, lsn: pd.DataFrame) -> list[str]:
    if reason := _no_contrast(results.servers[0], set(lsn["checksums"])):
        return [f"Checksums leave nothing to contrast: {reason}."]

    workers = most_workers(lsn)
    where = {"workers": workers, "buffers": lsn["buffers"].iloc[0]}
    locked = where | {"op": "lsn", "checksums": "on"}
    others = {
        "without checksums": locked | {"checksums": "off"},
        "with an atomic copy of the LSN": where | {"op": "lsn_atomic"},
    }
    return [
        f"With checksums, at {text.counted(workers, 'worker')}, a pin and its LSN take "
        f"{times(ratio)} as long as {how}."
        for how, other in others.items()
        if (ratio := results.contrast(locked, other))
    ]


def page(results: Results) -> Page:
    table = _table(results)
    rates = by_workers(table, table["ops_per_sec"] / MILLION)
    result = Page("pin_bench contention", _scaling(results, table))
    result.text = f"Million ops a second, all workers together\n{rates}"

    if len(parts := placements(results.samples)) > 1:
        result.text += f"\n\n{_placement_table(results, table, parts)}"
    if len(lsn := table[table["op"] == "lsn"]):
        result.findings += _checksum_findings(results, lsn)
    if not table["op"].isin(MODEL_OPS).all():
        result.figures["throughput"] = _throughput_plot(results, table)
    if len(models := table[table["op"].isin(MODEL_OPS)]):
        result.text += f"\n\n{_model_table(results, models)}"
        result.figures["model"] = _model_plot(results, table, models)
    add_to_comparison(results, result)
    return result
