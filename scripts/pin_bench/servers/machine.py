"""What a result says of the machine that the driver ran on."""

import os
import platform
import re
from pathlib import Path
from typing import Any


def _read(path: str) -> str:
    """These files are Linux's, and not every kernel has each."""
    return Path(path).read_text().strip() if Path(path).exists() else ""


def describe_machine() -> dict[str, Any]:
    model = re.search(r"^model name\s*:\s*(.*)$", _read("/proc/cpuinfo"), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "memory_mb": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "governor": _read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        "clock_source": _read("/sys/devices/system/clocksource/clocksource0/current_clocksource"),
        "load_at_start": round(os.getloadavg()[0], 2),
    }
