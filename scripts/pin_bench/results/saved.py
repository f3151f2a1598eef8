"""Comparing result folders that were measured at different times."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from pin_bench.errors import BenchError
from pin_bench.results import folders
from pin_bench.results.record import FORMAT_VERSION, Skipped
from pin_bench.results.recorder import Recorder
from pin_bench.results.tables import Results

# The size of a working set can shrink to fit a server, and two sizes are not the same work.
FACTS_THAT_MUST_MATCH = ("pages",)


def _cells(results: Results, wanted: Mapping[str, Collection[object]]) -> pd.DataFrame:
    cells = results.samples[results.keys].drop_duplicates()
    for key in wanted.keys() & set(results.keys):
        cells = cells[cells[key].isin(wanted[key])]
    return cells


def _check_comparable(runs: Sequence[Results]) -> None:
    for results in runs:
        if len(results.labels) > 1:
            raise BenchError(f"{results.folder} is itself a comparison; use `report` on it")
        if results.run.experiment != runs[0].run.experiment:
            raise BenchError(f"{results.folder} and {runs[0].folder} are of different experiments")


def _check_equal_work(runs: Sequence[Results], cells: pd.DataFrame) -> None:
    def work(results: Results) -> dict[str, object]:
        table = cells.merge(results.table)
        facts = [name for name in FACTS_THAT_MUST_MATCH if name in results.run.columns.facts]
        return {**{name: list(map(int, table[name])) for name in facts}, **results.run.parameters}

    base = work(runs[0])
    for results, other in zip(runs, map(work, runs), strict=True):
        if names := [name for name in base | other if base.get(name) != other.get(name)]:
            raise BenchError(
                f"{runs[0].folder} and {results.folder} did different work: they differ in "
                f"{', '.join(names)}; run them with the same options and pool size"
            )


def join(
    runs: Mapping[str, Results],
    wanted: Mapping[str, Collection[object]],
    out: Path | None,
    **asked: object,
) -> Results:
    """Put runs, by their new labels, into a new folder that is marked as unpaired.

    `wanted` narrows the cells by their keys, and `asked` sets fields of the new Run.
    """
    first, *_ = each = list(runs.values())
    _check_comparable(each)
    cells = pd.concat(_cells(results, wanted) for results in each)
    seen = cells.groupby(first.keys, sort=False).size()
    common = seen[seen == len(each)].index.to_frame(index=False)
    if common.empty:
        raise BenchError("the folders have no cell in common; run them with the same options")
    _check_equal_work(each, common)

    left_out = seen[seen < len(each)].index.to_frame(index=False).to_dict("records")
    run = replace(
        first.run,
        format_version=FORMAT_VERSION,
        cells=list(common.itertuples(index=False, name=None)),
        skipped=[
            Skipped(" ".join(f"{k}={v}" for k, v in cell.items()), "not in every folder")
            for cell in left_out
        ],
        servers=[
            replace(
                one.servers[0],
                label=label,
                machine=one.run.machine,
                command=one.run.command,
                status=one.run.status,
            )
            for label, one in runs.items()
        ],
        paired=False,
        stopped_by=None,
        seconds=None,
        **asked,
    )

    recorder = Recorder(folders.new_folder(out, "compare"), run)
    for label, one in runs.items():
        samples = one.samples.merge(common).assign(server=label)[run.columns.of_samples]
        waits = [(label, w.cell, w.event, w.sightings) for w in one.run.waits]
        recorder.add(
            list(samples.itertuples(index=False, name=None)),
            [wait for wait in waits if wait[1] in run.cells],
        )
    return recorder.finish()
