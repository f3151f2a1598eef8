"""The extension as PGXS users get it: make, make install, make installcheck."""

import os
import re
import shutil
import subprocess
from contextlib import closing

from conftest import CHECKOUT, SERVERS
from pin_bench.errors import BenchError
from pin_bench.servers import extension
from pin_bench.servers.cluster import Cluster
from pin_bench.servers.programs import make_jobs, run_program
from pin_bench.servers.scratch import scratch_dir
from pin_bench.servers.target import resolve


def test_make_install_and_installcheck(server_name):
    (target,) = resolve([server_name])
    with scratch_dir() as folder:
        copy = target.where.copy_to(folder / "install")
        target.where.copy_build_files_to(folder / "install")
        build = folder / "build"
        extension.copy_sources(extension.sources(), build)
        for tests in ("sql", "expected"):
            shutil.copytree(CHECKOUT / tests, build / tests)

        make = ["make", "-s", f"PG_CONFIG={copy.bin / 'pg_config'}"]
        run_program([*make, make_jobs(), "COPT=-Werror"], "make failed", cwd=build)
        run_program([*make, "install"], "make install failed", cwd=build)

        # The pool and worker slots of a server that nobody has tuned.
        stock = {"shared_buffers": "128MB"}
        with closing(Cluster(server_name, copy, folder / "cluster", stock)) as cluster:
            cluster.initdb()
            cluster.start()
            _, env = cluster.client("psql")
            try:
                run_program([*make, "installcheck"], "pg_regress failed", env, cwd=build)
            except BenchError as error:
                diffs = [file.read_text() for file in build.glob("regress/*.diffs")]
                raise AssertionError("\n".join([str(error), *diffs])) from None


def test_make_ignores_a_missing_compiler_and_the_shells_profile(tmp_path):
    (target,) = resolve([SERVERS[-1]])
    copy = target.where.copy_to(tmp_path / "install")
    target.where.copy_build_files_to(tmp_path / "install")
    (settings,) = (tmp_path / "install").rglob("Makefile.global")
    # A wrapper that exists, as ccache may, for a compiler that does not.
    settings.write_text(re.sub(r"(?m)^CC = .*", "CC = env gcc-0", settings.read_text()))

    extension.copy_sources(extension.sources(), tmp_path / "build")
    make = ["make", f"PG_CONFIG={copy.bin / 'pg_config'}", "src/pin_bench.o"]
    subprocess.run(make, cwd=tmp_path / "build", env=os.environ | {"PROFILE": "debug"}, check=True)
