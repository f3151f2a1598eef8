"""Every interleaving of PinBufferByHint() with those who change a buffer's page.

The model has one buffer, and the hint always points to it: the worst that a hint can do. A tag is
two words, read and written one at a time. Memory is sequentially consistent, so this checks the
protocol, and not the barriers that src/series/lookup/bufmgr.c argues for.
"""

from itertools import product
from typing import NamedTuple

import pytest

WANTED = (1, 1)
PAGES = (WANTED, (1, 2), (2, 1))  # a torn read of the other two looks like the first
NO_TAG = (0, 0)


class State(NamedTuple):
    """The word that a compare-and-swap covers."""

    pins: int = 0
    valid: bool = False
    locked: bool = False


class Buffer(NamedTuple):
    state: State = State()
    tag: tuple = NO_TAG
    content: tuple = NO_TAG
    mapped: frozenset = frozenset()  # the pages under which the mapping table has it

    def having(self, **changes):
        return self._replace(state=self.state._replace(**changes))


class ViolationError(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise ViolationError(complaint)


# A process yields each (next step, what it remembers, buffer) that one atomic step can lead to.


def reader(step, seen, buffer, bug):
    state = buffer.state
    match step:
        case "start" | "compare":
            word = int(step == "compare")
            if buffer.tag[word] == WANTED[word]:
                yield ("compare", "load")[word], None, buffer
            else:
                yield "start", None, buffer
        case "load":
            yield "swap", state, buffer
        case "swap":
            invalid = not seen.valid and bug != "pins an invalid buffer"
            if invalid or (seen.locked and bug != "ignores the header lock"):
                yield "start", None, buffer
            elif state != seen:
                yield "swap", state, buffer
            else:
                following = "use" if bug == "does not compare again" else "recheck 0"
                yield following, None, buffer.having(pins=state.pins + 1)
        case "recheck 0" | "recheck 1":
            word = int(step[-1])
            same = buffer.tag[word] == WANTED[word]
            yield ("recheck 1", "use")[word] if same else "unpin wrong", None, buffer
        case "use":
            require(buffer.content == buffer.tag == WANTED, "wrong page")
            require(state.valid and state.pins > 0 and WANTED in buffer.mapped, "wrong page")
            yield "unpin", None, buffer
        case "unpin" | "unpin wrong" if not state.locked:
            require(state.pins > 0, "lost pin")
            yield "start", None, buffer.having(pins=state.pins - 1)


def invalidate(step, seen, buffer, own_pins, done, busy):
    """As up to 18, unlocking stores the state that was seen on locking."""
    match step:
        case "lock" if not buffer.state.locked:
            if buffer.state.pins == own_pins and buffer.tag != NO_TAG:
                yield "clear 0", (buffer.state, buffer.tag), buffer.having(locked=True)
            else:
                yield busy, None, buffer
        case "clear 0":
            yield "clear 1", seen, buffer._replace(tag=(0, buffer.tag[1]))
        case "clear 1":
            yield "unlock", seen, buffer._replace(tag=NO_TAG)
        case "unlock":
            yield "unmap", seen[1], buffer._replace(state=seen[0]._replace(valid=False))
        case "unmap":
            yield done, None, buffer._replace(mapped=buffer.mapped - {seen})


def evictor(step, seen, buffer, bug):
    """Claims the buffer as a victim, and reads any page into it. The read can fail."""
    state = buffer.state
    yield from invalidate(step, seen, buffer, own_pins=1, done="map", busy="release")
    match step:
        case "start" if state.pins == 0 and not state.locked:
            yield "map" if buffer.tag == NO_TAG else "lock", None, buffer.having(pins=1)
        case "map":
            for page in set(PAGES) - buffer.mapped:
                yield "relock", page, buffer._replace(mapped=buffer.mapped | {page})
        case "relock" if not state.locked:
            require(state.pins == 1, "the victim is shared")
            yield "tag 0", seen, buffer.having(locked=True)
        case "tag 0":
            yield "tag 1", seen, buffer._replace(tag=(seen[0], buffer.tag[1]))
        case "tag 1":
            yield "tagged", seen, buffer._replace(tag=seen)
        case "tagged":
            yield "read", seen, buffer.having(locked=False)
        case "read":
            yield "validate", None, buffer._replace(content=seen)
            yield "release", None, buffer._replace(content=NO_TAG)
        case "validate" if not state.locked:
            yield "release", None, buffer.having(valid=True)
        case "release" if not state.locked:
            yield "start", None, buffer.having(pins=state.pins - 1)


def dropper(step, seen, buffer, bug):
    """InvalidateBuffer(), as for DROP or TRUNCATE, but with no regard for relation locks."""
    step = "lock" if step == "start" else step
    yield from invalidate(step, seen, buffer, own_pins=0, done="start", busy="start")


def explore(processes, bug=None):
    """Visit every state that the processes, which never end, can reach. Returns their steps."""
    first = (Buffer(), (("start", None),) * len(processes))
    visited, waiting = {first}, [first]
    while waiting:
        buffer, places = waiting.pop()
        for i, process in enumerate(processes):
            for step, seen, changed in process(*places[i], buffer, bug):
                world = (changed, (*places[:i], (step, seen), *places[i + 1 :]))
                if world not in visited:
                    visited.add(world)
                    waiting.append(world)
    return {step for _, places in visited for step, _ in places}


CASTS = [(reader, reader, evictor), (reader, evictor, dropper), (reader, evictor, evictor)]
BUGS = ["does not compare again", "pins an invalid buffer", "ignores the header lock"]


@pytest.mark.parametrize("processes", CASTS)
def test_no_interleaving_gives_a_wrong_page(processes):
    assert explore(processes) >= {"use", "unpin wrong", "unmap"}


@pytest.mark.parametrize(("processes", "bug"), list(product(CASTS, BUGS)))
def test_the_model_catches_a_planted_bug(processes, bug):
    with pytest.raises(ViolationError):
        explore(processes, bug)
