import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pin_bench.servers.conda import MAJOR_VERSIONS
from pin_bench.servers.launcher import running

CHECKOUT = Path(__file__).resolve().parents[2]
DRIVER = [sys.executable, str(CHECKOUT / "scripts/run_bench.py")]
SERVERS = shlex.split(os.environ.get("PIN_BENCH_TEST_SERVERS", "")) or [*map(str, MAJOR_VERSIONS)]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a cluster, or PostgreSQL's object tree, run in one process."""
    for item in items:
        group = (
            "builds"
            if item.path.stem in ("test_bisect", "test_designs", "test_hint_races", "test_source")
            else item.path.stem
        )
        if "server_name" in item.fixturenames:
            item.add_marker(pytest.mark.each_server)
            group = f"server-{SERVERS.index(item.callspec.params['server_name'])}"
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", params=SERVERS)
def server_name(request):
    return request.param


@pytest.fixture(scope="session")
def server(server_name):
    """A running cluster of each version, which must end with nothing wrong in its log."""
    with running([server_name], {"max_worker_processes": "80"}) as (cluster,):
        yield cluster
        cluster.stop()
        log = cluster.log.read_text(errors="replace")
    signs = ("leak", "was not closed", "TRAP:", "PANIC:", "terminated by signal")
    assert [line for line in log.splitlines() if any(sign in line for sign in signs)] == []


@pytest.fixture
def db(server):
    with server.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def newest():
    with running([str(MAJOR_VERSIONS[-1])]) as (cluster,):
        yield cluster


@pytest.fixture
def cli(tmp_path):
    """Run the driver in a scratch folder, and check its exit code."""

    def run(*arguments, exit_code=0, env=None):
        done = subprocess.run(
            [*DRIVER, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done

    return run
