"""The files in src/series, as one version of PostgreSQL and one choice of steps need them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pin_bench.patching import designs
from pin_bench.patching.csource import CSource
from pin_bench.patching.tree import Tree

PREFIX = "SERIES_"


def folder() -> Path:
    return designs.folder().parent / "series"


@dataclass(frozen=True)
class Materials:
    """In their C, SERIES_OWNER holds from that step on, and SERIES_SINCE_19 from that version."""

    tree: Tree
    steps: Collection[str]

    @property
    def always_inline(self) -> str:
        """Minor releases of 17 and 18 brought the shorter name."""
        short = "pg_always_inline"
        return short if short in self.tree.read("src/include/c.h") else "pg_attribute_always_inline"

    def text(self, name: str) -> str:
        return (folder() / name).read_text(encoding="utf-8")

    def code(self, name: str) -> CSource:
        defined = {f"{PREFIX}{step.upper()}" for step in self.steps}
        defined |= {f"{PREFIX}SINCE_{version}" for version in range(self.tree.version + 1)}
        code = CSource(name, self.text(name).replace("pg_always_inline", self.always_inline))
        code.settle(PREFIX, defined)
        return code
