"""The machine that the driver runs on, and how much of it this process may use."""

import math
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path("/")
CPU0 = "sys/devices/system/cpu/cpu0"


def _read(path: str | Path) -> str:
    """These files are Linux's, and not every kernel has each."""
    try:
        return (ROOT / path).read_text(errors="replace").strip()
    except OSError:
        return ""


def _ask(*command: str) -> str:
    try:
        english = os.environ | {"LC_ALL": "C"}
        return subprocess.run(command, env=english, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""


def _control_groups(controller: str) -> list[Path]:
    """The folders of our cgroup and of those above it, whose limits all apply."""
    folders = []
    for controllers, name in re.findall(r"^\d+:([^:]*):/(.*)$", _read("proc/self/cgroup"), re.M):
        if not controllers or controller in controllers.split(","):
            mount = Path("sys/fs/cgroup", controller if controllers else "")
            folders += [mount / part for part in (Path(name), *Path(name).parents)]
    return folders


def available_cpus() -> list[int]:
    """The CPUs on which this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cpu_count() -> int:
    """How many processes can run at once without being held back by a quota."""
    limits = [len(available_cpus())]
    for group in _control_groups("cpu"):
        version_1 = f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        if quota := re.fullmatch(r"(\d+) (\d+)", _read(group / "cpu.max") or version_1):
            limits.append(math.floor(int(quota[1]) / int(quota[2])))
    return max(1, min(limits))


def _memory_limits() -> dict[Path, int]:
    """In bytes, by cgroup."""
    return {
        group: int(limit)
        for group in _control_groups("memory")
        if (
            limit := _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        ).isdigit()
    }


def available_memory() -> int:
    """The machine's memory in bytes, or a container's limit if that is less."""
    return min(
        [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_memory_limits().values()]
    )


def free_memory() -> int:
    """What other processes leave of that, as far as Linux tells. Cached files count as free."""
    meminfo = _read("proc/meminfo")
    free = [1024 * int(kb) for kb in re.findall(r"^MemAvailable:\s*(\d+)", meminfo, re.M)]
    # Huge pages are set aside for such as a buffer pool, and are not counted as available.
    if huge := re.search(r"^HugePages_Free:\s*(\d+).*^Hugepagesize:\s*(\d+)", meminfo, re.M | re.S):
        free = [size + 1024 * int(huge[1]) * int(huge[2]) for size in free]
    for group, limit in _memory_limits().items():
        stat = dict(re.findall(r"^(\w+) (\d+)$", _read(group / "memory.stat"), re.M))
        names = ("anon", "shmem") if "anon" in stat else ("total_rss", "total_shmem")
        free.append(max(0, limit - sum(int(stat.get(name, 0)) for name in names)))
    return min([available_memory(), *free])


def cache_sizes() -> dict[str, int]:
    """Bytes in each level of one CPU's data caches, as far as the system tells."""
    if sys.platform == "darwin":
        names = {"L1": "hw.l1dcachesize", "L2": "hw.l2cachesize", "L3": "hw.l3cachesize"}
        answers = {level: _ask("sysctl", "-n", name) for level, name in names.items()}
        return {level: int(size) for level, size in answers.items() if size.strip("0")}
    sizes = {}
    for cache in sorted(ROOT.glob(f"sys/devices/system/cpu/cpu{available_cpus()[0]}/cache/index*")):
        size = re.fullmatch(r"(\d+)K", _read(cache / "size"))
        if size and _read(cache / "type") != "Instruction":
            sizes[f"L{_read(cache / 'level')}"] = int(size[1]) * 1024
    return sizes


def _cpu_name() -> str:
    if sys.platform == "darwin":
        return _ask("sysctl", "-n", "machdep.cpu.brand_string")
    cpuinfo = _read("proc/cpuinfo")
    # An arm64 kernel gives only numbers, whose names lscpu knows.
    model_name = re.compile(r"^\s*model name\s*:[ \t]*(\w.*)$", re.IGNORECASE | re.MULTILINE)
    if model := model_name.search(cpuinfo) or model_name.search(_ask("lscpu")):
        return model[1]
    numbers = dict(re.findall(r"^CPU (implementer|part)\s*:\s*(\S+)", cpuinfo, re.MULTILINE))
    return " ".join([platform.machine(), *(f"{name} {value}" for name, value in numbers.items())])


def describe_machine() -> dict[str, Any]:
    return {
        "cpu": _cpu_name(),
        "cores": cpu_count(),
        "memory_mb": available_memory() // 2**20,
        "caches": cache_sizes(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "governor": _read(f"{CPU0}/cpufreq/scaling_governor"),
        "clock_source": _read("sys/devices/system/clocksource/clocksource0/current_clocksource"),
        "load_at_start": round(os.getloadavg()[0], 2),
    }
