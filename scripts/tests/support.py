"""Small things that many tests need."""

import time


def one(db, query, *parameters):
    return db.execute(query, parameters or None).fetchone()[0]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
