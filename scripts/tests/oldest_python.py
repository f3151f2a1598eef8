"""Install the project on the oldest Python that it declares, and try it as an ordinary user."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pin_bench.servers.conda import conda_prefix
from pin_bench.servers.scratch import make_server_dir, scratch_dir, server_account

CHECKOUT = Path(__file__).resolve().parents[2]
TESTS = [
    "test_options.py",
    "test_store.py",
    "test_pool.py",
    "test_builds.py",
    "test_patch_series.py",
    "test_host.py",
]

if __name__ == "__main__":
    oldest = re.findall(r'requires-python = ">=(.*)"', (CHECKOUT / "pyproject.toml").read_text())[0]
    with scratch_dir() as folder:
        # Copies, since root's own files are out of that user's reach.
        python = shutil.copytree(conda_prefix("python", oldest), folder / "python", symlinks=True)
        python = python / "bin/python"
        project = folder / "project"
        subprocess.run(["git", "clone", "--quiet", CHECKOUT, project], check=True)
        subprocess.run([python, "-m", "ensurepip"], check=True, capture_output=True)
        install = ["-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--no-compile"]
        subprocess.run(
            [python, *install, "-e", project, "pytest", "pytest-xdist", "hypothesis"], check=True
        )

        home = make_server_dir(folder / "home")
        tests = [project / "scripts/tests" / name for name in TESTS]
        done = subprocess.run(
            [python, "-m", "pytest", "-q", "-n2", "-pno:cacheprovider", "-mnot slow", *tests],
            cwd=home,
            env=os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")},
            **server_account(),
        )
    sys.exit(done.returncode)
