"""Each package here is an experiment: EXPERIMENT measures, and its module `view` presents."""

from importlib import import_module
from pathlib import Path
from typing import Any

from pin_bench.measure.experiment import Experiment


def names() -> list[str]:
    found = (file.parent.name for file in Path(__file__).parent.glob("*/experiment.py"))
    return sorted(found, key=lambda name: (name != "sweep", name))


def named(name: str) -> type[Experiment[Any]]:
    experiment: type[Experiment[Any]] = import_module(f"{__name__}.{name}.experiment").EXPERIMENT
    return experiment
