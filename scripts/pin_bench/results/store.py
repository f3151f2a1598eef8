"""Opening a result folder of any released format. All else in it derives from what is read here."""

import json
from pathlib import Path

import msgspec

from pin_bench.errors import BenchError
from pin_bench.results import format1
from pin_bench.results.record import FORMAT_VERSION, Run, Suite
from pin_bench.results.samples import read_samples
from pin_bench.results.tables import Results


class _Header(msgspec.Struct):
    format_version: int
    parts: list[str] | None = None


def read_record(folder: Path) -> Run | Suite:
    path = folder / "run.json"
    if not path.is_file():
        raise BenchError(f"{folder} is not a result folder: it has no run.json")
    try:
        content = json.loads(path.read_bytes())
        header = msgspec.convert(content, _Header, strict=False)
        if not 1 <= header.format_version <= FORMAT_VERSION:
            raise BenchError(
                f"{path} has format version {header.format_version}, and this pin_bench reads 1 "
                f"to {FORMAT_VERSION}; upgrade pin_bench"
            )
        content["format_version"] = header.format_version
        if header.parts is not None:
            return msgspec.convert(content, Suite)
        if header.format_version == 1:
            content = format1.migrate_run(content)
        return msgspec.convert(content, Run)
    except KeyError as error:
        raise BenchError(f"{path} is damaged: it has no {error}; restore it") from error
    except (ValueError, TypeError, IndexError, msgspec.ValidationError) as error:
        raise BenchError(f"{path} is damaged: {error}; restore it") from error


def load(folder: Path) -> Results:
    run = read_record(folder)
    if isinstance(run, Suite):
        raise BenchError(f"{folder} holds several experiments; name one of its subfolders")
    if run.samples.rows == 0:
        raise BenchError(f"{folder} holds no samples: its run ended before it took any")
    results = Results(run, read_samples(folder / "samples.csv", run), folder)
    return format1.add_columns(results) if run.format_version == 1 else results
