"""From a range of commits, or from patches, to a server for each step."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pin_bench.errors import BenchError
from pin_bench.servers import history
from pin_bench.servers.installation import find_pg_config
from pin_bench.servers.patches import is_patch_name, patch_files, read_patches
from pin_bench.servers.source import names_source
from pin_bench.servers.spec import ServerSpec

SHORT_HASH = 10
MOST_COMMITS = 100


def _names_patches(name: str) -> bool:
    if name.isdigit() or names_source(name):
        return False
    path = history.as_path(name)
    if not os.access(path, os.F_OK):
        return is_patch_name(name) and not re.search(r"://|^\w+\s*=", name)
    if path.is_dir():
        return find_pg_config(path) is None and bool(patch_files(path))
    return find_pg_config(path) is None


def is_series(names: Sequence[str | None]) -> bool:
    return any(history.split_range(n) or _names_patches(n.strip()) for n in names if n)


def _each_commit(spec: ServerSpec, tree: Path, upstream: str, tip: str) -> list[ServerSpec]:
    commits = history.commits_since_fork(tree, upstream, tip)
    if not commits:
        raise BenchError(f"{tip} has no commit that {upstream} lacks; write TREE@BASE..BRANCH")
    if commits[0].parent is None:
        raise BenchError(f"{tree} has no commit from which {tip} forks from {upstream}")
    if len(commits) > MOST_COMMITS:
        raise BenchError(
            f"{spec.name} has {len(commits)} commits, and a series at most {MOST_COMMITS}; "
            "`pin-bench bisect` searches a long range"
        )
    return [
        replace(
            spec,
            name=f"{tree}@{commit}",
            label=commit[:SHORT_HASH],
            in_series=True,
            is_step=number > 0,
        )
        for number, commit in enumerate([commits[0].parent, *(commit.hash for commit in commits)])
    ]


def _inheriting(base: ServerSpec, own: ServerSpec) -> ServerSpec:
    """A value that differs might be meant for the patch, or for all servers but its tree."""
    pairs: dict[str, tuple[object, object]] = {
        f"--set {name}": (base.settings.get(name), value) for name, value in own.settings.items()
    }
    pairs |= {f"--{o}": (getattr(base, o), getattr(own, o)) for o in ("cc", "cflags", "configure")}
    for option, (inherited, given) in pairs.items():
        if inherited and given and inherited != given:
            raise BenchError(f"{own.name} inherits {option} from its tree; give only one value")
    return replace(
        base,
        settings={**base.settings, **own.settings},
        cc=own.cc or base.cc,
        cflags=own.cflags or base.cflags,
        configure=own.configure or base.configure,
        contrib=own.contrib or base.contrib,
    )


def expand(specs: Sequence[ServerSpec]) -> list[ServerSpec]:
    """One spec for each server. Expanding the result again changes nothing."""
    servers: list[ServerSpec] = []
    base = -1  # the position of the server that patches go on
    for position, given in enumerate(specs):
        spec = replace(given, position=position) if given.position is None else given
        name = (spec.name or "").strip()
        if not (name and _names_patches(name)):
            ends = history.split_range(name)
            servers += _each_commit(spec, *ends) if ends else [spec]
            base = len(servers) - 1
            continue

        patches = read_patches(history.as_path(name))
        if base < 0 or not names_source(servers[base].name or ""):
            raise BenchError(
                f"{name} needs a source tree before it, as in `compare ~/postgres@master {name}`"
            )
        for patch in patches:
            servers[base] = replace(servers[base], in_series=True)
            applied = (*servers[-1].patches, patch)
            servers.append(
                replace(
                    _inheriting(servers[base], spec),
                    label=patch.name,
                    patches=applied,
                    is_step=True,
                    position=spec.position,
                )
            )
    return servers
