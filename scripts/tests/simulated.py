"""Seeded samples with a known truth, and the faults that real ones have."""

from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from pin_bench.experiments.sweep.experiment import PinCell, Sweep
from pin_bench.measure.runner import columns_of
from pin_bench.measure.scheduler import turn_order
from pin_bench.results.record import Run
from pin_bench.results.tables import Results

SERVER = {
    "label": "18",
    "version": "18.1",
    "version_num": 180001,
    "shared_buffers": 32768,
    "compiler": "gcc",
    "cflags": "-O2",
    "optimized": True,
    "assertions": False,
    "checksums": True,
    "huge_pages": "off",
    "pins_use_resowner": True,
    "restarted": True,
    "settings": {"huge_pages": "try"},
}


def cell(pins, pattern="fifo", layer="read", shape="window"):
    return PinCell(pins, pattern, layer, shape, 0, 1, 0)


def rows(truth, labels, rounds, seed, noise=1.0):
    """`truth` gives each cell's time on each server."""
    random = np.random.default_rng(seed)
    found, drift = [], 0.0
    for number in range(1, rounds + 1):
        restart = 0.012 * random.standard_t(4, len(labels))
        for each, times in truth.items():
            layout = 0.008 * random.standard_normal(len(labels))
            for turn in range(2):
                for server in turn_order(len(labels), number - 1):
                    drift += random.normal(0.0005, 0.003)
                    burst = 0.4 * (random.random() < 0.03)
                    jitter = random.normal(0, 0.01, 3) + (random.random(3) < 0.05)
                    error = noise * (restart[server] + layout[server] + drift + burst + jitter)
                    found += [
                        (labels[server], number, turn + 1, *each, 4096, round(ns, 6))
                        for ns in times[server] * np.exp(error)
                    ]
    return found


def run(truth, labels, **server):
    record = {
        "experiment": "sweep",
        "command": "pin-bench sweep",
        "seed": 1,
        "started": "2027-01-01T00:00:00+00:00",
        "status": "finished",
        "machine": {"cpu": "simulated", "cores": 2},
        "servers": [SERVER | server | {"label": label} for label in labels],
        "paired": True,
        "margin": 0.02,
        "cells": list(map(list, truth)),
        "columns": msgspec.to_builtins(columns_of(Sweep())),
    }
    return msgspec.convert(record, Run)


def results(truth, labels=("a", "b"), rounds=10, seed=0, noise=1.0, folder=Path(), **server):
    record = run(truth, labels, **server)
    found = rows(truth, labels, rounds, seed, noise)
    return Results(record, pd.DataFrame(found, columns=record.columns.of_samples), folder)
