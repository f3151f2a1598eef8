"""A server that the user runs, named by a connection string."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import psycopg
from psycopg import conninfo, pq

from pin_bench.errors import BenchError
from pin_bench.servers.base import Connection, Server
from pin_bench.servers.conda import MAJOR_VERSIONS, conda_prefix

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


class ExistingServer(Server):
    throwaway = False

    def __init__(self, label: str, connection_string: str, settings: Mapping[str, str]) -> None:
        super().__init__(label, settings)
        self._parameters = {"connect_timeout": str(CONNECT_SECONDS)}
        self._parameters |= parse_connection_string(connection_string)
        # Under SQL_ASCII psycopg would return bytes for text.
        self._parameters["client_encoding"] = "UTF8"

        with self.explained("connecting"), self.connect() as connection:
            found = connection.execute(
                "SELECT current_setting('search_path'), extnamespace::regnamespace::text "
                "FROM pg_catalog.pg_extension WHERE extname = 'pin_bench'"
            ).fetchone()
        if found is None:
            raise BenchError(f"pin_bench is not installed on server {label}. {INSTALL_HELP}")

        # As start-up options, the settings reach pgbench's sessions too.
        session = {"search_path": ", ".join(filter(None, found))} | self.settings
        options = [self._parameters.get("options", os.environ.get("PGOPTIONS", ""))]
        options += ["-c" + re.sub(r"[\s\\]", r"\\\g<0>", f"{k}={v}") for k, v in session.items()]
        self._parameters["options"] = " ".join(options).strip()

    def connect(self) -> Connection:
        return psycopg.connect(conninfo.make_conninfo(**self._parameters), autocommit=True)

    def client(self, program: str) -> tuple[Path, dict[str, str]]:
        # In the environment, not on a command line, where other users could read a password.
        variables = {o.keyword.decode(): o.envvar for o in pq.Conninfo.get_defaults()}
        env = {name: value for name, value in os.environ.items() if name.startswith("PG")}
        for name, value in self._parameters.items():
            if variable := variables.get(name):
                env[variable.decode()] = value
        path = shutil.which(program)
        if path is None:
            return conda_prefix("postgresql", str(MAJOR_VERSIONS[-1])) / "bin" / program, env
        return Path(path), env
