"""Running a user's pgbench script, on data that is the same for every turn."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.measure import files, pgbench
from pin_bench.measure.experiment import Purpose, Turn
from pin_bench.measure.setup import WithSetup
from pin_bench.servers.disk import require_disk
from pin_bench.values import FILE, choice, option

if TYPE_CHECKING:
    from pin_bench.measure.schema import Schema
    from pin_bench.servers.base import Server, Session
    from pin_bench.servers.cluster import Cluster

WORKLOAD = "script"
FACTS = ("latency_p50_ns", "latency_p99_ns", "wrote")
# A restart or a copy ends in a checkpoint, so a short run would write little but page images.
SETTINGS = {"full_page_writes": "off"}

TRIAL_SECONDS = 0.1
MAX_WARM_UP_SECONDS = 5
LOGGED_TRANSACTIONS = 200_000  # in a run with more, latencies are a random sample of this size

COPY = "pin_bench_copy"
NEXT_XID = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
HINTS = {
    r"relation .* does not exist": "To create its tables, add --setup FILE.",
    r"pipeline mode with the simple": "Add --protocol prepared.",
}


@dataclass
class Scripts:
    named: dict[str, files.SqlFile]
    protocol: str
    seconds: float
    _patience: float = math.inf
    _schemas: dict[Server, Schema] = field(default_factory=dict)
    _unchanged: set[Server] = field(default_factory=set)  # those whose copy is still as made

    @property
    def parameters(self) -> dict[str, int | str]:
        if not self.named:
            return {}
        own = files.parameters("script", self.named) | {"protocol": self.protocol}
        return own | pgbench.parameters(self.seconds)

    @property
    def warm_up_seconds(self) -> float:
        return min(self.seconds, MAX_WARM_UP_SECONDS)

    @contextmanager
    def _in_a_copy(self, server: Server) -> Iterator[None]:
        """Point a throwaway cluster's new connections at an unchanged copy of its database."""
        if not server.throwaway:
            yield
            return
        cluster = cast("Cluster", server)
        original = cluster.database
        if server not in self._unchanged:
            # The one way that 14 has, and the quicker for much data.
            strategy = "STRATEGY FILE_COPY" if server.info["version_num"] >= 150000 else ""
            with server.explained("copying its data"), server.connect() as connection:
                connection.execute(f"DROP DATABASE IF EXISTS {COPY} WITH (FORCE)")
                ((size,),) = connection.execute("SELECT pg_database_size(current_database())")
                require_disk(server, size, "free some, or move TMPDIR")
                connection.execute(f"CREATE DATABASE {COPY} TEMPLATE {original} {strategy}")
            self._unchanged.add(server)
        cluster.database = COPY
        try:
            yield
        finally:
            cluster.database = original

    def _load(self, server: Server, name: str, clients: int) -> pgbench.Load:
        with self._schemas[server].enter(server.connect(), {}) as connection:
            ((path,),) = connection.execute("SHOW search_path")
        # pgbench would stall on a flood of notices, which nobody reads until it ends.
        settings = {"search_path": path, "client_min_messages": "error"}
        settings |= pgbench.warm_start(server, self.seconds)
        file = self.named[name]
        return pgbench.Load(
            file.sql, clients, self.seconds, settings, self.protocol, file.path, self._patience
        )

    def _run(
        self, server: Server, load: pgbench.Load, seed: int
    ) -> tuple[pgbench.Throughput, bool]:
        """Also says whether anything wrote meanwhile."""
        doing = f"running {load.source}"
        with server.explained(doing), server.connect() as watcher:
            before = watcher.execute(NEXT_XID).fetchall()
            try:
                done = pgbench.run(self._schemas[server], watcher, load, seed, doing)
            except BenchError as error:
                hints = [hint for sign, hint in HINTS.items() if re.search(sign, str(error))]
                raise BenchError("\n".join([str(error), *hints])) from error
            if wrote := watcher.execute(NEXT_XID).fetchall() != before:
                self._unchanged.discard(server)
        return done, wrote

    def prepare(self, schemas: Sequence[Schema], seconds: float) -> None:
        """Try each script, so that a fault shows early. `seconds` is the run's time limit."""
        self._patience = seconds
        for schema in schemas if self.named else ():
            server = schema.server
            self._schemas[server] = schema
            with server.explained("preparing"):
                schema.create()
            for name, file in self.named.items():
                say(f"Trying {file.path} on server {server.label}")
                with self._in_a_copy(server):
                    self._run(
                        server, replace(self._load(server, name, 1), seconds=TRIAL_SECONDS), 0
                    )

    def measure(self, session: Session, name: str, clients: int, seed: int) -> Turn:
        """The session's own connection stays unused, since it would prevent a copy."""
        server = session.server
        load = self._load(server, name, clients)
        is_cold = server.throwaway and server not in self._unchanged
        with self._in_a_copy(server):
            if is_cold or name not in session.state:
                # Another seed, or it would cache the very rows that the timed run asks for.
                warm_up = replace(load, seconds=self.warm_up_seconds)
                done, _ = self._run(server, warm_up, seed + 1)
                session.state[name] = 1e9 / done.ns_per_transaction / clients
            expected = session.state[name] * clients * self.seconds
            load = replace(load, logged=min(1, LOGGED_TRANSACTIONS / expected))
            done, wrote = self._run(server, load, seed)

        values = [*(pgbench.percentile(done.latencies, share) for share in (50, 99)), float(wrote)]
        facts = dict(zip(FACTS, values, strict=True))
        return Turn([done.ns_per_transaction], done.transactions, facts, done.waits)


@dataclass(kw_only=True)
class WithScripts(WithSetup):
    """A mixin for an Experiment."""

    script: list[Path] | None = option(
        FILE,
        "a pgbench script of your own, or a folder of them; may be repeated. Each gets its "
        "throughput and latency at every count of --clients",
        repeated=True,
    )
    protocol: str = option(
        choice(("simple", "extended", "prepared")),
        "how --script sends its SQL: simple, extended or prepared (default: simple, as in pgbench)",
        "simple",
    )

    def plan_scripts(self, purpose: Purpose, seconds: float) -> Scripts:
        if self.script:
            self.require_consent(purpose, "--script")
        elif self.protocol != "simple":
            raise BenchError("--protocol is for your own script; add --script FILE")
        named = files.read_named(self.script or (), (".sql", ".pgbench"), but=self.setup)
        for path, sql in named.values():
            lines = re.sub(r"\\\r?\n", "", sql).splitlines()
            if all(line.strip()[:1] in ("", "\\") or line.strip()[:2] == "--" for line in lines):
                raise BenchError(f"{path} has no SQL, so the server would have nothing to do")
        return Scripts(named, self.protocol, seconds)
