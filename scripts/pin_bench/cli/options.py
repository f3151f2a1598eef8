"""From argparse to typed values. Options go no further than this."""

import argparse
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pin_bench.errors import BenchError
from pin_bench.servers.spec import SERVER_HELP, ServerSpec
from pin_bench.values import Options, flag_of

T = TypeVar("T")
OptionsT = TypeVar("OptionsT", bound=Options)

BUILD_OPTIONS = {
    "cc": ("COMPILER", "the C compiler"),
    "cflags": ("FLAGS", "compiler flags, after the usual ones"),
    "configure": ("ARGUMENTS", "further arguments for configure"),
}


class Setting(NamedTuple):
    position: int | None  # the one server it is for, counted from 1
    name: str
    value: str


def argument_type(read: Callable[[str], T]) -> Callable[[str], T]:
    def checked(text: str) -> T:
        try:
            return read(text)
        except BenchError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


class Store(argparse.Action):
    """An option that is given again overrides the first, unless that would drop a file."""

    def __call__(
        self, parser: Any, namespace: Any, value: Any, option_string: str | None = None
    ) -> None:
        if isinstance(getattr(namespace, self.dest), Path):
            raise argparse.ArgumentError(self, "takes one file, and was given twice")
        setattr(namespace, self.dest, value)


def add_options(parser: argparse.ArgumentParser, kind: type[Options], title: str) -> None:
    group = parser.add_argument_group(title)
    for name, option in kind.options().items():
        how: dict[str, Any] = {"action": "store_true"}
        if option.kind is not None:
            how = {"type": argument_type(option.kind), "metavar": option.kind.placeholder}
            how["action"] = "append" if option.repeated else Store
        help_text = option.help.replace("%", "%%")
        group.add_argument(flag_of(name), *option.aliases, default=None, help=help_text, **how)


def read_options(args: argparse.Namespace, kind: type[OptionsT]) -> OptionsT:
    values = {name: getattr(args, name) for name in kind.options()}
    return kind(**{name: value for name, value in values.items() if value is not None})


def _for_nth(text: str) -> tuple[int | None, str]:
    match = re.match(r"\s*(\d+)\s*:", text)
    return (int(match[1]), text[match.end() :]) if match else (None, text)


def _setting(text: str) -> Setting:
    position, rest = _for_nth(text)
    match = re.fullmatch(r"\s*([A-Za-z_][\w.]*)\s*=(.*)", rest, re.DOTALL)
    if not match:
        raise BenchError(f"{text!r} is not name=value, or N:name=value")
    value = match[2].strip()
    if len(value) >= 2 and value[0] == value[-1] == "'":
        value = value[1:-1].replace("''", "'")
    return Setting(position, match[1].lower(), value)


def join_build_values(argv: Sequence[str]) -> list[str]:
    """argparse would take the value in `--cflags -O3` for an option."""
    words = iter(argv)
    flags = set(map(flag_of, BUILD_OPTIONS))
    return [f"{word}={next(words, '')}" if word in flags else word for word in words]


def add_server_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--server",
        help=f"{SERVER_HELP} (default: the pg_config on PATH if it can build extensions, else 18)",
    )


def add_out_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="a new or empty folder (default: under results/)"
    )


def add_server_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for all servers, or for the Nth alone").add_argument
    add(
        "--set",
        type=argument_type(_setting),
        action="append",
        default=[],
        metavar="[N:]NAME=VALUE",
        dest="settings",
        help="a server setting; may be repeated",
    )
    for name, (placeholder, what) in BUILD_OPTIONS.items():
        help_text = f"for a source tree: {what}"
        add(
            flag_of(name), action="append", default=[], metavar=f"[N:]{placeholder}", help=help_text
        )


def read_servers(args: argparse.Namespace, names: Sequence[str | None]) -> list[ServerSpec]:
    given = {"set": [(s.position, s) for s in args.settings]}
    given |= {name: list(map(_for_nth, getattr(args, name))) for name in BUILD_OPTIONS}
    for option, values in given.items():
        for position, _ in values:
            if position is not None and not 1 <= position <= len(names):
                raise BenchError(f"--{option} {position}:... names none of {len(names)} server(s)")

    def spec(position: int, name: str | None) -> ServerSpec:
        own: dict[str, list[Any]] = {
            option: [v for wanted in (None, position) for nth, v in values if nth == wanted]
            for option, values in given.items()
        }
        try:
            configure = tuple(shlex.split(" ".join(own["configure"])))
        except ValueError as error:
            raise BenchError(f"--configure cannot be split into words: {error}") from None
        return ServerSpec(
            name,
            {setting.name: setting.value for setting in own["set"]},
            cc=own["cc"][-1].strip() if own["cc"] else None,
            cflags=" ".join(own["cflags"]).strip() or None,
            configure=configure,
        )

    return [spec(position, name) for position, name in enumerate(names, 1)]
