"""Making pg_dump's output, of any format and version, into SQL that loads into our database."""

import gzip
import re
import shutil
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.servers.conda import DEFAULT_MAJOR, conda_prefix
from pin_bench.servers.programs import run_program

HEAD_BYTES = 65536
GZIP = b"\x1f\x8b"
ARCHIVES = (b"PGDMP", b"toc.dat\0")
OTHER_PACKERS = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"\xfd7zXZ": "xz",
    b"BZh": "bzip2",
    b"PK\3\4": "zip",
}
FIRST_LINE = b"-- PostgreSQL database dump"
LAST_LINE = b"-- PostgreSQL database dump complete"
WHOLE_CLUSTER = b"-- PostgreSQL database cluster dump"

# An older psql lacks \restrict. The rest would lead to another database, or drop our extension.
LEFT_OUT = re.compile(
    rb"\\(restrict|unrestrict|connect|encoding) "
    rb"|(CREATE|DROP|ALTER|COMMENT ON|SECURITY LABEL .* ON|(GRANT|REVOKE) [A-Z, ]+ ON) DATABASE "
    rb'|ALTER ROLE .* IN DATABASE |DROP EXTENSION (IF EXISTS )?"?pin_bench"?;'
    rb"|UPDATE pg_catalog.pg_database "
)
DATABASE_SETTING = re.compile(rb'ALTER DATABASE .*? SET "?([\w.]+)"? TO ')
MAY_FAIL = re.compile(
    # For want of a role or a tablespace.
    rb"ALTER .* OWNER TO |GRANT |REVOKE |ALTER DEFAULT PRIVILEGES |SET SESSION AUTHORIZATION "
    rb"|CREATE POLICY .* TO |CREATE USER MAPPING |COMMENT ON (POLICY|EXTENSION) "
    rb"|SET default_tablespace "
    # From --clean, for want of what they drop.
    rb'|DROP |ALTER (FOREIGN )?TABLE .* DROP (CONSTRAINT |DEFAULT;)|CREATE SCHEMA "?public"?;'
    rb"|SELECT pg_catalog.lo_unlink\("
    # On an older server.
    rb"|SET transaction_timeout |SELECT \* FROM pg_catalog.pg_restore_\w+_stats\("
)
COPY = re.compile(rb"COPY .* FROM stdin;\s*$")
OPENER = re.compile(rb"""--|['"]|\$(?:[A-Za-z_]\w*)?\$""")
# Whether an error stops psql. Where it does not, it must not spoil a transaction either.
STOPPING = {
    True: [b"\\set ON_ERROR_STOP on\n", b"\\set ON_ERROR_ROLLBACK off\n"],
    False: [b"\\set ON_ERROR_STOP off\n", b"\\set ON_ERROR_ROLLBACK on\n"],
}


def _open_quote(line: bytes, quote: bytes) -> bytes:
    """The quote that is open after a line, given the one before. pg_dump escapes by doubling."""
    position = 0
    while True:
        if quote:
            if (end := line.find(quote, position)) < 0:
                return quote
            position, quote = end + len(quote), b""
        opener = OPENER.search(line, position)
        if opener is None or opener[0] == b"--":
            return b""
        position, quote = opener.end(), opener[0]


@dataclass
class Loadable:
    """A file for psql, made from the user's."""

    source: Path
    file: Path
    is_archive: bool = False
    _added: list[int] = field(default_factory=list)  # the numbers of the lines that are ours

    def place(self, line: int) -> str:
        """Where the user will find a line of the file."""
        name = f"{self.source} (as SQL, by pg_restore)" if self.is_archive else self.source
        return f"{name}:{line - bisect_right(self._added, line)}"

    def adapt(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """Data, quoted text and all that is outside a dump pass unchanged."""
        in_dump = in_copy = in_statement = dropping = False
        stopping, quote = True, b""
        for number, line in enumerate(lines, 1):
            if in_copy:
                in_copy = not line.startswith(b"\\.")
                yield line
                continue
            bare = line.rstrip()
            if not in_statement:
                in_dump = bare == FIRST_LINE or (in_dump and bare != LAST_LINE)
                dropping = bool(LEFT_OUT.match(line)) and (in_dump or b"\\unrestrict" in line[:11])
                if dropping and (setting := DATABASE_SETTING.match(line)):
                    say(f"warning: the dump's {setting[1].decode()} is not applied; use --set")
                is_blank = in_dump and (not bare or bare.startswith(b"--"))
                if not is_blank and stopping == bool(in_dump and MAY_FAIL.match(line)):
                    stopping = not stopping
                    for command in STOPPING[stopping]:
                        self._added.append(number + len(self._added))
                        yield command
                in_copy = in_dump and bool(COPY.match(line))
                in_statement = in_dump and not is_blank and not line.startswith(b"\\")
            if in_statement:
                quote = _open_quote(line, quote)
                in_statement = bool(quote) or not bare.endswith(b";")
            yield b"\n" if dropping else line
        if in_dump:
            raise BenchError(
                f"{self.source} is cut short: it lacks pg_dump's last line, "
                f"{LAST_LINE.decode()!r}. Make the dump again."
            )


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(HEAD_BYTES)


def _gunzip(source: Path, file: Path) -> Path:
    try:
        with gzip.open(source) as packed, file.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise BenchError(f"{source} is damaged ({error}); make it again") from error
    return file


def _restore(source: Path, archive: Path, file: Path) -> Path:
    # A server built from source has no pg_restore, and an older one reads no newer archive.
    program = conda_prefix("postgresql", str(DEFAULT_MAJOR)) / "bin/pg_restore"
    failure = f"pg_restore {DEFAULT_MAJOR} cannot read {source}; give a plain dump instead"
    run_program([program, f"--file={file}", archive.absolute()], failure)
    return file


def check(source: Path, file: Path | None = None) -> None:
    """Refuse what cannot be loaded, by the start of `file`, which is `source` unpacked."""
    file = file or source
    if file.is_dir():
        if not (file / "toc.dat").is_file():
            raise BenchError(f"the folder {source} is not a dump: it has no toc.dat")
        return
    if file.exists() and not file.is_file():
        raise BenchError(f"--setup needs a plain file, and {source} is not one")
    head = _head(file)
    for magic, packer in OTHER_PACKERS.items():
        if head.startswith(magic):
            raise BenchError(f"{source} is compressed with {packer}; unpack it first")
    if WHOLE_CLUSTER in head.splitlines():
        raise BenchError(f"{source} is from pg_dumpall; dump the one database with pg_dump")
    if b"\0" in head and not head.startswith((GZIP, *ARCHIVES)):
        raise BenchError(f"{source} has a zero byte, at which psql would stop; save it as UTF-8")


def loadable(source: Path, folder: Path) -> Loadable:
    """`folder` takes the copies. A file that is no dump stays where its \\ir commands work."""
    file = source
    if file.is_file() and _head(file).startswith(GZIP):
        file = _gunzip(source, folder / "unpacked")
        check(source, file)
    if is_archive := file.is_dir() or _head(file).startswith(ARCHIVES):
        file = _restore(source, file, folder / "restored.sql")
    if FIRST_LINE not in _head(file).splitlines():
        return Loadable(source, file.absolute())

    result = Loadable(source, folder / "adapted.sql", is_archive)
    with file.open("rb") as lines, result.file.open("wb") as adapted:
        adapted.writelines(result.adapt(lines))
    if file != source:
        file.unlink()
    return result
