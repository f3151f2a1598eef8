"""Run clang-tidy on the given C files, against the newest supported server's headers."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

from pin_bench.servers.conda import MAJOR_VERSIONS
from pin_bench.servers.target import released

if __name__ == "__main__":
    tidy = Path(sys.executable).with_name("clang-tidy")
    headers = released(MAJOR_VERSIONS[-1]).headers
    flags = ["-D_GNU_SOURCE", "-Isrc", "-isystem", headers, "-idirafter", "src/shim"]

    def check(file):
        return subprocess.call([tidy, "--quiet", file, "--", *flags])

    with ThreadPoolExecutor(cpu_count()) as pool:
        sys.exit(any(list(pool.map(check, sys.argv[1:]))))
