"""pin_bench from Python: measure, load a result folder, and draw it. See docs/python.md."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pin_bench import experiments
from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.experiments.pins import FEW_PINS
from pin_bench.experiments.refcount.experiment import Refcount
from pin_bench.experiments.sweep.experiment import MAIN_LAYERS, Sweep
from pin_bench.measure import bisect as bisecting
from pin_bench.measure import profiler
from pin_bench.measure.command import command_line
from pin_bench.measure.experiment import Experiment
from pin_bench.measure.runner import Request, Unfinished, measure
from pin_bench.measure.sizing import Judging, Searching, Sizing
from pin_bench.patching import designs, patch
from pin_bench.results import bisection, folders, gate, saved, store
from pin_bench.results.record import Outcome, Suite
from pin_bench.results.tables import Results
from pin_bench.servers.series import expand
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import distinct_labels, resolve

__all__ = ["BenchError", "Judging", "Results", "Searching", "ServerSpec", "Sizing", "Unfinished"]

Server = ServerSpec | str | None
Folder = Path | str

SECONDS_EACH = 12  # for each server, in run_all()


def _spec(server: Server) -> ServerSpec:
    return server if isinstance(server, ServerSpec) else ServerSpec(server)


def _path(folder: Folder | None) -> Path | None:
    return None if folder is None else Path(folder).expanduser()


def run(
    experiment: Experiment[Any],
    server: Server = None,
    sizing: Sizing | None = None,
    out: Folder | None = None,
) -> Results:
    """Measure one server into a new result folder."""
    return measure(Request(experiment, [_spec(server)], sizing or Sizing(), Judging(), _path(out)))


def require_several(specs: Sequence[ServerSpec]) -> None:
    if len(expand(specs)) < 2:
        raise BenchError(
            "compare needs two servers or more, a range such as ~/postgres@master..my-branch, "
            "or a source tree and patches"
        )


def compare(
    experiment: Experiment[Any],
    servers: Sequence[Server],
    sizing: Sizing | None = None,
    judging: Judging | None = None,
    out: Folder | None = None,
) -> Results:
    """Measure servers in paired turns. The first is the baseline, as in a series."""
    specs = list(map(_spec, servers))
    require_several(specs)
    return measure(Request(experiment, specs, sizing or Sizing(), judging or Judging(), _path(out)))


def compare_saved(
    names: Sequence[Folder],
    judging: Judging | None = None,
    only: Mapping[str, Collection[object]] | None = None,
    out: Folder | None = None,
) -> Results:
    """Compare result folders, unpaired. `only` narrows the cells, as {"pins": [1, 8]} does."""
    judging = judging or Judging()
    if judging.metric != "time":
        raise BenchError("saved runs hold times; to count instructions, name the servers")
    labels = distinct_labels(list(map(str, names)))
    return saved.join(
        {label: load(name) for label, name in zip(labels, names, strict=True)},
        only or {},
        _path(out),
        command=command_line(["compare", *map(str, names)], [ServerSpec()], judging),
        margin=judging.margin,
        fail_above=judging.fail_above,
    )


def compare_designs(
    chosen: Refcount,
    source: ServerSpec,
    sizing: Sizing | None = None,
    judging: Judging | None = None,
    out: Folder | None = None,
) -> Results:
    """What compare() does, on a source tree as it is and with each refcount design in it."""
    if chosen.keys:
        raise BenchError("--keys is for the tables alone, and cannot go with --source")
    tree = patch.open_tree(str(source.name))
    stock = replace(source, name=str(tree.path), label="stock")
    specs = [stock] + [
        replace(stock, label=name, changes=patch.changed_files(tree, name))
        for name in chosen.designs or designs.names()
    ]
    sweep = Sweep(
        pins=chosen.pins or list(FEW_PINS),
        patterns=chosen.patterns or ["fifo", "random"],
        layers=list(MAIN_LAYERS),
        shapes=chosen.shapes,
        stride=chosen.stride or 1,
    )
    words = ["refcount", "--source", str(source.name), *chosen.words()]
    return measure(
        Request(sweep, specs, sizing or Sizing(), judging or Judging(), _path(out), words=words)
    )


def bisect(
    experiment: Experiment[Any],
    commits: ServerSpec | str,
    searching: Searching | None = None,
    out: Folder | None = None,
) -> Path:
    """Search TREE@GOOD..BAD, or resume that search, and return the folder with bisect.json."""
    return bisecting.bisect(experiment, _spec(commits), searching or Searching(), _path(out))


def run_all(servers: Sequence[Server], sizing: Sizing, judging: Judging, out: Path) -> Suite:
    """Run every experiment briefly, each into a subfolder of `out`. One may fail alone."""
    specs = list(map(_spec, servers))
    resolve(specs)  # a server that cannot be had is one error, not one for each
    if judging.fail_above is None:
        sizing = replace(sizing, time_limit=sizing.time_limit or SECONDS_EACH * len(specs))
    suite = Suite()
    outcomes: list[Outcome] = []
    for name in experiments.names():
        kind = experiments.named(name)
        if judging.metric == "instructions" and kind.profiled_function is None:
            continue
        try:
            results = measure(Request(kind(**kind.brief), specs, sizing, judging, out / name))
            outcomes += [results.run.gate.outcome] if results.run.gate else []
        except (Unfinished, BenchError) as stop:
            cause = stop.cause if isinstance(stop, Unfinished) else stop
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            say(f"error: {name}: {cause}")
            suite.failures[name] = str(cause)
        finally:
            if folders.is_result_folder(str(out / name)):
                suite.parts.append(name)
            out.mkdir(parents=True, exist_ok=True)
            folders.write_json(out / "run.json", suite)
    if judging.fail_above is not None:
        suite.gate = gate.overall(outcomes + ["inconclusive" for _ in suite.failures])
        folders.write_json(out / "run.json", suite)
    return suite


def profile(
    experiment: Experiment[Any],
    servers: Sequence[Server],
    perf_event: str = "cycles",
    out: Folder | None = None,
) -> Path:
    """Write one cell's cost by server function, as profile.csv in a new folder."""
    return profiler.profile(experiment, list(map(_spec, servers)), perf_event, _path(out))


def load(folder: Folder) -> Results:
    return store.load(Path(folder).expanduser())


def report(folder: Folder, png: bool = False, baseline: str | int | None = None) -> str:
    """Draw a result folder's tables, plots and report.html, and return its summary.

    `baseline` is the label or position of the server to compare the others with.
    """
    # Not at the top: a program that only measures or loads need not wait for matplotlib.
    from pin_bench.output import report

    def section(part: Path) -> report.Section:
        results = load(part) if baseline is None else load(part).against(baseline)
        return report.write_section(results, experiments.view_of(results.run.experiment), png)

    folder = Path(folder).expanduser()
    if bisection.is_bisection(folder):
        if baseline is not None:
            raise BenchError("--baseline is for a comparison, such as one step's folder")
        search = bisection.load(folder)
        if not search.steps:
            raise BenchError(f"{folder} holds no step: its search ended before it finished one")
        return report.write_bisection(folder, search, load(folder / search.steps[0].folder), png)
    record = store.read_record(folder)
    if not isinstance(record, Suite):
        return section(folder).summary
    if not record.parts:
        raise BenchError(f"{folder} holds no samples: its run ended before it took any")
    return report.write_suite(folder, [section(folder / p) for p in record.parts], record)
