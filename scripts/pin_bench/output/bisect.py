"""A search of history, as a table of its steps and a plot of cost by commit."""

import math

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pin_bench.output import comparison, context, plots, text
from pin_bench.output.context import SHORT_HASH
from pin_bench.output.page import Page
from pin_bench.results.bisection import Bisection, Change, Finding
from pin_bench.results.stats import Estimate
from pin_bench.results.tables import Results


def _short(commit: str | None) -> str:
    return (commit or "")[:SHORT_HASH]


def _shown(change: Change) -> str:
    ratio, interval, _ = comparison.ratio_cells(change.estimate, "")
    return f"{ratio} ({interval})"


def _conclusion(record: Bisection, finding: Finding) -> str:
    after, until = _short(finding.after), _short(finding.until)
    if finding.change is None or finding.until is None or finding.share is None:
        if finding.outcome == "same":
            return (
                f"No culprit: the ends do not differ by more than {record.margin * 100:g}% in any "
                "cell. Name other cells, or lower --margin."
            )
        return (
            f"No culprit: the ends were not shown to differ by more than {record.margin * 100:g}% "
            "before time ran out. Lower --margin, name fewer cells, raise --time-limit, or try "
            "--metric instructions."
        )

    commit = f'{until}, "{text.printable(record.subjects[finding.until])}"'
    size = (
        f"a ratio of {_shown(finding.change)}, {finding.share:.0%} of the change between the ends"
    )
    return {
        "found": f"The culprit is {commit}. Against its parent it has {size}.",
        "spread": (
            "No culprit: the change is spread over several commits. The largest part that the "
            f"search met is from {after} to {commit}, with {size}."
        ),
        "elsewhere": (
            f"No culprit: the change lies outside --paths. Search {after}..{until} without that "
            "option."
        ),
        "unbuildable": (
            f"No culprit: the change lies in {after}..{until}, with {size}, and commits there do "
            "not build or start."
        ),
        "unresolved": (
            f"No culprit: the search led to {commit}, but time ran out before it was shown to "
            "differ from its parent. Raise --time-limit, or try --metric instructions."
        ),
    }[finding.outcome]


def _findings(record: Bisection) -> list[str]:
    if record.finding is None:
        return ["The search did not finish; the same command resumes it."]
    findings = [_conclusion(record, record.finding)]
    if record.skipped:
        skipped = ", ".join(map(_short, record.skipped))
        findings.append(f"Skipped, since they do not build or start: {skipped}.")
    steps = enumerate(record.steps, 1)
    if open_steps := [str(n) for n, step in steps if step.role == "middle" and not step.decided]:
        findings.append(
            f"Time ran out in step {', '.join(open_steps)}, and the search followed the half that "
            "seemed to hold more of the change."
        )
    return findings


def _table(record: Bisection) -> str:
    rows = []
    for number, step in enumerate(record.steps, 1):
        for place, part in enumerate(step.parts):
            lead = [number, step.role] if place == 0 else ["", ""]
            ends = map(_short, step.commits[place : place + 2])
            rows.append([*lead, *ends, *comparison.ratio_cells(part.estimate, "")[:2]])
    return text.table(["step", "", "from", "to", "ratio", "interval"], rows, left=4)


def _levels(record: Bisection) -> pd.DataFrame:
    """Each measured commit's cost over the first one's, by the steps that lead to it."""
    levels = {record.commits[0]: Estimate(0, 0, 0)}
    places: dict[str, float] = {commit: n for n, commit in enumerate(record.commits)}
    for step in record.steps:
        for before, commit, part in zip(step.commits, step.commits[1:], step.parts, strict=False):
            start, log = levels[before], part.log
            half = math.hypot(start.high - start.value, log.high - log.value)
            value = start.value + log.value
            levels.setdefault(commit, Estimate(value, value - half, value + half))
            if before not in places:  # a parent that --paths left out
                places[before] = places[commit] - 0.5
    rows = [(commit, places[commit], *level.exp()) for commit, level in levels.items()]
    return pd.DataFrame(rows, columns=["commit", "position", *comparison.RATIO]).sort_values(
        "position"
    )


def _plot(record: Bisection, ends: Results, levels: pd.DataFrame) -> Figure:
    figure, (axes,) = plots.new_figure(ends, f"{record.metric.capitalize()} for an op, by commit")
    x, colour = levels["position"], plots.colour(0)
    axes.plot(x, levels["ratio"], "o:", color=colour, markersize=4, label="measured")
    axes.vlines(x, levels["ratio_low"], levels["ratio_high"], color=colour, alpha=0.35, linewidth=4)
    skipped = [record.commits.index(c) for c in record.skipped if c in record.commits]
    if skipped:
        axes.plot(skipped, [1] * len(skipped), "x", color=plots.GREY, label="does not build")
    if record.finding and (commit := record.finding.until):
        found = levels[levels["commit"] == commit]
        label = plots.short_label(f"{_short(commit)} {record.subjects[commit]}"[:70], 70)
        axes.plot(found["position"], found["ratio"], "o", color=plots.colour(1), label=label)
    axes.axhline(1, color=plots.GREY, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    which = f" that touch {', '.join(record.paths)}" if record.paths else ""
    axes.set_xlabel(text.printable(f"commits after {_short(record.commits[0])}{which}"))
    axes.set_ylabel(f"{record.metric}, as a ratio to the first commit's")
    plots.legend(figure)
    return figure


def page(record: Bisection, ends: Results) -> Page:
    """`ends` is the first step's run."""
    levels = _levels(record)
    return Page(
        "pin_bench bisect",
        _findings(record),
        _table(record),
        {"bisect": _plot(record, ends, levels)},
        {"bisect.csv": levels},
    )


def summary(record: Bisection, ends: Results, page: Page) -> str:
    span = f"{_short(record.commits[0])}..{_short(record.commits[-1])}"
    which = f", by --paths {','.join(record.paths)}" if record.paths else ""
    cell = comparison.named(record.cell, ends.keys)
    chosen = f", the most changed of {len(ends.cells)}" if len(ends.cells) > 1 else ""
    head = [
        f"{span}: {text.counted(len(record.commits) - 1, 'commit')}{which}",
        *(f"{server.label}: {context.server_line(server)}" for server in ends.servers),
        context.machine_name(ends) + context.work_name(ends),
        f"Cell{chosen}: {cell}",
    ]
    parts = [
        page.title,
        "\n".join(text.wrap(line, "  ") for line in head),
        text.bullets(context.cautions(ends)),
        page.text,
        text.wrap(f"A ratio is the later commit's {record.metric} over the earlier one's."),
        text.bullets(page.findings),
        f"To reproduce:\n{text.wrap_command(record.command)}",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
