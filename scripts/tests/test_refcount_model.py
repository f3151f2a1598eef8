"""Every design against a trivial model, under AddressSanitizer and UBSan."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conftest import CHECKOUT
from pin_bench.patching import designs
from pin_bench.servers.target import released

HERE = CHECKOUT / "scripts/tests/refcount"
TABLE, OWNER = "parts/ours/buf_refcount.c", "../series/owner/storage/buf_owner.h"
LARGEST_BUFFER = 2**31 - 1
FLAGS = (
    *("-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
    *("-fno-strict-aliasing", "-Wall", "-Werror", "-D_GNU_SOURCE", "-DUSE_ASSERT_CHECKING"),
)


def compile_model(program, design, src=CHECKOUT / "src"):
    header = src / "refcount" / designs.header(design).name
    header = HERE / "listed.h" if design == designs.OURS else header
    command = ["cc", *FLAGS, f"-I{src}", "-o", program]
    command += [f"-I{src}/refcount/parts/ours", f"-I{src}/series/owner"]
    command += ["-isystem", released(18).headers, "-idirafter", src / "shim"]
    command += [f'-DDESIGN_HEADER="{header}"', HERE / "model.c", HERE / "stand_ins.c"]
    subprocess.run(command, check=True)
    return program


def run_model(program, seed=1, steps=100_000, keys=3000, first=1, stride=1):
    command = [program, *map(str, (seed, steps, keys, first, stride))]
    # LeakSanitizer needs ptrace, which containers often forbid; the model counts bytes itself.
    env = {"ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


def events(done):
    assert done.returncode == 0, done.stderr
    return {name: int(count) for name, count in (pair.split("=") for pair in done.stdout.split())}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("models"), designs.names()
    with ThreadPoolExecutor(cpu_count()) as pool:
        programs = pool.map(lambda name: compile_model(folder / name, name), names)
        return dict(zip(names, programs, strict=True))


@pytest.mark.parametrize("design", designs.names())
@pytest.mark.parametrize(
    ("first", "stride"),
    [(1, 1), (4095, 4096), (1, 2**19), (LARGEST_BUFFER - 2999, 1), (1, 832_040 // 2)],
    ids=["dense", "last slot", "first slot", "largest", "golden"],
)
def test_growth_collisions_and_failures(models, design, first, stride):
    seen = events(run_model(models[design], steps=40_000, first=first, stride=stride))
    assert seen["most_held"] > 1000
    assert min(seen["allocations_failed"], seen["overflows_refused"], seen["released_in_bulk"]) > 0


@pytest.mark.parametrize("design", designs.names())
@settings(max_examples=15)
@given(
    seed=st.integers(0, 2**32 - 1),
    keys=st.integers(1, 12) | st.integers(13, 400),
    first=st.integers(1, 2**20),
    stride=st.integers(0, 20).map(lambda bits: 2**bits) | st.integers(1, 10_000),
)
def test_any_keys(models, design, seed, keys, first, stride):
    assert events(run_model(models[design], seed, 10_000, keys, first, stride))["most_held"] > 0


def test_ours_gives_its_memory_back(models):
    assert events(run_model(models["ours"]))["bytes_at_rest"] <= 5000


@pytest.mark.parametrize(
    ("design", "file", "right", "wrong", "complaint"),
    [
        ("ours", TABLE, "UnlistPrivateRefCountEntry(entry);", "{}", "use-after-free|failed"),
        ("ours", OWNER, " && likely(entry->owner == owner)", "", "failed"),
        ("ours", OWNER, " && likely(owner == OpenPinOwner)", "", "failed"),
        ("compact", "parts/count.h", "== REFCOUNT_MAX", "== 1 << 29", "fails.pin"),
        ("no-array", "no_array.h", "table_make_room(PrivateRefCounts);", "", "may_allocate"),
    ],
)
def test_the_model_catches_a_planted_bug(tmp_path, design, file, right, wrong, complaint):
    src = shutil.copytree(CHECKOUT / "src", tmp_path / "src")
    broken = src / "refcount" / file
    assert right in broken.read_text()
    broken.write_text(broken.read_text().replace(right, wrong))

    done = run_model(compile_model(tmp_path / "model", design, src))
    assert done.returncode != 0
    assert re.search(complaint, done.stderr)
