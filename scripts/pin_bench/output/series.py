"""A comparison of a series: each patch against the one before, and against the base."""

import textwrap

from matplotlib.figure import Figure

from pin_bench.output import comparison, plots, text
from pin_bench.output.page import Page
from pin_bench.results.record import ServerRecord
from pin_bench.results.tables import Results, select

HEADINGS = ("against the patch before", "against the base")
TITLE_IN_PLOT = 46


def _titles(results: Results) -> dict[str, str]:
    """By label. The base is number 0."""

    def title(server: ServerRecord) -> str:
        name = server.label if server.origin.commit else ""
        return text.printable(f"{name} {server.origin.subject or ''}".strip() or server.label)

    return {server.label: f"{n}. {title(server)}" for n, server in enumerate(results.servers)}


def _baselines(results: Results, server: ServerRecord) -> tuple[str | None, str]:
    """In the order of HEADINGS."""
    return server.follows, results.labels[0]


def _shortened(title: str, width: int) -> str:
    return title if len(title) <= width else f"{title[: width - 3]}..."


def _table(results: Results) -> str:
    """A patch takes two lines, so that its subject has room."""

    def cells(baseline: str | None, candidate: str) -> list[str]:
        if baseline is None:
            return ["-"] * 3
        mean = results.geometric_mean(baseline, candidate)
        return comparison.ratio_cells(mean, results.verdict(mean))

    steps, titles = results.servers[1:], _titles(results)
    header = ["ratio", "interval", "verdict"]
    halves = [
        text.table(header, [cells(_baselines(results, s)[side], s.label) for s in steps], left=3)
        for side in range(len(HEADINGS))
    ]
    left, right = (f"{a}\n{b}".splitlines() for a, b in zip(HEADINGS, halves, strict=True))
    width = max(map(len, left))
    lines = [f"   {a:<{width}}   {b}" for a, b in zip(left, right, strict=True)]
    body = [
        f"{_shortened(titles[server.label], text.WIDTH)}\n{line}"
        for server, line in zip(steps, lines[-len(steps) :], strict=True)
    ]
    base = _shortened(f"Base: {titles[results.labels[0]].removeprefix('0. ')}", text.WIDTH)
    return "\n".join([base, "", *lines[: -len(steps)], *body])


def _text(results: Results) -> str:
    cells = results.comparison[results.keys].drop_duplicates()
    keys = comparison.varying(results)
    if len(cells) == 1:
        scope = f"One cell: {comparison.named(cells.iloc[0], results.keys)}"
        parts = [text.wrap(scope)]
    else:
        values = "; ".join(f"{key} {','.join(map(str, cells[key].unique()))}" for key in keys)
        scope = f"A ratio is the geometric mean of {len(cells)} cells: {values}"
        parts = ["\n".join(filter(None, [comparison.fixed_keys(results), text.wrap(scope)]))]
    return "\n\n".join([*parts, _table(results), comparison.explanation(results)])


def _findings(results: Results) -> list[str]:
    """Every loss by its cell, since a mean can hide one."""
    better, worse = results.run.columns.directions
    findings = []
    timed = results.run.columns.metric == "time"
    for number, server in enumerate(results.servers[1:], 1):
        pair = {"baseline": server.follows or results.labels[0], "candidate": server.label}
        rows = select(results.comparison, pair)
        before = "the base" if pair["baseline"] == results.labels[0] else "the patch before"
        for verdict in (worse, better):
            if (found := select(rows, {"verdict": verdict}).sort_values("ratio")).empty:
                continue
            shown = found[::-1] if verdict == worse else found[:1]
            where = "; ".join(
                f"{row['ratio'] - 1:+.1%} with {comparison.cell_name(results, row)}"
                for row in shown.to_dict("records")
            )
            change = f"is {verdict}" if timed else f"runs {verdict} instructions"
            count = f" in {len(found)} of {len(rows)} cells" if len(rows) > 1 else ""
            best = "at best " if len(shown) < len(found) else ""
            findings.append(f"Patch {number} {change} than {before}{count}: {best}{where}.")
    if not findings:
        findings.append("No patch is shown to differ from the one before, in any cell.")
    return findings + comparison.unresolved_note(results)


def _plot(results: Results) -> Figure:
    steps, titles = results.servers[1:], _titles(results)
    heading = f"{results.run.columns.metric.capitalize()}, patch by patch"
    figure, panels = plots.new_figure(results, heading, 2, height=1.2 + 0.45 * len(steps))
    for side, axes in enumerate(panels):
        for place, server in enumerate(steps):
            if (baseline := _baselines(results, server)[side]) is None:
                continue
            rows = select(results.comparison, {"baseline": baseline, "candidate": server.label})
            mean, several = results.geometric_mean(baseline, server.label), len(rows) > 1
            if several:
                places = [place + 0.2] * len(rows)
                axes.plot(rows["ratio"], places, "|", color=plots.colour(1), label="a cell")
            axes.hlines(place, mean.low, mean.high, color=plots.colour(0))
            label = "geometric mean" if several else "ratio"
            axes.plot(mean.value, place, "o", color=plots.colour(0), markersize=4, label=label)
        comparison.mark_margin(results, axes.axvline, axes.axvspan)
        axes.set_xlim(*comparison.ratio_limits(results))
        axes.set_xlabel(f"{results.run.columns.metric}, as a ratio")
        axes.set_title(HEADINGS[side])

    names = [_shortened(titles[server.label], 2 * TITLE_IN_PLOT - 10) for server in steps]
    panels[0].set_yticks(range(len(steps)), [textwrap.fill(name, TITLE_IN_PLOT) for name in names])
    panels[0].set_ylim(len(steps) - 0.4, -0.6)
    plots.legend(figure)
    return figure


def page(results: Results) -> Page:
    title = f"pin_bench compare: {results.run.experiment}, patch by patch"
    figures = {"series": _plot(results)} | comparison.figures(results)
    tables = {"compare.csv": results.comparison}
    return Page(title, _findings(results), _text(results), figures, tables)
