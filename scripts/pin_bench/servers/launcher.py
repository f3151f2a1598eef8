"""From targets to running servers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pin_bench.errors import BenchError, ServerUnusable
from pin_bench.servers.base import Server
from pin_bench.servers.cluster import Cluster
from pin_bench.servers.existing import ExistingServer
from pin_bench.servers.extension import install_with_extension
from pin_bench.servers.faults import blaming
from pin_bench.servers.installation import Installation
from pin_bench.servers.scratch import scratch_dir
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import Target, resolve


def _create_extension(cluster: Cluster) -> None:
    try:
        with cluster.explained("creating the extension"), cluster.connect() as connection:
            connection.execute("CREATE EXTENSION pin_bench")
    except BenchError as error:
        raise ServerUnusable(cluster.label, str(error)) from error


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
                with blaming(target.label):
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
            _create_extension(cluster)
        for server in servers:
            server.recorded_settings.update(*(other.settings for other in servers))
            self._stack.enter_context(server.cleanup)
        return servers


@contextmanager
def running(
    specs: Sequence[ServerSpec | Target | str | None], settings: Mapping[str, str] | None = None
) -> Iterator[list[Server]]:
    """The named servers, up and with the extension created."""
    with ExitStack() as stack:
        yield Launcher(resolve(specs), stack).start(settings or {})
