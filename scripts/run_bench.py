#!/usr/bin/env python3
"""Run the driver from a checkout, in a .venv that is made on first use."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    checkout = Path(__file__).resolve().parents[1]
    venv = checkout / ".venv"
    if find_spec("rattler") is None and Path(sys.prefix) != venv:
        if subprocess.call(["make", "-s", "venv"], cwd=checkout, stdout=sys.stderr) != 0:
            sys.exit(2)
        os.execv(venv / "bin/python", [str(venv / "bin/python"), *sys.argv])

    from pin_bench.cli.main import main

    sys.exit(main())
