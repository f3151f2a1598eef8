"""From the one argument that names a server, to running servers."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from pin_bench.cli.options import SERVER_HELP, Setting
from pin_bench.console import say
from pin_bench.errors import BenchError, redact
from pin_bench.servers import source
from pin_bench.servers.base import Server
from pin_bench.servers.cluster import Cluster
from pin_bench.servers.conda import MAJOR_VERSIONS, conda_prefix
from pin_bench.servers.debian import debian_source
from pin_bench.servers.existing import ExistingServer, is_connection_string, public_form
from pin_bench.servers.extension import install_with_extension
from pin_bench.servers.host import scratch_dir
from pin_bench.servers.installation import Installation


@dataclass(frozen=True)
class Target:
    """A server to be measured, not yet running."""

    label: str
    where: Installation | str = field(repr=False)  # a str is a connection string
    settings: Mapping[str, str] = field(default_factory=dict)
    extra_sources: Sequence[Path] = ()  # files to build into the extension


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
    newest = released(MAJOR_VERSIONS[-1])
    say(f"Using {newest.version} from the cache: {why}")
    return Target(str(newest.major), newest)


def _installation(name: str) -> Installation:
    name = os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)
    match = re.fullmatch(r"(?:pg|postgres(?:ql)?)?[ -]?(\d+)", name, re.IGNORECASE)
    if match and (name.isdigit() or not Path(name).exists()):
        return released(int(match[1]))
    if match := re.fullmatch(r"debian:(\d+)", name, re.IGNORECASE):
        return source.build(debian_source(int(match[1])))

    path = Path(name).absolute()
    if source.is_source_tree(path):
        return source.build(path)
    for pg_config in (path / "bin/pg_config", path / "pg_config", path):
        if pg_config.is_file() and pg_config.name.startswith("pg_config"):
            return Installation(pg_config)
    # Both a path and a revision may have an @ of their own.
    for at in re.finditer("@", name):
        tree = Path(name[: at.start()])
        if source.is_source_tree(tree):
            return source.build(tree, name[at.end() :])
    raise BenchError(f"{name!r} names no server; give {SERVER_HELP}")


def _resolve(name: str | Target | None) -> Target:
    if isinstance(name, Target):
        return name
    if name is None:
        return _default()
    name = name.strip()
    if is_connection_string(name):
        return Target(public_form(name), name)
    installation = _installation(name)
    if defect := installation.defect():
        raise BenchError(f"{installation.version} at {name} {defect}")
    return Target(name, installation)


def distinct_labels(labels: Sequence[str]) -> list[str]:
    """Labels that differ, and that no spreadsheet takes for a formula."""
    result: list[str] = []
    for position, label in enumerate(labels, 1):
        label = " ".join(redact(label).encode(errors="replace").decode().split())
        if label.startswith(("=", "+", "-", "@")):
            label = f"./{label}"
        result.append(f"{label} #{position}" if label in result else label)
    return result


def resolve(names: Sequence[str | Target | None], settings: Sequence[Setting] = ()) -> list[Target]:
    """Find, install or build each server. None names the default one."""
    for setting in settings:
        if setting.position is not None and not 1 <= setting.position <= len(names):
            raise BenchError(f"--set {setting.position}:... names none of {len(names)} server(s)")

    targets = []
    for position, name in enumerate(names, 1):
        target = _resolve(name)
        shared = {s.name: s.value for s in settings if s.position is None}
        own = {s.name: s.value for s in settings if s.position == position}
        label = " ".join([target.label, *(f"{name}={value}" for name, value in own.items())])
        targets.append(replace(target, label=label, settings={**target.settings, **shared, **own}))

    labels = distinct_labels([target.label for target in targets])
    return [replace(target, label=label) for target, label in zip(targets, labels, strict=True)]


class Launcher:
    """Starts servers for targets. Its stack stops them, and removes their files."""

    def __init__(self, targets: Sequence[Target], stack: ExitStack) -> None:
        self._targets = targets
        self._stack = stack
        self._copies: dict[str, tuple[Installation, Path]] = {}
        self._clusters_made = 0
        for target in targets:
            if isinstance(target.where, Installation):
                folder = stack.enter_context(scratch_dir())
                copy = install_with_extension(target.where, folder, target.extra_sources)
                self._copies[target.label] = copy, folder

    def _create(self, target: Target, needs: Mapping[str, str]) -> Server:
        if isinstance(target.where, str):
            return ExistingServer(target.label, target.where, target.settings)
        copy, folder = self._copies[target.label]
        self._clusters_made += 1
        place = folder / f"c{self._clusters_made}"
        cluster = Cluster(target.label, copy, place, {**needs, **target.settings})
        self._stack.callback(cluster.close)
        return cluster

    def start(self, needs: Mapping[str, str]) -> list[Server]:
        """One server for each target. Throwaway ones get the settings in `needs`."""
        servers = [self._create(target, needs) for target in self._targets]
        clusters = [server for server in servers if isinstance(server, Cluster)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(Cluster.initdb, clusters))
        for cluster in clusters:
            cluster.start()
            with cluster.explained("creating the extension"), cluster.connect() as connection:
                connection.execute("CREATE EXTENSION pin_bench")
        for server in servers:
            server.recorded_settings.update(*(other.settings for other in servers))
            self._stack.enter_context(server.cleanup)
        return servers


@contextmanager
def running(
    names: Sequence[str | Target | None], settings: Mapping[str, str] | None = None
) -> Iterator[list[Server]]:
    """The named servers, up and with the extension created."""
    with ExitStack() as stack:
        yield Launcher(resolve(names), stack).start(settings or {})
