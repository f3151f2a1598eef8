"""Giving each server its --set options."""

from collections.abc import Sequence
from dataclasses import replace

from pin_bench.cli.options import Setting
from pin_bench.errors import BenchError
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import Target


def with_settings(
    names: Sequence[str | Target | None], settings: Sequence[Setting]
) -> list[ServerSpec | Target]:
    for setting in settings:
        if setting.position is not None and not 1 <= setting.position <= len(names):
            raise BenchError(f"--set {setting.position}:... names none of {len(names)} server(s)")
    shared = {s.name: s.value for s in settings if s.position is None}
    specs: list[ServerSpec | Target] = []
    for position, name in enumerate(names, 1):
        spec = name if isinstance(name, Target) else ServerSpec(name)
        own = {s.name: s.value for s in settings if s.position == position}
        specs.append(replace(spec, settings={**spec.settings, **shared, **own}))
    return specs
