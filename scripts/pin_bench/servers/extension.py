"""Building the extension for an installation, cached by content."""

import hashlib
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from filelock import FileLock

from pin_bench.console import say
from pin_bench.servers.cache import cache_dir
from pin_bench.servers.installation import Installation
from pin_bench.servers.programs import make_jobs, require_compiler, run_program

SOURCE_SUFFIXES = {".c", ".h", ".mk"}
INSTALL_SCRIPT = "pin_bench--1.0.sql"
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


def _digest(text: str, files: Iterable[Path]) -> str:
    digest = hashlib.sha256(text.encode())
    for file in files:
        digest.update(file.name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:20]


def install_with_extension(
    original: Installation, folder: Path, extra_sources: Sequence[Path] = ()
) -> Installation:
    """Copy the installation into an empty folder, and install the extension in the copy."""
    copy = original.copy_to(folder / "install")

    files = sources() | {Path("src", file.name): file for file in extra_sources}
    flags = repr([original.config.get(name) for name in ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")])
    # A patch may change a struct that the extension inlines, so the headers count too.
    headers = sorted(original.headers.rglob("*.h"))
    built = cache_dir("extensions") / _digest(flags, [*sorted(files.values()), *headers])

    with FileLock(f"{built}.lock"):
        if not built.exists():
            require_compiler()
            say(f"Building the extension for {original.version}")
            original.copy_build_files_to(folder / "install")
            copy_sources(files, folder / "build")
            with (folder / "build" / INSTALL_SCRIPT).open("a") as script:
                script.writelines(f.read_text() for f in extra_sources if f.suffix == ".sql")
            run_program(
                ["make", "-s", make_jobs(), f"PG_CONFIG={copy.bin / 'pg_config'}"],
                f"the extension did not build for {original.version}",
                cwd=folder / "build",
            )
            partial = built.with_suffix(".partial")
            partial.mkdir(exist_ok=True)
            for product in (folder / "build").glob("pin_bench*"):
                shutil.copy(product, partial)
            partial.rename(built)

    for file in built.iterdir():
        home = copy.modules if file.suffix in LIBRARY_SUFFIXES else copy.share / "extension"
        shutil.copyfile(file, home / file.name).chmod(0o755)
    return copy
