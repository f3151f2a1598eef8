"""A tree with PostgreSQL's layout that builds in a moment. Its server prints its own source."""

import subprocess

from pin_bench.servers.workspace import PARTS

BUFMGR = "src/backend/storage/buffer/bufmgr.c"

CONFIGURE = """\
case "$*" in *--no-such*) echo "configure: error: unrecognized options" >&2; exit 1;; esac
echo "$*" > src/Makefile.global
"""
PG_CONFIG = """\
#!/bin/sh
top=$(cd "$(dirname "$0")/.." && pwd)
for name in BINDIR LIBDIR PKGLIBDIR SHAREDIR INCLUDEDIR-SERVER; do echo "$name = $top/bin"; done
echo "PGXS = $top/bin/postgres.h"
echo "VERSION = PostgreSQL 20devel"
"""
BACKEND = """\
BIN = $(DESTDIR)/postgresql/bin
all: postgres
generated-headers: generated.h
generated.h:
\techo generated > $@
bufmgr.o: storage/buffer/bufmgr.c
\tif grep error $< >&2; then exit 1; fi
\tif grep -q kill $<; then echo half > $@; kill -9 $$(cat $$HOME/victim); sleep 0.5; fi
\tgrep -q kill $< || (cat $<; echo $(COPT) $(PROFILE) $(CFLAGS)) > $@
postgres: bufmgr.o
\tcat $< > $@
install:
\tmkdir -p $(BIN)
\tcp postgres generated.h ../Makefile.global ../include/postgres.h $(BIN)
\tinstall -m 755 ../pg_config $(BIN)
"""
# As in PostgreSQL, make does not know that a client depends on its libraries.
PSQL = """\
all: psql
psql:
\tcat ../../port/path.c > $@
install:
\tcp psql $(DESTDIR)/postgresql/bin
"""
FILES = {f"{part}/Makefile": "all install:\n" for part in PARTS} | {
    "configure": CONFIGURE,
    "src/Makefile": "install-local:\n",
    "src/Makefile.global.in": "",
    "src/template/linux": "",
    "src/include/pg_config.h.in": "",
    "src/include/postgres.h": "",
    "src/pg_config": PG_CONFIG,
    "src/port/path.c": "path\n",
    "src/backend/Makefile": BACKEND,
    "src/bin/psql/Makefile": PSQL,
    "contrib/Makefile": "all:\ninstall:\n\ttouch $(DESTDIR)/postgresql/bin/pg_trgm\n",
    "doc/src/sgml/manual.sgml": "manual\n",
    BUFMGR: "base\n",
}


def git(tree, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "gc.auto=0"]
    command = ["git", "-C", tree, *identity, "-c", "commit.gpgSign=false", *arguments]
    return subprocess.check_output(command, text=True)


def commit(tree, subject, appended=None):
    """Append texts to files, commit all, and return the hash."""
    for name, text in (appended or {}).items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        with (tree / name).open("a") as file:
            file.write(text)
    git(tree, "add", "--all")
    git(tree, "commit", "--quiet", "--allow-empty", "--message", subject)
    return git(tree, "rev-parse", "HEAD").strip()


def make_repository(tree, files=FILES):
    tree.mkdir(exist_ok=True)
    git(tree, "init", "--quiet", "--initial-branch=master")
    commit(tree, "base", files)
    return tree


def built(target, name="postgres"):
    return (target.where.bin / name).read_text().split()


def state(tree):
    return {path: path.lstat().st_mtime_ns for path in tree.rglob("*")}
