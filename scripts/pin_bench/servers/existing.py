"""A server that the user runs, named by a connection string."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import psycopg
from psycopg import conninfo, pq

from pin_bench.errors import BenchError
from pin_bench.servers.base import Connection, Server
from pin_bench.servers.conda import MAJOR_VERSIONS, conda_prefix
from pin_bench.servers.libpq import connect_exactly, startup_options

CONNECT_SECONDS = 10

INSTALL_HELP = (
    "On the server's machine run `make && make install` in a pin_bench checkout, with "
    "PG_CONFIG set to the server's pg_config; then, in this database, "
    "`CREATE EXTENSION pin_bench`."
)


def is_connection_string(text: str) -> bool:
    return re.match(r"postgres(ql)?://|\w+\s*=", text, re.IGNORECASE) is not None


def parse_connection_string(text: str) -> dict[str, str]:
    # libpq would read the rest of such a password as the host, and then quote it.
    if re.match(r"\w+://[^/:@]*:[^@]*[/@\s][^?]*@", text) and not re.search(r"\?.*@", text):
        raise BenchError("in a URI, write a password's @ as %40, / as %2F and space as %20")
    try:
        return {name: str(value) for name, value in conninfo.conninfo_to_dict(text).items()}
    except psycopg.Error:
        # libpq's message quotes the string, and so perhaps the password.
        raise BenchError(
            "the connection string cannot be parsed; write postgresql://user@host:port/dbname "
            "or 'host=... port=... dbname=...', with single quotes around a value with spaces"
        ) from None


def public_form(text: str) -> str:
    """The connection string with no secret in it."""
    secret = {"password", "sslpassword", "oauth_client_secret"}
    parameters = parse_connection_string(text)
    if not secret & parameters.keys():
        return text
    return conninfo.make_conninfo(**{k: v for k, v in parameters.items() if k not in secret})


def _as_reached(connection: Connection) -> dict[str, str]:
    """Parameters that lead to the same database with no service file, default or second host."""
    found = {o.keyword.decode(): o.val.decode() for o in connection.pgconn.info if o.val}
    for indirect in ("service", "servicefile", "hostaddr"):
        found.pop(indirect, None)
    info = connection.info
    found |= {"host": info.host, "port": str(info.port), "user": info.user, "dbname": info.dbname}
    return found | ({"hostaddr": info.hostaddr} if info.hostaddr else {})


class ExistingServer(Server):
    throwaway = False

    def __init__(self, label: str, connection_string: str, settings: Mapping[str, str]) -> None:
        super().__init__(label, settings)
        asked = {"connect_timeout": str(CONNECT_SECONDS)}
        asked |= parse_connection_string(connection_string)
        # Under SQL_ASCII psycopg would return bytes for text.
        asked["client_encoding"] = "UTF8"

        with self.explained("connecting"), psycopg.connect(conninfo.make_conninfo(**asked)) as db:
            self._parameters = _as_reached(db)
            found = db.execute(
                "SELECT current_setting('search_path'), extnamespace::regnamespace::text "
                "FROM pg_catalog.pg_extension WHERE extname = 'pin_bench'"
            ).fetchone()
        if found is None:
            raise BenchError(f"pin_bench is not installed on server {label}. {INSTALL_HELP}")

        # As start-up options, the settings reach pgbench's sessions too.
        session = {"search_path": ", ".join(filter(None, found))} | self.settings
        self._parameters["options"] = startup_options(self._parameters.get("options", ""), session)

    def connect(self) -> Connection:
        return connect_exactly(self._parameters)

    def client(self, program: str) -> tuple[Path, dict[str, str]]:
        # In the environment, not on a command line, where other users could read a password.
        variables = {o.keyword.decode(): o.envvar for o in pq.Conninfo.get_defaults()}
        env = {
            variable.decode(): value
            for name, value in self._parameters.items()
            if (variable := variables.get(name))
        }
        path = shutil.which(program)
        if path is None:
            return conda_prefix("postgresql", str(MAJOR_VERSIONS[-1])) / "bin" / program, env
        return Path(path), env
