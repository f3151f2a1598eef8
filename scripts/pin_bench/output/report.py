"""Writing a result folder's tables, plots and report."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import jinja2
import msgspec
import pandas as pd

from pin_bench.output import bisect, comparison, context, plots, series, text, verdicts
from pin_bench.output.page import Page
from pin_bench.results.bisection import Bisection
from pin_bench.results.folders import write_json
from pin_bench.results.record import Suite
from pin_bench.results.tables import Results

FINDINGS_SHOWN = 2  # for each experiment of a suite


@dataclass
class Section:
    """One run's part of a report."""

    results: Results
    page: Page
    summary: str
    images: dict[str, str]  # SVG, in base 64


def _page(results: Results, view: ModuleType) -> Page:
    page: Page
    if len(results.labels) == 1:
        page = view.page(results)
    else:
        page = series.page(results) if results.is_series else comparison.page(results)
        if results.run.columns.metric != "time":  # a view knows only of times
            page.tables[results.run.columns.table_file] = results.table
            return page
        if hasattr(view, "add_to_comparison"):
            view.add_to_comparison(results, page)
    columns = getattr(view, "full_table", lambda results: results.table)
    page.tables[results.run.columns.table_file] = columns(results)
    return page


def _summary(results: Results, page: Page) -> str:
    """The text for the terminal and for a mailing list."""
    run = results.run
    head = [
        text.wrap(f"{server.label}: {context.server_line(server)}", "  ")
        for server in results.servers
    ]
    rounds = text.counted(results.round_count, "round")
    if run.seconds is not None:
        rounds += f" in {run.seconds:g} s"
    if (
        run.stopped_by == "time limit"
        and run.precision
        and not run.gate
        and len(results.labels) > 1
    ):
        rounds += f", stopped by the time limit short of {run.precision * 100:g}% precision"
    head.append(text.wrap(f"{context.machine_name(results)}{context.work_name(results)}; {rounds}"))

    parts = [page.title, "\n".join(head)]
    if differences := context.differences(results.servers):
        parts.append(f"The servers differ in:\n{text.bullets(differences)}")
    parts += [text.bullets(context.cautions(results)), page.text, text.bullets(page.findings)]
    parts.append(f"To reproduce:\n{text.wrap_command(run.command)}")
    parts.append(text.wrap(run.gate.message) if run.gate else "")
    return "\n\n".join(filter(None, parts)) + "\n"


def _with_warnings(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    """A table travels without its report, so it too must name a misleading build."""
    warnings = {server.label: context.build_warning(server) for server in results.servers}
    if not any(warnings.values()):
        return table
    sides = [side for side in ("server", "baseline", "candidate") if side in table]
    if not sides:
        return table.assign(build=warnings[results.labels[0]])
    return table.assign(**{f"{side}_build": table[side].map(warnings) for side in sides})


def _write(folder: Path, section: Section, summary_file: str, png: bool) -> None:
    page = section.page
    for name, table in page.tables.items():
        page.tables[name] = _with_warnings(section.results, table)
        page.tables[name].to_csv(folder / name, index=False, float_format="%.10g")

    for name, figure in page.figures.items():
        plots.save(figure, folder / f"{name}.svg", png)
        section.images[name] = base64.b64encode((folder / f"{name}.svg").read_bytes()).decode()

    (folder / summary_file).write_text(section.summary, encoding="utf-8", errors="backslashreplace")
    _render(folder / "report.html", title=page.title, sections=[section], failures={})


def write_section(results: Results, view: ModuleType, png: bool = False) -> Section:
    """Write all that derives from one run. `view` is its experiment's view.py."""
    folder, page = results.folder, _page(results, view)
    section = Section(results, page, _summary(results, page), {})
    _write(folder, section, "summary.txt" if len(results.labels) == 1 else "compare.txt", png)
    if len(results.labels) > 1:
        _render(folder / "compare.md", results=results, page=page)
        write_json(folder / "compare.json", verdicts.as_json(results))
    return section


def write_bisection(folder: Path, record: Bisection, ends: Results, png: bool = False) -> str:
    page = bisect.page(record, ends)
    section = Section(ends, page, bisect.summary(record, ends, page), {})
    _write(folder, section, "bisect.txt", png)
    return section.summary


def _render(path: Path, **values: object) -> None:
    """Fill in the template that has the file's name."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=jinja2.select_autoescape(),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["md"] = verdicts.as_markdown
    helpers = {"context": context, "verdicts": verdicts, "plain": msgspec.to_builtins}
    content = templates.get_template(path.name).render(values | helpers)
    path.write_text(content, encoding="utf-8", errors="backslashreplace")


def write_suite(folder: Path, sections: Sequence[Section], suite: Suite) -> str:
    """One report over several runs. Returns its summary."""
    _render(folder / "report.html", title="pin_bench", sections=sections, failures=suite.failures)
    if len(sections[0].results.labels) > 1:
        markdown = [(one.results.folder / "compare.md").read_text("utf-8") for one in sections]
        (folder / "compare.md").write_text("\n".join(markdown), "utf-8")
        each = [verdicts.as_json(one.results) for one in sections]
        write_json(folder / "compare.json", {"gate": suite.gate, "experiments": each})
    parts = [text.wrap(context.subtitle(sections[0].results))]
    for section in sections:
        lines = [*context.cautions(section.results), *section.page.findings[:FINDINGS_SHOWN]]
        lines += [gate.message] if (gate := section.results.run.gate) else []
        parts.append(f"{section.results.run.experiment}\n{text.bullets(lines)}")
    return "\n\n".join(parts) + "\n"
