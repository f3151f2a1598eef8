"""Servers built from source: a user's tree, which is only ever read, or Debian's package."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.servers import cache, history, snapshots
from pin_bench.servers.debian import debian_source
from pin_bench.servers.installation import Installation
from pin_bench.servers.programs import ProgramFailed
from pin_bench.servers.recipe import PREFIX, Recipe, mention_environment
from pin_bench.servers.spec import Patch
from pin_bench.servers.workspace import workspace_with

BUILDS_KEPT = 30
DEBIAN = re.compile(r"debian:(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    snapshot: str
    origin: dict[str, Any]  # as in Target

    def patched(self, patch: Patch) -> "Source":
        try:
            snapshot = snapshots.with_patch(self.snapshot, patch)
        except ProgramFailed as error:
            below = self.origin.get("patch") or self.origin["name"]
            raise BenchError(f"on top of {below}, {error}") from None
        origin = {key: value for key, value in self.origin.items() if key in {"tree", "dirty"}}
        origin |= {"patch": patch.name} | ({"subject": patch.subject} if patch.subject else {})
        return Source(snapshot, origin)


def names_source(name: str) -> bool:
    name = name.strip()
    return (
        name != ""
        and not name.isdigit()
        and bool(
            DEBIAN.fullmatch(name)
            or history.is_source_tree(history.as_path(name))
            or history.split_revision(name)
        )
    )


def _origin(tree: Path, commit: history.Commit) -> dict[str, Any]:
    name = f"{tree}@{commit.hash}"
    return {"tree": str(tree), "commit": commit.hash, "subject": commit.subject, "name": name}


def take_source(name: str) -> Source:
    """What the name stands for at this moment."""
    if match := DEBIAN.fullmatch(name):
        snapshot = snapshots.of_working_tree(debian_source(int(match[1])))
        return Source(snapshot, {"name": name.lower()})
    if parts := history.split_revision(name):
        tree, commit = parts[0], history.commit_at(*parts)
        return Source(snapshots.of_commit(tree, commit.hash), _origin(tree, commit))

    tree = history.as_path(name)
    if not (tree / "configure").is_file():
        raise BenchError(f"{name} has no configure script; give a whole PostgreSQL tree")
    origin: dict[str, Any] = {"tree": str(tree), "name": str(tree)}
    if head := history.checked_out(tree, snapshots.BUILD_INPUTS):
        commit, dirty = head
        origin = _origin(tree, commit) | {"dirty": dirty} | (origin if dirty else {})
    return Source(snapshots.of_working_tree(tree), origin)


def build_snapshot(
    label: str, snapshot: str, recipe: Recipe, contrib: bool = False
) -> Installation:
    def fill(folder: Path) -> None:
        say(f"Building {label}")
        with workspace_with(snapshot, recipe) as workspace:
            workspace.install(folder, contrib)
        cache.forget_old("builds", BUILDS_KEPT)

    mention_environment()
    key = cache.cache_key(snapshot, recipe.identity(), contrib)
    return Installation(
        cache.cached(cache.cache_dir("builds") / key, fill) / PREFIX / "bin/pg_config"
    )


def build(tree: Path, changes: Mapping[str, str] | None = None) -> Installation:
    snapshot = snapshots.with_changes(snapshots.of_working_tree(tree), changes or {})
    return build_snapshot(str(tree), snapshot, Recipe())
