"""Retake the figures and plots of docs/results.md. Run it with nothing else running.

The page has a pair of comments around each set of figures, and the first holds their command:

    <!-- run: pin-bench sweep --server 18 | cost breakdown -->
    <!-- end -->

The command is the driver's, with the plots to show, or a program in this folder. Give words to
retake only the figures whose command has one of them.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

from harness import DRIVER
from pin_bench.servers.machine import describe_machine

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent / "docs"
BLOCK = r"(<!-- run: {} -->\n).*?(<!-- end -->)"


def machine() -> str:
    facts = describe_machine()
    caches = ", ".join(f"{size // 1024:,} kB of {level}" for level, size in facts["caches"].items())
    return (
        f"The figures were taken on {date.today()}, on {facts['cores']} cores of an {facts['cpu']} "
        f"with {facts['memory_mb'] // 1024} GB of memory and {caches}, under {facts['system']}.\n"
    )


def driver(arguments: list[str], plots: list[str]) -> str:
    with tempfile.TemporaryDirectory() as out:
        summary = subprocess.check_output([*DRIVER, *arguments, "--out", out], text=True)
        names = [f"{arguments[0]}-{plot}.svg" for plot in plots]
        for plot, name in zip(plots, names, strict=True):
            shutil.copyfile(Path(out, f"{plot}.svg"), DOCS / "img" / name)
    images = "".join(f"\n![{plot}](img/{name})\n" for plot, name in zip(plots, names, strict=True))
    return f"```\n{summary.strip()}\n```\n{images}"


def program(name: str, arguments: list[str]) -> str:
    """It prints the rows of Markdown tables, and sentences."""
    printed = subprocess.check_output([sys.executable, HERE / name, *arguments], text=True)
    lines = (line if line[:1] in "|" else f"- {line}" for line in printed.splitlines())
    return "\n".join([f"    python benchmarks/{shlex.join([name, *arguments])}\n", *lines, ""])


def figures(marker: str) -> str:
    command, _, plots = marker.partition("|")
    name, *arguments = shlex.split(command)
    if name == "machine":
        return machine()
    return driver(arguments, plots.split()) if name == "pin-bench" else program(name, arguments)


def retake(page: Path, marker: str) -> None:
    taken = figures(marker)
    block = re.compile(BLOCK.format(re.escape(marker)), re.DOTALL)
    page.write_text(block.sub(lambda found: f"{found[1]}\n{taken}\n{found[2]}", page.read_text()))


if __name__ == "__main__":
    results = DOCS / "results.md"
    for marker in re.findall(r"<!-- run: (.*) -->", results.read_text()):
        if any(word in marker for word in sys.argv[1:] or [""]):
            print(marker, flush=True)
            retake(results, marker)
