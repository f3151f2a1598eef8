"""What the driver finds on a user's machine: limits, folders, leftovers and downloads."""

import hashlib
import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from pin_bench.errors import BenchError, ServerUnusable
from pin_bench.servers import cache, debian, extension, installation, machine
from pin_bench.servers.launcher import running
from pin_bench.servers.scratch import scratch_dir
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import distinct_labels, released, resolve

V2 = {"proc/self/cgroup": "0::/job/step"}
V1 = {"proc/self/cgroup": "4:memory:/job\n1:cpu,cpuacct:/job\n0::/"}
GROUPS = "sys/fs/cgroup"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def system(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(machine, "available_cpus", lambda: list(range(8)))
    monkeypatch.setattr(sys, "platform", "linux")
    return lambda files: write(tmp_path, files)


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({}, 8),
        (V2 | {f"{GROUPS}/job/step/cpu.max": "max 100000"}, 8),
        (V2 | {f"{GROUPS}/job/cpu.max": "350000 100000"}, 3),
        (V2 | {f"{GROUPS}/cpu.max": "50000 100000"}, 1),
        (V1 | {f"{GROUPS}/cpu/cpu.cfs_{k}_us": v for k, v in [("quota", "2"), ("period", "1")]}, 2),
        (
            V1 | {f"{GROUPS}/cpu/cpu.cfs_{k}_us": v for k, v in [("quota", "-1"), ("period", "1")]},
            8,
        ),
    ],
)
def test_a_cpu_quota(system, files, count):
    system(files)
    assert machine.cpu_count() == machine.describe_machine()["cores"] == count


@pytest.mark.parametrize(
    "files",
    [
        V2 | {f"{GROUPS}/job/memory.max": "1048576", f"{GROUPS}/job/step/memory.max": "max"},
        V1 | {f"{GROUPS}/memory/job/memory.limit_in_bytes": "1048576"},
    ],
)
def test_a_memory_limit(system, files):
    system(files)
    assert machine.available_memory() == 2**20


MEMINFO = "MemAvailable: {} kB\nHugePages_Free: {}\nHugePages_Rsvd: 0\nHugepagesize: 2048 kB"


@pytest.mark.parametrize(
    "files",
    [
        {"proc/meminfo": MEMINFO.format(3072, 0)},
        {"proc/meminfo": MEMINFO.format(1024, 1)},
        V2
        | {f"{GROUPS}/job/memory.max": str(6 * 2**20)}
        | {f"{GROUPS}/job/memory.stat": f"anon {2**21}\nfile {2**22}\nshmem {2**20}"},
        V1
        | {f"{GROUPS}/memory/job/memory.limit_in_bytes": str(6 * 2**20)}
        | {f"{GROUPS}/memory/job/memory.stat": f"total_rss {2**21}\ntotal_shmem {2**20}"},
    ],
)
def test_memory_that_others_use_is_not_free(system, files):
    system(files)
    assert machine.free_memory() == 3 * 2**20 < machine.available_memory()


def test_caches_of_data(system):
    caches = [("1", "Data", "32K"), ("1", "Instruction", "64K"), ("2", "Unified", "1024K")]
    for n, texts in enumerate(caches):
        names = (f"{machine.CPU0}/cache/index{n}/{name}" for name in ("level", "type", "size"))
        system(dict(zip(names, texts, strict=True)))
    assert machine.cache_sizes() == {"L1": 2**15, "L2": 2**20}


@pytest.mark.parametrize(
    ("lscpu", "name"),
    [
        ("Model name:   Neoverse-V1", "Neoverse-V1"),
        ("Model name: -", "implementer 0x41 part 0xd40"),
    ],
)
def test_the_name_of_an_arm64_cpu(system, monkeypatch, lscpu, name):
    system({"proc/cpuinfo": "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd40\n"})
    monkeypatch.setattr(machine, "_ask", lambda *command: lscpu)
    assert machine.describe_machine()["cpu"].endswith(name)


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_affinity():
    cpu = machine.available_cpus()[-1]
    script = "from pin_bench.servers.machine import *; print(available_cpus(), cpu_count())"
    output = subprocess.check_output(
        [sys.executable, "-c", script], text=True, preexec_fn=lambda: os.sched_setaffinity(0, {cpu})
    )
    assert output == f"[{cpu}] 1\n"


def test_macos_finds_libraries_and_signs_again(tmp_path, monkeypatch):
    server = released(18)
    write(tmp_path, {"codesign": f'#!/bin/sh\necho "$@" > {tmp_path}/signed', "a": "/old\0\0\0"})
    (tmp_path / "codesign").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "platform", "darwin")

    assert list(server.environment()) == ["DYLD_LIBRARY_PATH"]
    installation._rewrite_prefix(tmp_path / "a", b"/old", b"/new")
    assert (tmp_path / "signed").read_text() == f"--force --sign - {tmp_path}/a\n"


def test_a_home_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # stops even root
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr(cache, "FALLBACK_PARENT", tmp_path)
    assert cache.cache_dir("builds") == tmp_path / f"pin_bench-cache-{os.geteuid()}/builds"

    monkeypatch.setattr(cache, "FALLBACK_PARENT", tmp_path / "file")
    with pytest.raises(BenchError, match="set XDG_CACHE_HOME"):
        cache.cache_dir("builds")


def test_only_old_entries_are_forgotten(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    builds = cache.cache_dir("builds")
    for age, name in enumerate(["oldest", "locked", "old"]):
        os.utime(cache.cached(builds / name, Path.touch), (age, age))
    for name in ("today", "now"):
        cache.cached(builds / name, Path.touch)
    with cache.locked(builds / "locked"):
        cache.forget_old("builds", keep=1)
    assert {path.name for path in builds.iterdir() if path.is_dir()} == {"locked", "today", "now"}


def test_what_a_killed_run_left_is_swept(monkeypatch):
    script = (
        "import os; from pin_bench.servers.scratch import scratch_dir\n"
        "with scratch_dir(): os.kill(os.getpid(), 9)"
    )
    with scratch_dir() as parent:
        monkeypatch.setattr(tempfile, "tempdir", str(parent))
        (parent / "pin_bench-checkout").mkdir()
        with scratch_dir() as live:
            subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(parent)})
            assert len(list(parent.iterdir())) == 3
            with scratch_dir() as new:
                assert set(parent.iterdir()) == {parent / "pin_bench-checkout", live, new}


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """A machine with no apt, and a folder in place of the project's downloads."""
    site, versions = tmp_path / "site", ["21beta3", "21.2", "21.10", "21rc1", "210.99"]
    write(site, {"index": "".join(f'<a href="v{version}/">' for version in versions)})
    (site / "v21.10").mkdir()
    archive = site / "v21.10/postgresql-21.10.tar.bz2"
    with tarfile.open(archive, "w:bz2") as tar:
        for name in ("top/configure", "top/../outside"):
            member = tarfile.TarInfo(name)
            member.size, member.mode = 4, 0o755
            tar.addfile(member, io.BytesIO(b"text"))
    Path(f"{archive}.sha256").write_text(f"{hashlib.sha256(archive.read_bytes()).hexdigest()}  x")

    def urlopen(url, timeout):
        return (site / (url.removeprefix(f"{debian.UPSTREAM}/") or "index")).open("rb")

    monkeypatch.setattr(debian, "urlopen", urlopen)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(site))
    return archive


def test_the_latest_upstream_release_is_the_last_resort(upstream):
    tree = debian.debian_source(21)
    assert os.access(tree / "configure", os.X_OK) and not (tree.parent / "outside").exists()

    (tree / "configure").write_text("")
    assert (debian.debian_source(21) / "configure").read_text() == "text"
    with pytest.raises(BenchError, match=r"(?s)need apt.*no release of 22"):
        debian.debian_source(22)


def test_a_download_is_verified(upstream):
    upstream.write_bytes(upstream.read_bytes() + b"\0")
    with pytest.raises(BenchError, match="does not match its checksum"):
        debian.debian_source(21)


def test_every_suite_is_searched(upstream, monkeypatch):
    def from_suite(major, mirror, suite, folder):
        if suite != debian.SUITES[-1]:
            raise BenchError("no such package")
        return upstream

    monkeypatch.setattr(debian, "_mirror", str)
    monkeypatch.setattr(debian, "_from_suite", from_suite)
    assert (debian.debian_source(22) / "configure").exists()


@pytest.mark.parametrize(
    ("default", "last"), [("1.0", ["1.0"]), ("1.1", ["1.0--1.1"]), ("2", ["1.1--2", "2"])]
)
def test_extra_sql_goes_into_the_script_that_runs_last(tmp_path, default, last):
    scripts = {f"pin_bench--{versions}.sql": "" for versions in ("1.0", "1.0--1.1", "1.1--2", "2")}
    write(tmp_path, scripts | {"pin_bench.control": f"default_version = '{default}'", "x.sql": "x"})
    extension._append_to_last_script(tmp_path, [tmp_path / "x.sql"])
    changed = [name for name in scripts if (tmp_path / name).read_text()]
    assert changed == [f"pin_bench--{versions}.sql" for versions in last]


def test_labels_show_what_differs():
    settings = [{"jit": "on"}, {"jit": "on", "primary_conninfo": "password=s3cret"}, {"jit": "on"}]
    labels = [target.label for target in resolve([ServerSpec("18", one) for one in settings])]
    assert labels[::2] == ["18", "18 #3"]
    assert re.fullmatch(r"18 primary_conninfo=\S+", labels[1]) and "s3cret" not in labels[1]
    assert distinct_labels(["a\x1b\x00b", "a b #3", "a\nb"]) == ["a b", "a b #3", "a b #3 #3"]


def test_a_server_that_does_not_start_is_unusable():
    spec = ServerSpec("18", {"no_such": "1"}, label="mine")
    with pytest.raises(ServerUnusable) as caught, running([spec], {"pin_bench.own_pool": "on"}):
        pass
    assert caught.value.label == "mine" and "no_such" in str(caught.value)
