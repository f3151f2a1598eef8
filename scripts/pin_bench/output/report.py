"""Writing a result folder's tables, plots and report, and printing its summary."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import jinja2
import pandas as pd

from pin_bench.console import say
from pin_bench.output import comparison, context, text
from pin_bench.output.page import Page
from pin_bench.results.tables import Results

EXIT_GATE_FAILED = 1


@dataclass
class Section:
    """One run's part of a report."""

    results: Results
    page: Page
    summary: str
    images: dict[str, str]  # SVG, in base 64


def _page(results: Results) -> Page:
    view = import_module(f"pin_bench.experiments.{results.experiment.name()}.view")
    if len(results.labels) == 1:
        page: Page = view.page(results)
    else:
        page = comparison.page(results)
        if hasattr(view, "add_to_comparison"):
            view.add_to_comparison(results, page)
    columns = getattr(view, "full_table", lambda results: results.table)
    page.tables[results.experiment.table_file] = columns(results)
    return page


def _summary(results: Results, page: Page) -> str:
    """The text for the terminal and for a mailing list."""
    run = results.run
    head = [
        text.wrap(f"{server['label']}: {context.server_name(server)}", "  ")
        for server in results.servers
    ]
    rounds = text.counted(results.round_count, "round")
    if "seconds" in run:
        rounds += f" in {run['seconds']:g} s"
    if run.get("stopped_by") == "time limit" and len(results.labels) > 1:
        rounds += f", stopped by the time limit short of {run['precision'] * 100:g}% precision"
    head.append(text.wrap(f"{context.machine_name(results)}{context.work_name(results)}; {rounds}"))

    parts = [page.title, "\n".join(head)]
    if differences := context.differences(results.servers):
        parts.append(f"The servers differ in:\n{text.bullets(differences)}")
    parts += [text.bullets(context.cautions(results)), page.text, text.bullets(page.findings)]
    parts.append(f"To reproduce:\n{text.wrap_command(run['command'])}")
    return "\n\n".join(filter(None, parts)) + "\n"


def _with_warnings(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    """A table travels without its report, so it too must name a misleading build."""
    warnings = {server["label"]: context.build_warning(server) for server in results.servers}
    if not any(warnings.values()):
        return table
    sides = [side for side in ("server", "baseline", "candidate") if side in table]
    if not sides:
        return table.assign(build=warnings[results.labels[0]])
    return table.assign(**{f"{side}_build": table[side].map(warnings) for side in sides})


def write_section(folder: Path, results: Results) -> Section:
    page = _page(results)
    for name, table in page.tables.items():
        page.tables[name] = _with_warnings(results, table)
        page.tables[name].to_csv(folder / name, index=False, float_format="%.10g")

    images = {}
    for name, figure in page.figures.items():
        figure.savefig(folder / f"{name}.svg", metadata={"Date": None, "Creator": None})
        images[name] = base64.b64encode((folder / f"{name}.svg").read_bytes()).decode()

    summary = _summary(results, page)
    name = "summary.txt" if len(results.labels) == 1 else "compare.txt"
    (folder / name).write_text(summary, encoding="utf-8", errors="backslashreplace")
    return Section(results, page, summary, images)


def write_html(
    folder: Path, title: str, sections: Sequence[Section], failures: Mapping[str, str] | None = None
) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    html = templates.get_template("report.html").render(
        title=title, sections=sections, failures=failures or {}, context=context
    )
    (folder / "report.html").write_text(html, encoding="utf-8", errors="backslashreplace")


def present(folder: Path, results: Results, fail_above: float | None = None) -> int:
    """Write and print everything, and return the exit code."""
    section = write_section(folder, results)
    write_html(folder, section.page.title, [section])
    say(f"Tables, plots and report.html are in {folder}")
    print(f"\n{section.summary}", end="")
    if fail_above is None:
        return 0
    passed, message = comparison.gate(results, fail_above)
    print(f"\n{text.wrap(message)}")
    return 0 if passed else EXIT_GATE_FAILED
