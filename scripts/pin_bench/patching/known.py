"""Refusing a tree whose own changes a patch would swallow.

known.json has a fingerprint of each upstream form of every definition that a patch removes,
bypasses, or relies on for its correctness.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from pin_bench.patching.csource import CSource, UnexpectedSourceError
from pin_bench.patching.tree import BUFMGR, Tree

FILE = Path(__file__).with_name("known.json")


def require_upstream(tree: Tree, names: Iterable[str]) -> None:
    """These definitions in bufmgr.c must be PostgreSQL's own, comments and spacing apart."""
    known = json.loads(FILE.read_text())
    bufmgr = CSource(BUFMGR, tree.read(BUFMGR))
    found = {name: bufmgr.fingerprint(name) for name in names}
    if changed := [f"{name} ({mark})" for name, mark in found.items() if mark not in known[name]]:
        raise UnexpectedSourceError(
            f"the patch would remove or bypass changes to {', '.join(changed)} in {BUFMGR}"
        )
