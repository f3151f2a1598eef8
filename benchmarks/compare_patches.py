"""How soon `compare` sees a real edit to PostgreSQL 18, and whether it sees harmless ones."""

import re
import secrets
import time

import numpy as np

from harness import EIGHT_CELLS, compare, run_parts
from pin_bench import api
from pin_bench.servers.debian import debian_source
from pin_bench.servers.target import resolve

BUFMGR = "src/backend/storage/buffer/bufmgr.c"
HOT = "ReadBufferExtended|PinBuffer|UnpinBufferNoOwner|GetPrivateRefCountEntry|ReleaseBuffer"
SHIFTS = (1, 12, 25, 40, 55)  # x86 only


def _with_edit(pattern: str, replacement: str) -> list[api.ServerSpec]:
    text, count = re.subn(
        pattern, replacement, (debian_source(18) / BUFMGR).read_text(), flags=re.MULTILINE
    )
    assert count == 1
    return [api.ServerSpec("debian:18"), api.ServerSpec("debian:18", changes={BUFMGR: text})]


def after_an_edit() -> None:
    unseen = f"/* {secrets.token_hex(4)} */"
    servers = _with_edit(r"(define REFCOUNT_ARRAY_ENTRIES) \d+", rf"\1 16 {unseen}")
    resolve(servers[:1])
    began = time.monotonic()
    table = compare(EIGHT_CELLS, servers, api.Sizing()).comparison
    print(f"From a one-line edit to a verdict on 8 cells: {time.monotonic() - began:.0f} s")
    print("With 16 slots, 12 pins are:", *table[table["pins"] == 12]["verdict"])


def moved_code() -> None:
    """Each edit has a hot function jump over some bytes, and differs from the first in how many."""

    def shifted(size: int) -> api.ServerSpec:
        jump = f'asm volatile("jmp 1f; .skip {size}; 1:");'
        text = (debian_source(18) / BUFMGR).read_text()
        text, count = re.subn(
            rf"^(?:{HOT})\([^{{;]*\n\{{", rf"\g<0> {jump}", text, flags=re.MULTILINE
        )
        assert count == len(HOT.split("|"))
        return api.ServerSpec("debian:18", label=f"{size} bytes", changes={BUFMGR: text})

    table = compare(EIGHT_CELLS, list(map(shifted, SHIFTS)), api.Sizing(time_limit=40)).comparison
    errors = np.abs(np.log(table["ratio"]))
    print(
        f"Shifting the code inside the hot functions changed the time by "
        f"{np.sqrt(np.mean(errors**2)):.1%} "
        f"(rms), and by {np.expm1(errors.max()):.1%} at most."
    )
    print(
        "Verdicts:", ", ".join(f"{n} {name}" for name, n in table["verdict"].value_counts().items())
    )


if __name__ == "__main__":
    run_parts(after_an_edit, moved_code)
