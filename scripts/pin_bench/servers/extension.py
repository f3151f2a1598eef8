"""Building the extension for an installation, cached by content."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from pin_bench.console import say
from pin_bench.servers.cache import cache_dir, cache_key, cached, files_under, forget_old
from pin_bench.servers.installation import Installation
from pin_bench.servers.programs import make_jobs, require_compiler, run_build_tool
from pin_bench.servers.recipe import mention_environment

SOURCE_SUFFIXES = {".c", ".h", ".mk"}
EXTENSIONS_KEPT = 60
LIBRARY_SUFFIXES = {".so", ".dylib"}


def source_root() -> Path:
    """The folder with the extension's Makefile: inside the wheel, or the checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "extension" if (package / "extension").is_dir() else package.parents[1]


def sources() -> dict[Path, Path]:
    """Each source file, by its place in a build folder."""
    root = source_root()
    files = [root / "Makefile", root / "pin_bench.control", *root.glob("pin_bench--*.sql")]
    files += [file for file in (root / "src").rglob("*") if file.suffix in SOURCE_SUFFIXES]
    return {file.relative_to(root): file for file in files}


def copy_sources(files: dict[Path, Path], folder: Path) -> None:
    for place, file in files.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / place)


def _key(installation: Installation, files: dict[Path, Path]) -> str:
    """A patch may change a struct that the extension inlines, so the server's headers count."""
    headers = installation.headers
    inputs = files | {Path(n): headers / n for n, _ in files_under(headers) if n.endswith(".h")}
    digest = hashlib.sha256()
    for place in sorted(inputs, key=str):
        digest.update(bytes(place) + hashlib.sha256(inputs[place].read_bytes()).digest())
    flags = [installation.config.get(name) for name in ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")]
    return cache_key(flags, digest.digest())


def _append_to_last_script(build: Path, extra_sources: Sequence[Path]) -> None:
    """By whichever scripts CREATE EXTENSION reaches the default version, one of these is last."""
    control = (build / "pin_bench.control").read_text()
    (version,) = re.findall(r"^default_version\s*=\s*'(.*)'", control, re.MULTILINE)
    for script in build.glob(f"pin_bench*--{version}.sql"):
        with script.open("ab") as text:
            text.writelines(b"\n" + f.read_bytes() for f in extra_sources if f.suffix == ".sql")


def install_with_extension(
    original: Installation, folder: Path, extra_sources: Sequence[Path] = ()
) -> Installation:
    """Copy the installation into an empty folder, and install the extension in the copy."""
    copy = original.copy_to(folder / "install")
    files = sources() | {Path("src", file.name): file for file in extra_sources}

    def fill(built: Path) -> None:
        require_compiler()
        mention_environment()
        say(f"Building the extension for {original.version}")
        original.copy_build_files_to(folder / "install")
        copy_sources(files, folder / "build")
        _append_to_last_script(folder / "build", extra_sources)
        run_build_tool(
            ["make", "-s", make_jobs(), f"PG_CONFIG={copy.bin / 'pg_config'}"],
            f"the extension did not build for {original.version}",
            cwd=folder / "build",
        )
        for product in (folder / "build").glob("pin_bench*"):
            shutil.copy(product, built)
        forget_old("extensions", EXTENSIONS_KEPT)

    for file in cached(cache_dir("extensions") / _key(original, files), fill).glob("pin_bench*"):
        home = copy.modules if file.suffix in LIBRARY_SUFFIXES else copy.share / "extension"
        shutil.copyfile(file, home / file.name).chmod(0o755)
    return copy
