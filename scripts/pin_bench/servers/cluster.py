"""A throwaway cluster, on a private socket."""

import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pin_bench.errors import BenchError, ServerUnusable, last_lines
from pin_bench.servers.base import Connection, Server
from pin_bench.servers.faults import blaming
from pin_bench.servers.installation import Installation
from pin_bench.servers.libpq import connect_exactly
from pin_bench.servers.programs import clean_environment, die_with_parent, run_program
from pin_bench.servers.scratch import make_server_dir, server_account
from pin_bench.signals import uninterrupted

START_SECONDS = 120
STOP_SECONDS = 120
POLL_SECONDS = 0.002

# The same on every version, whatever its own defaults. Nothing here outlives the run, and
# nothing may wake up in the middle of a sample.
DEFAULTS = {
    "data_checksums": "on",
    "shared_buffers": "256MB",
    "max_connections": "100",
    "fsync": "off",
    "autovacuum": "off",
    "jit": "off",
    "restart_after_crash": "off",
}
RESERVED = {
    "listen_addresses",
    "port",
    "unix_socket_directories",
    "data_directory",
    "config_file",
    "hba_file",
    "logging_collector",
}
BOOLEANS = dict.fromkeys(("on", "true", "yes", "1"), True) | dict.fromkeys(
    ("off", "false", "no", "0"), False
)


class Cluster(Server):
    throwaway = True
    database = "postgres"

    def __init__(
        self, label: str, installation: Installation, folder: Path, settings: Mapping[str, str]
    ) -> None:
        """`folder` must not exist yet. Call initdb(), then start(), and always close()."""
        super().__init__(label, DEFAULTS | dict(settings))
        if taken := RESERVED & settings.keys():
            raise BenchError(f"--set cannot change {', '.join(taken)} of a throwaway cluster")
        self.installation = installation
        self.folder = make_server_dir(folder)
        self.data = folder / "data"
        self.log = folder.with_suffix(".log")
        self.wrapper: Sequence[str] = ()  # a program to run the server under
        self._postmaster: subprocess.Popen[bytes] | None = None

    def initdb(self) -> None:
        checksums = BOOLEANS.get(self.settings["data_checksums"].lower())
        if checksums is None:
            raise BenchError("data_checksums must be on or off")
        command = [str(self.installation.bin / "initdb"), "--pgdata", str(self.data)]
        command += ["--no-sync", "--auth=trust", "--username=postgres"]
        command += ["--locale=C", "--encoding=UTF8"]
        if checksums:
            command.append("--data-checksums")
        elif self.installation.major >= 18:
            command.append("--no-data-checksums")
        with blaming(self.label):
            run_program(
                command,
                "initdb failed",
                self.installation.environment() | {"TZ": "GMT"},
                cwd=self.folder,
                **server_account(),
            )

    def renew_binaries(self) -> None:
        """Put the code in new physical pages, which a restart alone would not.

        An unlucky placement can slow a server by a third, for as long as the file stays cached.
        """
        copy = self.installation
        for binary in (copy.bin / "postgres", *copy.modules.glob("pin_bench.*")):
            renewed = binary.with_name("renewed")
            shutil.copy2(binary, renewed)
            renewed.replace(binary)

    def launch(self) -> None:
        """Start without waiting, so that several clusters can start together."""
        settings = self.settings | {
            "listen_addresses": "",
            "unix_socket_directories": str(self.folder),
        }
        del settings["data_checksums"]
        command = [*self.wrapper, str(self.installation.bin / "postgres"), "-D", str(self.data)]
        for name, value in settings.items():
            command += ["-c", f"{name}={value}"]

        with self.log.open("wb") as log:
            self._postmaster = subprocess.Popen(
                command,
                env=clean_environment() | self.installation.environment(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=die_with_parent,
                **server_account(),
            )

    def wait_until_ready(self) -> None:
        assert self._postmaster is not None
        deadline = time.monotonic() + START_SECONDS
        while self._postmaster.poll() is None and time.monotonic() < deadline:
            # The last line of this file is the status that pg_ctl waits for.
            with suppress(FileNotFoundError):
                status = (self.data / "postmaster.pid").read_bytes().split()[-1:]
                if status in ([b"ready"], [b"standby"]):
                    return
            time.sleep(POLL_SECONDS)
        raise ServerUnusable(self.label, f"server {self.label} did not start{self._log_tail()}")

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def begin_stop(self) -> None:
        assert self._postmaster is not None
        self._postmaster.send_signal(signal.SIGINT)

    def stop(self) -> None:
        """Shut down cleanly. A server that crashed, even in the background, is an error."""
        self.begin_stop()
        if self._wait_for_exit(STOP_SECONDS) != 0:
            raise BenchError(f"server {self.label} did not shut down cleanly{self._log_tail()}")

    def close(self) -> None:
        """End every process now; the data is of no more use."""
        if self._postmaster is not None:
            with uninterrupted():
                self._postmaster.send_signal(signal.SIGQUIT)
                # The postmaster itself kills any child that lingers for 5 seconds.
                if self._wait_for_exit(10) is None:
                    self._postmaster.kill()
                    self._postmaster.wait()

    def _wait_for_exit(self, seconds: float) -> int | None:
        # Popen.wait() with a timeout sleeps for up to 50 ms at a time.
        assert self._postmaster is not None
        deadline = time.monotonic() + seconds
        while self._postmaster.poll() is None and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        return self._postmaster.returncode

    def connect(self) -> Connection:
        address = {"host": str(self.folder), "user": "postgres", "dbname": self.database}
        return connect_exactly(address | {"client_encoding": "UTF8"})

    def client(self, program: str) -> tuple[Path, dict[str, str]]:
        address = {"PGHOST": str(self.folder), "PGUSER": "postgres", "PGDATABASE": self.database}
        return self.installation.bin / program, self.installation.environment() | address

    def _log_tail(self) -> str:
        return f"\nIts log ends:\n{last_lines(self.log.read_text(errors='replace'))}"

    def last_words(self) -> str:
        self._wait_for_exit(0.5)  # the postmaster logs a crash after the client sees it
        return self._log_tail()


def restart(clusters: Sequence[Cluster]) -> None:
    for cluster in clusters:
        cluster.begin_stop()
    for cluster in clusters:
        cluster.stop()
        cluster.renew_binaries()
        cluster.launch()
    for cluster in clusters:
        cluster.wait_until_ready()
