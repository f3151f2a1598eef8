"""From the one argument that names a server, to an installation or an address."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pin_bench.console import say
from pin_bench.errors import BenchError, public_setting, redact
from pin_bench.servers import source
from pin_bench.servers.conda import DEFAULT_MAJOR, MAJOR_VERSIONS, conda_prefix
from pin_bench.servers.debian import debian_source
from pin_bench.servers.existing import is_connection_string, public_form
from pin_bench.servers.installation import Installation
from pin_bench.servers.spec import SERVER_HELP, ServerSpec


@dataclass(frozen=True)
class Target:
    """A server to be measured, not yet running."""

    label: str
    where: Installation | str = field(repr=False)  # a str is a connection string
    settings: Mapping[str, str] = field(default_factory=dict)
    extra_sources: Sequence[Path] = ()  # files to build into the extension
    origin: dict[str, Any] = field(default_factory=dict)
    in_series: bool = False


def released(major: int) -> Installation:
    if major not in MAJOR_VERSIONS:
        raise BenchError(
            f"versions {MAJOR_VERSIONS[0]} to {MAJOR_VERSIONS[-1]} can be installed on demand, "
            f"not {major}; for a later one pass its source tree or install prefix"
        )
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
                return Target(str(found.major), found)
            why = f"{found.version} on PATH {found.defect()}"
    newest = released(DEFAULT_MAJOR)
    say(f"Using {newest.version} from the cache: {why}")
    return Target(str(newest.major), newest)


def _installation(name: str, spec: ServerSpec) -> Installation:
    name = os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)
    match = re.fullmatch(r"(?:pg|postgres(?:ql)?)?[ -]?(\d+)", name, re.IGNORECASE)
    if match and (name.isdigit() or not Path(name).exists()):
        return released(int(match[1]))
    if match := re.fullmatch(r"debian:(\d+)", name, re.IGNORECASE):
        return source.build(debian_source(int(match[1])), None, spec.configure, spec.changes)

    path = Path(name).absolute()
    if source.is_source_tree(path):
        return source.build(path, None, spec.configure, spec.changes)
    for pg_config in (path / "bin/pg_config", path / "pg_config", path):
        if pg_config.is_file() and pg_config.name.startswith("pg_config"):
            return Installation(pg_config)
    # Both a path and a revision may have an @ of their own.
    for at in re.finditer("@", name):
        tree = Path(name[: at.start()])
        if source.is_source_tree(tree):
            return source.build(tree, name[at.end() :], spec.configure, spec.changes)
    raise BenchError(f"{name!r} names no server; give {SERVER_HELP}")


def _find(spec: ServerSpec) -> Target:
    if spec.name is None:
        return _default()
    name = spec.name.strip()
    if is_connection_string(name):
        return Target(public_form(name), name)
    installation = _installation(name, spec)
    if defect := installation.defect():
        raise BenchError(f"{installation.version} at {name} {defect}")
    return Target(name, installation)


def distinct_labels(labels: Sequence[str]) -> list[str]:
    """Labels that differ, and that no spreadsheet takes for a formula."""
    result: list[str] = []
    for position, label in enumerate(labels, 1):
        label = "".join(c if c.isprintable() else " " for c in redact(label))
        label = " ".join(label.split())
        if label.startswith(("=", "+", "-", "@")):
            label = f"./{label}"
        result.append(f"{label} #{position}" if label in result else label)
    return result


def resolve(specs: Sequence[ServerSpec | Target | str | None]) -> list[Target]:
    """Find, install or build each server. None names the default one."""
    wanted = [s if isinstance(s, ServerSpec | Target) else ServerSpec(s) for s in specs]
    targets = []
    for spec in wanted:
        if isinstance(spec, Target):
            targets.append(spec)
            continue
        found = _find(spec)
        own = [
            f"{name}={public_setting(name, value)}"
            for name, value in spec.settings.items()
            if any(other.settings.get(name) != value for other in wanted)
        ]
        label = " ".join([spec.label or found.label, *own])
        targets.append(Target(label, found.where, spec.settings, spec.extra_sources))

    labels = distinct_labels([target.label for target in targets])
    return [replace(target, label=label) for target, label in zip(targets, labels, strict=True)]
