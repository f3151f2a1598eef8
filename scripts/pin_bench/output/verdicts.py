"""A comparison's verdicts, for a browser, a pull request or a program."""

import re
from typing import Any, NamedTuple

from pin_bench.output import comparison, context, text
from pin_bench.results.tables import Results


class Row(NamedTuple):
    cell: str
    change: str
    interval: str
    verdict: str


class Table(NamedTuple):
    baseline: str
    candidate: str
    rows: list[Row]


def _row(cell: str, ratio: float, low: float, high: float, verdict: str) -> Row:
    interval = f"{low - 1:+.1%} to {high - 1:+.1%}" if text.is_telling(low, high) else text.TOO_FEW
    return Row(cell, f"{ratio - 1:+.1%}", interval, verdict)


def tables(results: Results) -> list[Table]:
    if len(results.labels) == 1:
        return []
    found = []
    for (baseline, candidate), cells in results.comparison.groupby(
        ["baseline", "candidate"], sort=False
    ):
        rows = [
            _row(
                comparison.cell_name(results, row),
                row["ratio"],
                row["ratio_low"],
                row["ratio_high"],
                row["verdict"],
            )
            for row in cells.to_dict("records")
        ]
        if len(rows) > 1:
            mean = results.geometric_mean(str(baseline), str(candidate))
            rows.append(_row("geometric mean", *mean, results.verdict(mean)))
        found.append(Table(str(baseline), str(candidate), rows))
    return found


def as_markdown(words: str) -> str:
    """Users' text stays text: no markup, no link and no mention of a person."""
    return re.sub(r"[\\`*_\[\]<>|~#&!$]", r"\\\g<0>", text.printable(words)).replace(
        "@", "@&#8203;"
    )


def as_json(results: Results) -> dict[str, Any]:
    run = results.run
    return {
        "experiment": run.experiment,
        "command": run.command,
        "status": run.status,
        "metric": run.columns.metric,
        "margin": run.margin,
        "gate": run.gate
        and {"limit": run.fail_above, "outcome": run.gate.outcome, "message": run.gate.message},
        "servers": [
            {
                "label": s.label,
                "version": s.version,
                "origin": s.origin,
                "warning": context.build_warning(s),
            }
            for s in run.servers
        ],
        "cells": results.comparison.to_dict("records"),
        "skipped": run.skipped,
    }
