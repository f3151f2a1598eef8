"""The visibility experiment's table, findings and plot."""

import pandas as pd
from matplotlib.figure import Figure

from pin_bench.experiments.visibility.experiment import HINTS, LOOKUPS, TESTS
from pin_bench.experiments.workers.team_view import (
    add_to_comparison,
    by_workers,
    full_table,
    most_workers,
    times,
    workers_axis,
)
from pin_bench.output import plots, text
from pin_bench.output.page import Page
from pin_bench.results.tables import Results

__all__ = ["add_to_comparison", "full_table", "page"]


def _lookups(rows: pd.DataFrame) -> str:
    return f"{rows[LOOKUPS].median():g}"


def _plot(results: Results, table: pd.DataFrame) -> Figure:
    by_hints = table.groupby("hints", sort=False)
    title = "A visibility test, then a test for dead to all"
    figure, panels = plots.new_figure(results, title, len(by_hints))
    for axes, (hints, rows) in zip(panels, by_hints, strict=True):
        counts = []
        for test, points in rows.groupby("test", sort=False):
            colour = plots.colour([*TESTS].index(str(test)))
            plots.curve(axes, points, "workers", f"then {TESTS[str(test)]}", colour)
            counts.append(_lookups(points))
        axes.set_title(f"hint bits {hints}: {' against '.join(counts)} commit-log lookups")
        workers_axis(axes, rows)
    plots.from_zero(panels, "ns for a tuple")
    plots.legend(figure)
    return figure


def _findings(results: Results, table: pd.DataFrame) -> list[str]:
    findings = []
    for hints, rows in table.groupby("hints", sort=False):
        costs = []
        for workers in sorted({rows["workers"].min(), most_workers(rows)}):
            cells = [{"workers": workers, "test": test, "hints": hints} for test in TESTS]
            if ratio := results.contrast(*cells):
                costs.append(f"{times(ratio)} as long with {text.counted(workers, 'worker')}")
        if costs:
            counts = [_lookups(rows[rows["test"] == test]) for test in TESTS]
            findings.append(
                f"With hint bits {hints}, the path through {TESTS['vacuum']} takes "
                f"{' and '.join(costs)}. It makes {counts[0]} commit-log lookups for a tuple, "
                f"against {counts[1]}."
            )
    return findings


def page(results: Results) -> Page:
    order = {name: place for place, name in enumerate((*HINTS, *TESTS))}
    table = full_table(results).sort_values(
        ["hints", "test"], key=lambda column: column.map(order), kind="stable"
    )
    lookups = table.groupby(["hints", "test"])[LOOKUPS].transform("median").map("{:g}".format)
    table["series"] = table["test"] + ", " + table["hints"] + ", " + lookups

    result = Page("pin_bench visibility", _findings(results, table))
    result.text = "ns for a tuple, by second test, hint bits and commit-log lookups\n"
    result.text += by_workers(table, table["ns_per_op"])
    result.figures["visibility"] = _plot(results, table)
    add_to_comparison(results, result)
    return result
