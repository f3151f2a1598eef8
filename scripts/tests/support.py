"""Small things that many tests need."""

import shutil
import time

import pytest

from pin_bench.servers.debian import KEYRING


def one(db, query, *parameters):
    return db.execute(query, parameters or None).fetchone()[0]


def skip_without_debian_source():
    if not (KEYRING.exists() and all(map(shutil.which, ("apt-get", "git", "patch")))):
        pytest.skip("needs Debian's source package, git and patch")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
