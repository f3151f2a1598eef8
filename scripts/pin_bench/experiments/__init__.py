"""Each package here is an experiment: EXPERIMENT measures, and its module `view` presents."""

import pkgutil
from importlib import import_module
from typing import Any

from pin_bench.experiment import Experiment


def names() -> list[str]:
    found = (module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    return sorted(found, key=lambda name: (name != "sweep", name))


def named(name: str) -> type[Experiment[Any]]:
    experiment: type[Experiment[Any]] = import_module(f"{__name__}.{name}").EXPERIMENT
    return experiment
