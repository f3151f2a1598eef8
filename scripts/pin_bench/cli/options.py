"""Option values as people type them, and the options that all measuring commands share."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

MAX_SEED = 2**32 - 1


class Setting(NamedTuple):
    position: int | None  # the one server it is for, counted from 1
    name: str
    value: str


def integer(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        match = re.fullmatch(r"(\d+(?:_\d+)*)(k?)", text.strip().lower())
        value = int(match[1]) * (1000 if match[2] else 1) if match else None
        if value is None or not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return value

    return parse


def choice(names: Sequence[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        name = text.strip().lower()
        if name not in names:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of: {', '.join(names)}")
        return name

    return parse


def list_of(parse_item: Callable[[str], T]) -> Callable[[str], list[T]]:
    """Items apart by commas, semicolons or spaces; a repeated one counts once."""

    def parse(text: str) -> list[T]:
        items = re.findall(r"[^,;\s]+", text)
        if not items:
            raise argparse.ArgumentTypeError("the list is empty")
        if any(re.fullmatch(r"0\d\d", item) for item in items):
            raise argparse.ArgumentTypeError(
                f"{text!r} seems to have a thousands separator; write 1000, not 1,000"
            )
        return list(dict.fromkeys(map(parse_item, items)))

    return parse


def _number(text: str, unit: str) -> float:
    try:
        value = float(text.strip().lower().removesuffix(unit))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number like 3{unit} or 0.5{unit}")
    return value


def percent(text: str) -> float:
    """'3%' or '3', as a fraction."""
    value = _number(text, "%")
    if 0 < value < 1 and "%" not in text:
        raise argparse.ArgumentTypeError(
            f"{text!r} is ambiguous; write {value:g}% or {value * 100:g}%"
        )
    return value / 100


def seconds(text: str) -> float:
    value = _number(text, "s")
    if value == 0:
        raise argparse.ArgumentTypeError("the time must be more than 0 seconds")
    return value


def setting(text: str) -> Setting:
    match = re.fullmatch(r"\s*(?:(\d+)\s*:)?\s*([A-Za-z_][\w.]*)\s*=(.*)", text, re.DOTALL)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not name=value, or N:name=value")
    value = match[3].strip()
    if len(value) >= 2 and value[0] == value[-1] == "'":
        value = value[1:-1].replace("''", "'")
    return Setting(int(match[1]) if match[1] else None, match[2].lower(), value)


SERVER_HELP = (
    "a major version, an install prefix or its pg_config, a source tree (DIR, DIR@REV or "
    "debian:18), or a connection string"
)


def add_server_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--server",
        help=f"{SERVER_HELP} (default: the pg_config on PATH if it can build extensions, else 18)",
    )


def add_out_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="a new or empty folder (default: under results/)"
    )


def add_set_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="[N:]NAME=VALUE",
        dest="settings",
        help="a server setting, for all servers or for the Nth alone; may be repeated",
    )


def add_run_options(
    parser: argparse.ArgumentParser, default_time: str = "default: by the cells"
) -> None:
    group = parser.add_argument_group("how to run")
    add_set_option(group)
    add_out_option(group)
    group.add_argument(
        "--precision",
        type=percent,
        default=0.01,
        metavar="PERCENT",
        help="stop once every interval is this narrow on each side (default: 1%%)",
    )
    group.add_argument(
        "--time-limit",
        type=seconds,
        metavar="SECONDS",
        help=f"else stop by this time, builds not counted ({default_time})",
    )
    group.add_argument(
        "--rounds", type=integer(1, 10_000), metavar="N", help="take exactly N rounds instead"
    )
    group.add_argument(
        "--seed", type=integer(0, MAX_SEED), metavar="N", help="default: a new one, recorded"
    )


def add_verdict_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("verdicts")
    group.add_argument(
        "--margin",
        type=percent,
        default=0.02,
        metavar="PERCENT",
        help="an interval within this of 1 is 'same' (default: 2%%)",
    )
    group.add_argument(
        "--fail-above",
        type=percent,
        metavar="PERCENT",
        help="exit with 1 if a cell is shown to be slower by more than this",
    )
