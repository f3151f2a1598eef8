"""Options as typed values: read from text as people type it, checked, and written back."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Generic, TypeVar

from pin_bench.errors import BenchError

T = TypeVar("T")

PAGE_BYTES = 8192
SIZE_UNITS = {"tb": 2**40, "gb": 2**30, "mb": 2**20, "kb": 2**10}


@dataclass(frozen=True)
class Kind(Generic[T]):
    """A kind of value. Calling it reads one from text, or raises BenchError."""

    read: Callable[[str], T]
    placeholder: str  # in --help
    write: Callable[[Any], str] = str

    def __call__(self, text: str) -> T:
        return self.read(text)

    def text(self, value: object) -> str:
        return value if isinstance(value, str) else self.write(value)


def integer(low: int, high: int) -> Kind[int]:
    def read(text: str) -> int:
        match = re.fullmatch(r"(\d+(?:_\d+)*)(k?)", text.strip().lower())
        value = int(match[1]) * (1000 if match[2] else 1) if match else None
        if value is None or not low <= value <= high:
            raise BenchError(f"{text!r} is not a whole number from {low} to {high}")
        return value

    return Kind(read, "N")


def page_count(high: int) -> Kind[int]:
    """A number of pages, or their size as in 4GB."""

    def read(text: str) -> int:
        if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])i?b", text.strip().lower()):
            pages = int(float(match[1]) * SIZE_UNITS[f"{match[2]}b"]) // PAGE_BYTES
            if not 1 <= pages <= high:
                raise BenchError(f"{text!r} is not a size from 8kB to {size_of(high)}")
            return pages
        if re.search(r"[a-jl-z]", text.lower()):
            raise BenchError(f"{text!r} is not a number of pages, or a size such as 512MB or 4GB")
        return integer(1, high)(text)

    return Kind(read, "N|SIZE")


def size_of(pages: int) -> str:
    """As people say it: 512kB, 1.5GB."""
    size = pages * PAGE_BYTES
    name, unit = next(item for item in SIZE_UNITS.items() if size >= item[1] or item[0] == "kb")
    return f"{round(size / unit, 1 if size < 10 * unit else None):g}{name.upper()}".replace(
        "K", "k"
    )


def choice(names: Iterable[str]) -> Kind[str]:
    def read(text: str) -> str:
        name = text.strip().lower()
        if name not in names:
            raise BenchError(f"{text!r} is not one of: {', '.join(names)}")
        return name

    return Kind(read, "NAME")


def list_of(kind: Kind[T]) -> Kind[list[T]]:
    """Items apart by commas, semicolons or spaces; a repeated one counts once."""

    def read(text: str) -> list[T]:
        items = re.findall(r"[^,;\s]+(?: [kKmMgGtT]i?[bB]\b)?", text)
        if not items:
            raise BenchError("the list is empty")
        if any(re.fullmatch(r"0\d\d", item) for item in items):
            raise BenchError(f"{text!r} seems to have a thousands separator; write 1000, not 1,000")
        return list(dict.fromkeys(map(kind, items)))

    def write(items: object) -> str:
        return ",".join(map(kind.text, items)) if isinstance(items, Iterable) else kind.text(items)

    return Kind(read, f"{kind.placeholder},...", write)


def _number(text: str, unit: str) -> float:
    try:
        value = float(text.strip().lower().removesuffix(unit))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise BenchError(f"{text!r} is not a number like 3{unit} or 0.5{unit}")
    return value


def _percent(text: str) -> float:
    value = _number(text, "%")
    if 0 < value < 1 and "%" not in text:
        raise BenchError(f"{text!r} is ambiguous; write {value:g}% or {value * 100:g}%")
    return value / 100


def _seconds(text: str) -> float:
    value = _number(text, "s")
    if value == 0:
        raise BenchError("the time must be more than 0 seconds")
    return value


PERCENT = Kind(_percent, "PERCENT", lambda fraction: f"{fraction * 100:g}%")
SECONDS = Kind(_seconds, "SECONDS", "{:g}".format)
FILE = Kind(Path, "FILE")
NAME = Kind(str, "NAME")


@dataclass(frozen=True)
class Option:
    kind: Kind[Any] | None  # None for a flag
    help: str
    aliases: Sequence[str] = ()
    repeated: bool = False  # the value is a list, with an item for each time the option is given


def option(kind: Kind[Any] | None, help: str, default: object = None, **more: Any) -> Any:
    """A field of an Options class. `page_orders` is `--page-orders` on the command line."""
    return field(default=default, metadata={"option": Option(kind, help, **more)})


def names_option(meanings: Mapping[str, str], what: str, **more: Any) -> Any:
    """A list of names, each explained in --help."""
    explained = "; ".join(f"{name}: {meaning}" for name, meaning in meanings.items())
    return option(list_of(choice(meanings)), f"{what}. {explained}", **more)


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(kw_only=True)
class Options:
    """A dataclass whose option() fields get the same checks from Python as from a shell."""

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {f.name: f.metadata["option"] for f in fields(cls) if "option" in f.metadata}

    def __post_init__(self) -> None:
        for name, given in self.given().items():
            declared = self.options()[name]
            if (kind := declared.kind) is None:
                continue
            items = given if declared.repeated and isinstance(given, list | tuple) else [given]
            try:
                checked = [kind(kind.text(item)) for item in items]
            except BenchError as error:
                raise BenchError(f"{flag_of(name)}: {error}") from None
            setattr(self, name, checked if declared.repeated else checked[0])

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        values = {name: getattr(self, name) for name in self.options()}
        return {name: value for name, value in values.items() if value != getattr(type(self), name)}

    def words(self) -> list[str]:
        """What to type for the same options."""
        words = []
        for name, value in self.given().items():
            declared = self.options()[name]
            for item in value if declared.repeated else [value]:
                words += [flag_of(name), *([declared.kind.text(item)] if declared.kind else [])]
        return words
