"""Each folder here with an experiment.py is an experiment, and its view.py presents it."""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pin_bench.errors import BenchError
from pin_bench.measure.experiment import Experiment


def names() -> list[str]:
    found = (file.parent.name for file in Path(__file__).parent.glob("*/experiment.py"))
    return sorted(found, key=lambda name: (name != "sweep", name))


def _module(name: str, part: str) -> ModuleType:
    if name not in names():
        raise BenchError(f"this pin_bench has no experiment {name!r}; upgrade pin_bench")
    return import_module(f"{__name__}.{name}.{part}")


def named(name: str) -> type[Experiment[Any]]:
    experiment: type[Experiment[Any]] = getattr(_module(name, "experiment"), name.capitalize())
    return experiment


def view_of(name: str) -> ModuleType:
    return _module(name, "view")
