"""A profile as plain text and as a flame graph."""

from pathlib import Path

import msgspec
import pandas as pd

from pin_bench.output import context, flame, plots, text
from pin_bench.results.record import Profile

FUNCTIONS_SHOWN = 18
NAME_WIDTH = 40
FOLDED_OPS = 1000  # viewers of folded stacks want whole numbers


def _table(costs: pd.DataFrame, labels: list[str]) -> str:
    """Functions by cost, or by how much it changed; the small ones are summed in one line."""
    table = costs.pivot(index="function", columns="server", values="per_op")
    table = table.reindex(columns=labels).fillna(0)
    if len(labels) == 2:
        header = ["base", "new", "change"]
        table = table.set_axis(header[:2], axis="columns")
        table["change"] = table["new"] - table["base"]
    else:
        header = ["for an op", "%"]
        table = table.set_axis(header[:1], axis="columns")
        table["%"] = 100 * table["for an op"] / table["for an op"].sum()

    size = pd.DataFrame({"change": table[header[-1]].abs().round(1), "cost": table[header[0]]})
    size = size[table.abs().max(axis="columns") >= 0.5]
    shown = table.loc[size.sort_values(["change", "cost"], ascending=False).index[:FUNCTIONS_SHOWN]]
    shown.loc["(others)"] = table.drop(shown.index).sum()
    shown.loc["total"] = table.sum()
    rows = [
        [name[:NAME_WIDTH], *(f"{round(value, 1) + 0:.1f}" for value in values)]
        for name, *values in shown.itertuples()
    ]
    return text.table(["function", *header], rows, left=1)


def write_profile(folder: Path, png: bool = False) -> str:
    run = msgspec.json.decode((folder / "profile.json").read_bytes(), type=Profile)
    costs = pd.read_csv(folder / "profile.csv", dtype={"server": str}, keep_default_na=False)
    labels = [server.label for server in run.servers]

    roles = [" (base)", " (new)"] if len(labels) == 2 else [""]
    heading = [
        text.wrap(f"{server.label}{role}: {context.server_line(server)}", "  ")
        for server, role in zip(run.servers, roles, strict=True)
    ]
    parts = ["pin_bench profile", "\n".join([*heading, text.wrap(run.cell)])]
    if differences := context.differences(run.servers):
        parts.append(f"The servers differ in:\n{text.bullets(differences)}")
    for unit, rows in costs.groupby("unit"):
        parts.append(f"{unit} for an op, each function's own\n{_table(rows, labels)}")
    if run.no_perf:
        parts.append(text.wrap(f"Instructions only: {run.no_perf}."))
    parts.append(f"To reproduce:\n{text.wrap_command(run.command)}")

    names = dict.fromkeys(map(context.server_name, run.servers))
    plots.save(flame.draw(run.stacks, [" / ".join(names), run.cell]), folder / "flame.svg", png)
    for number, stacks in enumerate(run.stacks.values(), 1):
        lines = (f"{stack} {round(FOLDED_OPS * cost)}\n" for stack, cost in stacks.items())
        (folder / f"stacks-{number}.folded").write_text("".join(lines))

    summary = "\n\n".join(parts) + "\n"
    (folder / "profile.txt").write_text(summary, encoding="utf-8", errors="backslashreplace")
    return summary
