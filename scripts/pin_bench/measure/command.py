"""The command that repeats a run, with no password in it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from pin_bench.errors import public_setting
from pin_bench.servers.existing import is_connection_string, public_form
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import Target
from pin_bench.values import Options


def public_name(name: str) -> str:
    return public_form(name.strip()) if is_connection_string(name.strip()) else name


def server_names(
    given: Sequence[ServerSpec], expanded: Sequence[ServerSpec], targets: Sequence[Target]
) -> list[str]:
    """What to type for the very same servers, even after a rebase."""

    def name(position: int, typed: str) -> str:
        own = [t.origin for s, t in zip(expanded, targets, strict=True) if s.position == position]
        if not own or "patch" in own[0]:
            return str(Path(typed).expanduser().absolute())
        first = own[0].get("name") or public_name(typed)
        return f"{first}..{own[-1]['commit']}" if len(own) > 1 else str(first)

    return [name(position, (spec.name or "").strip()) for position, spec in enumerate(given)]


def _options_of(spec: ServerSpec) -> list[tuple[str, str]]:
    words = [("--set", f"{k}={public_setting(k, v)}") for k, v in spec.settings.items()]
    builds = {"--cc": spec.cc, "--cflags": spec.cflags, "--configure": shlex.join(spec.configure)}
    return words + [(flag, value) for flag, value in builds.items() if value]


def server_words(specs: Sequence[ServerSpec]) -> list[str]:
    """Settings and build options: for all servers if all have them, else for the Nth."""
    each = list(map(_options_of, specs))
    common = [pair for pair in each[0] if all(pair in other for other in each)]
    own = [
        (flag, f"{position}:{value}")
        for position, pairs in enumerate(each, 1)
        for flag, value in pairs
        if (flag, value) not in common
    ]
    return [word for pair in common + own for word in pair]


def command_line(head: Sequence[str], specs: Sequence[ServerSpec], *options: Options) -> str:
    """`head` is the command's name, its servers and its cells."""
    words = [*(word for one in options for word in one.words()), *server_words(specs)]
    return shlex.join(["pin-bench", *head, *words])
