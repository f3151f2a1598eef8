"""One run from end to end: servers, scheduler, result folder."""

import secrets
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from pin_bench.console import progress, say
from pin_bench.errors import BenchError
from pin_bench.measure import callgrind
from pin_bench.measure.command import command_line, server_names
from pin_bench.measure.experiment import (
    Cell,
    Experiment,
    Plan,
    Preparation,
    Purpose,
    describe,
    name_of,
)
from pin_bench.measure.scheduler import Budget, Goal, Scheduler, precision_goal
from pin_bench.measure.sizing import GATE_TIME_FACTOR, Judging, Sizing
from pin_bench.results import folders, gate
from pin_bench.results.record import (
    CellValues,
    Columns,
    Machine,
    Metric,
    Run,
    ServerRecord,
    Skipped,
)
from pin_bench.results.recorder import Recorder
from pin_bench.results.tables import Results
from pin_bench.servers.base import Server
from pin_bench.servers.existing import is_connection_string
from pin_bench.servers.launcher import Launcher
from pin_bench.servers.machine import describe_machine
from pin_bench.servers.series import expand
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import Target, resolve


@dataclass(frozen=True)
class Request:
    """All that is asked of one run."""

    experiment: Experiment[Any]
    servers: Sequence[ServerSpec]
    sizing: Sizing
    judging: Judging
    out: Path | None = None
    goal: Goal | None = None  # by default the gate's, or else the precision's
    words: Sequence[str] | None = None  # that name the experiment and servers, if not the usual
    only: CellValues | None = None  # the one of the experiment's cells to measure


class Unfinished(Exception):
    """A run ended early, and its folder holds what it had taken."""

    def __init__(self, results: Results, cause: BaseException) -> None:
        super().__init__(f"{cause}\nThe samples taken so far are kept in {results.folder}")
        self.results = results
        self.cause = cause


def purpose_of(specs: Sequence[ServerSpec], profiling: bool = False) -> Purpose:
    return Purpose(
        servers=len(specs),
        throwaway=not any(is_connection_string((spec.name or "").strip()) for spec in specs),
        settings={
            name: [other.settings[name] for other in specs if name in other.settings]
            for spec in specs
            for name in spec.settings
        },
        profiling=profiling,
    )


def plan_for(experiment: Experiment[Any], specs: Sequence[ServerSpec], metric: Metric) -> Plan[Any]:
    purpose = replace(purpose_of(specs), counting=metric == "instructions")
    if purpose.counting:
        callgrind.require(experiment, purpose, "--metric instructions")
    return experiment.plan(purpose)


def start_servers(
    experiment: Experiment[Any], plan: Plan[Any], launcher: Launcher, seconds: float
) -> tuple[dict[Cell, list[Server]], Preparation]:
    """For each cell that can be measured, a running and prepared server of each target."""
    by_needs = defaultdict(list)
    for cell in plan.cells:
        by_needs[frozenset(plan.settings(cell).items())].append(cell)

    servers: dict[Cell, list[Server]] = {}
    whole = Preparation()
    for needs, cells in by_needs.items():
        started = launcher.start(dict(needs))
        prepared = experiment.prepare(started, cells, seconds)
        servers |= {cell: started for cell in cells if cell not in prepared.skipped}
        whole.skipped |= prepared.skipped
        whole.turns |= prepared.turns
        whole.details |= prepared.details
        whole.setup_seconds += prepared.setup_seconds

    if not servers:
        raise BenchError(f"no cell can be measured: {'; '.join(sorted({*whole.skipped.values()}))}")
    return servers, whole


def with_contrib(specs: Sequence[ServerSpec], plan: Plan[Any]) -> list[ServerSpec]:
    """All source trees or none, since a workspace is quickest when its builds are alike."""
    preloads = any(
        value.strip() and name.lower().endswith("_preload_libraries")
        for spec in specs
        for name, value in spec.settings.items()
    )
    return [replace(spec, contrib=spec.contrib or plan.contrib or preloads) for spec in specs]


def server_records(
    specs: Sequence[ServerSpec], targets: Sequence[Target], servers: Sequence[Server]
) -> list[ServerRecord]:
    described = [
        {
            "label": server.label,
            "restarted": server.throwaway,
            "origin": target.origin,
            "follows": servers[index - 1].label if spec.is_step and index else None,
            "lto": None if isinstance(target.where, str) else target.where.uses_lto(),
        }
        | server.info
        for index, (spec, target, server) in enumerate(zip(specs, targets, servers, strict=True))
    ]
    return msgspec.convert(described, list[ServerRecord])


def machine_record() -> Machine:
    return msgspec.convert(describe_machine(), Machine)


def columns_of(experiment: Experiment[Any], metric: Metric = "time") -> Columns:
    types = get_type_hints(experiment.cell_type)
    return Columns(
        keys={name: "text" if kind is str else "number" for name, kind in types.items()},
        facts=list(experiment.facts) if metric == "time" else [],  # some are times
        axis=experiment.axis,
        table_file=experiment.table_file,
        metric=metric,
    )


def _words(request: Request, specs: Sequence[ServerSpec], targets: Sequence[Target]) -> list[str]:
    name, servers = name_of(request.experiment), server_names(request.servers, specs, targets)
    if len(targets) > 1:
        head = ["compare", *servers, *(["--experiment", name] if name != "sweep" else [])]
    else:
        head = [name, *(["--server", *servers] if request.servers[0].name else [])]
    return [*head, *request.experiment.words()]


def _goal(request: Request) -> Goal:
    if request.goal is not None:
        return request.goal
    if request.judging.fail_above is not None:
        return Goal("gate", gate.open_cells, sequential=True)
    return precision_goal(request.sizing.precision)


def measure(request: Request) -> Results:
    """Measure into a new result folder."""
    folders.check_unused(request.out)
    experiment = replace(request.experiment)  # one of our own, since it keeps what it prepares
    sizing, judging, goal = request.sizing, request.judging, _goal(request)
    counting = judging.metric == "instructions"
    if sizing.seed is None:
        sizing = replace(sizing, seed=callgrind.SEED if counting else secrets.randbelow(1_000_000))
    specs = expand([replace(spec, position=None) for spec in request.servers])
    plan = plan_for(experiment, specs, judging.metric)
    if request.only is not None:
        plan = replace(plan, cells=[cell for cell in plan.cells if cell == request.only])
    targets = resolve(with_contrib(specs, plan))
    seconds = sizing.time_limit or plan.seconds * (GATE_TIME_FACTOR if goal.sequential else 1)

    with ExitStack() as stack:
        launcher = Launcher(targets, stack)
        budget = Budget(time.monotonic(), seconds, sizing.rounds)
        servers, prepared = start_servers(experiment, plan, launcher, seconds)
        budget = replace(budget, started=budget.started + prepared.setup_seconds)

        run = Run(
            experiment=name_of(experiment),
            command=command_line(
                request.words or _words(request, specs, targets), request.servers, judging, sizing
            ),
            seed=sizing.seed or 0,
            started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            machine=machine_record(),
            servers=server_records(specs, targets, next(iter(servers.values()))),
            columns=columns_of(experiment, judging.metric),
            cells=list(servers),
            skipped=[Skipped(describe(cell), why) for cell, why in prepared.skipped.items()],
            parameters=dict(plan.parameters),
            details=prepared.details,
            single_cpu=experiment.single_cpu,
            precision=sizing.precision,
            margin=judging.margin,
            fail_above=judging.fail_above,
            sequential=goal.sequential and sizing.rounds is None,
        )
        name = "compare" if len(targets) > 1 else run.experiment
        recorder = Recorder(folders.new_folder(request.out, name), run)
        say(f"Measuring {len(run.cells)} cells into {recorder.folder}")

        try:
            with progress() as show:
                kind = callgrind.CountingScheduler if counting else Scheduler
                scheduler = kind(experiment, plan, servers, prepared.turns, recorder)
                run.stopped_by = scheduler.run(goal, budget, show)
        except (KeyboardInterrupt, BenchError) as cause:
            recorder.save("failed" if isinstance(cause, BenchError) else "interrupted")
            if run.samples.rows == 0:
                folders.discard_empty(recorder.folder)
                raise
            raise Unfinished(recorder.results(), cause) from None
        run.seconds = round(time.monotonic() - budget.started, 1)
        return recorder.finish()
