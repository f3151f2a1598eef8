"""From the one argument that names a server, to an installation or an address."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from pin_bench.console import say
from pin_bench.errors import BenchError, public_setting, redact
from pin_bench.servers import snapshots
from pin_bench.servers.conda import DEFAULT_MAJOR, conda_prefix
from pin_bench.servers.existing import is_connection_string, public_form
from pin_bench.servers.faults import blaming
from pin_bench.servers.history import as_path
from pin_bench.servers.installation import Installation, find_pg_config, require_supported
from pin_bench.servers.recipe import Recipe
from pin_bench.servers.series import expand
from pin_bench.servers.source import Source, build_snapshot, names_source, take_source
from pin_bench.servers.spec import SERVER_HELP, Patch, ServerSpec


@dataclass(frozen=True)
class Target:
    """A server to be measured: found or built, and not yet running.

    `origin` has those of these keys that apply: `tree`, `commit`, `dirty`, `subject`, `patch`,
    `build`, and `name`, the one argument that gives this very server again.
    """

    label: str
    where: Installation | str = field(repr=False)  # a str is a connection string
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    extra_sources: Sequence[Path] = ()  # files to build into the extension
    origin: dict[str, Any] = field(default_factory=dict)
    in_series: bool = False  # from a range or from patches, or their base


def released(major: int) -> Installation:
    require_supported(major)
    return Installation(conda_prefix("postgresql", str(major)) / "bin/pg_config")


def _default() -> Target:
    why = "there is no pg_config on PATH"
    if pg_config := shutil.which("pg_config"):
        try:
            found = Installation(Path(pg_config))
        except BenchError:
            why = f"{pg_config} does not run"
        else:
            if found.defect() is None:
                say(f"Using {found.version}, from {pg_config}")
                return Target(str(found.major), found, origin={"name": str(found.bin)})
            why = f"{found.version} on PATH {found.defect()}"
    fallback = released(DEFAULT_MAJOR)
    say(f"Using {fallback.version} from the cache: {why}")
    return Target(str(DEFAULT_MAJOR), fallback, origin={"name": str(DEFAULT_MAJOR)})


def _ready_made(name: str | None) -> Target:
    if name is None:
        return _default()
    if is_connection_string(name):
        return Target(public_form(name), name, origin={"name": public_form(name)})
    match = re.fullmatch(r"(?:pg|postgres(?:ql)?)?[ -]?(\d+)", name, re.IGNORECASE)
    if match and (name.isdigit() or not Path(name).exists()):
        return Target(name, released(int(match[1])), origin={"name": match[1]})

    if pg_config := find_pg_config(as_path(name)):
        return Target(name, Installation(pg_config), origin={"name": str(as_path(name))})
    raise BenchError(f"{name!r} names no server; give {SERVER_HELP}")


def _recipe(spec: ServerSpec) -> Recipe:
    return Recipe(spec.cc, spec.cflags, tuple(spec.configure))


def _find(spec: ServerSpec, sources: dict[tuple[str | Patch, ...], Source]) -> Target | Source:
    """All that can be done without building. A tree is read once, however many servers use it."""
    name = None if spec.name is None else spec.name.strip()
    if name is None or not names_source(name):
        if options := _recipe(spec).options():
            shown = public_form(name) if name and is_connection_string(name) else name
            raise BenchError(
                f"{options[0]} is for a source tree, and {shown or 'the default server'} is "
                "built already; name a tree, or give the option to the Nth server alone"
            )
        return _ready_made(name)

    _recipe(spec).identity()
    steps: tuple[str | Patch, ...] = (name,)
    if steps not in sources:
        sources[steps] = take_source(name)
    for patch in spec.patches:
        below, steps = sources[steps], (*steps, patch)
        if steps not in sources:
            sources[steps] = below.patched(patch)
    source = sources[steps]
    if spec.changes:
        origin = {key: value for key, value in source.origin.items() if key != "name"}
        return Source(snapshots.with_changes(source.snapshot, spec.changes), origin)
    return source


def _traits(spec: ServerSpec | Target) -> dict[tuple[str, str], str]:
    """Its settings and build options, each with the words for it in a label."""
    traits = {(k, v): f"{k}={public_setting(k, v)}" for k, v in spec.settings.items()}
    options = _recipe(spec).options() if isinstance(spec, ServerSpec) else []
    return traits | {(option, ""): option for option in options}


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def distinct_labels(labels: Sequence[str]) -> list[str]:
    """Labels that differ, that can be printed, and that no spreadsheet takes for a formula."""
    result: list[str] = []
    for position, label in enumerate(labels, 1):
        label = _one_line(redact(label))
        if label.startswith(("=", "+", "-", "@")):
            label = f"./{label}"
        while label in result:
            label += f" #{position}"
        result.append(label)
    return result


def _label(spec: ServerSpec | Target, found: Target | Source, shared: set[tuple[str, str]]) -> str:
    if isinstance(spec, Target):
        return spec.label
    name = spec.label or (found.label if isinstance(found, Target) else spec.name or "")
    return " ".join([name, *(words for key, words in _traits(spec).items() if key not in shared)])


def _target(spec: ServerSpec, found: Target | Source, label: str) -> Target:
    if isinstance(found, Source):
        with blaming(label):
            built = build_snapshot(label, found.snapshot, _recipe(spec), spec.contrib)
        how = " ".join(_recipe(spec).options() + ["with contrib"] * spec.contrib)
        origin = found.origin | ({"build": how} if how else {})
        origin |= {key: _one_line(origin[key]) for key in origin.keys() & {"subject", "patch"}}
        found = Target(label, built, origin=origin)
    if isinstance(found.where, Installation) and (defect := found.where.defect()):
        raise BenchError(f"{found.where.version} at {label} {defect}")
    return Target(
        label, found.where, spec.settings, spec.extra_sources, found.origin, spec.in_series
    )


def _resolve(specs: Sequence[ServerSpec | Target]) -> list[Target]:
    sources: dict[tuple[str | Patch, ...], Source] = {}
    found = [(s, s if isinstance(s, Target) else _find(s, sources)) for s in specs]
    shared = {key for s in specs for key in _traits(s) if all(key in _traits(o) for o in specs)}
    labels = distinct_labels([_label(spec, one, shared) for spec, one in found])
    return [
        replace(spec, label=label) if isinstance(spec, Target) else _target(spec, one, label)
        for (spec, one), label in zip(found, labels, strict=True)
    ]


def resolve(specs: Sequence[ServerSpec | Target | str | None]) -> list[Target]:
    """Find, install or build each server. None names the default one; a Target stays as it is."""
    expanded: list[ServerSpec | Target] = []
    for are_targets, group in groupby(specs, lambda spec: isinstance(spec, Target)):
        run: list[Any] = [ServerSpec(s) if s is None or isinstance(s, str) else s for s in group]
        expanded += run if are_targets else expand(run)
    return snapshots.repairing(lambda: _resolve(expanded))
