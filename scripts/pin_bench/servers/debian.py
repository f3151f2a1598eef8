"""A release's source, for those who have no tree at hand: Debian's copy, or else upstream's."""

import hashlib
import re
import tarfile
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from pin_bench.console import say
from pin_bench.errors import BenchError
from pin_bench.servers.cache import cache_dir, cached
from pin_bench.servers.installation import require_supported
from pin_bench.servers.programs import run_program
from pin_bench.servers.scratch import scratch_dir

# A suite has one major version, and moves on to the next.
SUITES = ("unstable", "stable", "testing", "oldstable", "oldoldstable", "experimental")
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
UPSTREAM = "https://ftp.postgresql.org/pub/source"
TIMEOUT_SECONDS = 60


def _mirror() -> str:
    """The Debian mirror that this machine's apt uses."""
    listing = run_program(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"],
        "Debian's source packages need apt",
    )
    mirrors = re.findall(r"^\S+/debian/$", listing, re.MULTILINE)
    if not mirrors:
        raise BenchError("apt's sources name no Debian mirror")
    return str(mirrors[0])


def _from_suite(major: int, mirror: str, suite: str, folder: Path) -> Path:
    """Apt checks the signatures, and the machine's own lists are left alone."""
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sources.list").write_text(f"deb-src [signed-by={KEYRING}] {mirror} {suite} main\n")
    apt = [
        "apt-get",
        f"-oDir::Etc::SourceList={folder / 'sources.list'}",
        f"-oDir::Etc::SourceParts={folder / 'none'}",
        f"-oDir::State::Lists={folder / 'lists'}",
        f"-oDir::Cache={folder}",
    ]
    run_program([*apt, "update", "--error-on=any"], suite)
    fetch = ["source", "--download-only", "--only-source", f"postgresql-{major}"]
    run_program([*apt, *fetch], suite, cwd=folder)
    return next(folder.glob("*.orig.tar.*[z2]"))


def _from_debian(major: int, folder: Path) -> Path:
    mirror, reasons = _mirror(), []
    for suite in SUITES:
        try:
            return _from_suite(major, mirror, suite, folder / suite)
        except BenchError as error:
            reasons.append(f"{suite}: {str(error).splitlines()[-1].strip()}")
    raise BenchError("\n    ".join(reasons))


def _download(path: str) -> bytes:
    try:
        with urlopen(f"{UPSTREAM}/{path}", timeout=TIMEOUT_SECONDS) as response:
            return bytes(response.read())
    except (OSError, HTTPException) as error:
        raise BenchError(f"{UPSTREAM}/{path}: {error}") from None


def _from_upstream(major: int, folder: Path) -> Path:
    stages = ("beta", "rc", ".")
    found = re.findall(rf'href="v{major}(beta|rc|\.)(\d+)/?"', _download("").decode("latin-1"))
    if not found:
        raise BenchError(f"{UPSTREAM} has no release of {major}")
    version = str(major) + "".join(max(found, key=lambda v: (stages.index(v[0]), int(v[1]))))

    name = f"v{version}/postgresql-{version}.tar.bz2"
    content = _download(name)
    if _download(f"{name}.sha256").split()[:1] != [hashlib.sha256(content).hexdigest().encode()]:
        raise BenchError(f"{UPSTREAM}/{name} does not match its checksum")
    (folder / "source.tar.bz2").write_bytes(content)
    return folder / "source.tar.bz2"


def _unpack(archive: Path, tree: Path) -> None:
    """Plain files only, less their top folder. Not every Python has extractall(filter=)."""
    with tarfile.open(archive) as tar:
        for member in tar:
            parts = Path(member.name).parts[1:]
            if member.isfile() and ".." not in parts and (content := tar.extractfile(member)):
                file = tree.joinpath(*parts)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.read())
                file.chmod(0o755 if member.mode & 0o100 else 0o644)


def debian_source(major: int) -> Path:
    def fill(tree: Path) -> None:
        say(f"Fetching the source of PostgreSQL {major}")
        reasons = []
        with scratch_dir() as folder:
            for fetch in (_from_debian, _from_upstream):
                try:
                    return _unpack(fetch(major, folder), tree)
                except BenchError as error:
                    reasons.append(f"\n    {error}")
        raise BenchError(
            f"could not fetch the source of PostgreSQL {major}; name a source tree instead"
            + "".join(reasons)
        )

    require_supported(major)
    return cached(cache_dir("debian") / str(major), fill)
