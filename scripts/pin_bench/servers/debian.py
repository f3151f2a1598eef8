"""PostgreSQL's source from Debian's source packages, for those who have no tree at hand."""

import re
import tarfile
from pathlib import Path

from filelock import FileLock

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.servers.cache import cache_dir
from pin_bench.servers.programs import run_program
from pin_bench.servers.scratch import scratch_dir

SUITES = {15: "bookworm", 17: "trixie", 18: "sid"}
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def _mirror() -> str:
    """The Debian mirror that this machine's apt uses."""
    listing = run_program(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"],
        "Debian's source packages need apt",
    )
    mirrors = re.findall(r"^\S+/debian/$", listing, re.MULTILINE)
    if not mirrors:
        raise BenchError("apt's sources name no Debian mirror; pass a source tree instead")
    return str(mirrors[0])


def debian_source(major: int) -> Path:
    """The upstream tree inside the package, fetched with no change to the machine's apt."""
    if major not in SUITES:
        raise BenchError(f"Debian has the source of {', '.join(map(str, SUITES))}, not of {major}")

    tree = cache_dir("debian") / str(major)
    with FileLock(f"{tree}.lock"):
        if tree.exists():
            return tree

        say(f"Fetching Debian's source package of PostgreSQL {major}")
        with scratch_dir() as folder:
            (folder / "lists/partial").mkdir(parents=True)
            entry = f"deb-src [signed-by={KEYRING}] {_mirror()} {SUITES[major]} main\n"
            (folder / "sources.list").write_text(entry)
            apt = [
                "apt-get",
                f"-oDir::Etc::SourceList={folder / 'sources.list'}",
                f"-oDir::Etc::SourceParts={folder / 'none'}",
                f"-oDir::State::Lists={folder / 'lists'}",
                f"-oDir::Cache={folder}",
            ]
            failure = f"could not fetch Debian's postgresql-{major}"
            run_program([*apt, "update", "--error-on=any"], failure)
            run_program(
                [*apt, "source", "--download-only", f"postgresql-{major}"], failure, cwd=folder
            )

            partial = tree.with_suffix(".partial")
            with tarfile.open(next(folder.glob("*.orig.tar.*[z2]"))) as tar:
                tar.extractall(partial, filter="data")
            next(partial.iterdir()).rename(tree)
            partial.rmdir()
    return tree
