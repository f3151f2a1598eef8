"""Writing a run as it goes, so that whatever ends it, its finished rounds are kept."""

import csv
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pin_bench.errors import BenchError
from pin_bench.results import gate
from pin_bench.results.folders import write_json
from pin_bench.results.record import CellValues, Checksums, Run, Status, Wait
from pin_bench.results.samples import series_name
from pin_bench.results.tables import Results
from pin_bench.signals import uninterrupted


class Recorder:
    def __init__(self, folder: Path, run: Run) -> None:
        self.folder = folder
        self.run = run
        self._cell = slice(3, 3 + len(run.columns.keys))
        self._rows: list[Sequence[Any]] = []
        self._unsaved: list[Sequence[Any]] = [run.columns.of_samples]
        self._log_sums: dict[str, float] = defaultdict(float)
        self._waits: Counter[tuple[str, CellValues, str]] = Counter()
        # Of two runs given one folder, only the first gets it.
        (folder / "samples.csv").touch(exist_ok=False)
        self.save()

    def add(
        self, rows: Sequence[Sequence[Any]], waits: Iterable[tuple[str, CellValues, str, int]] = ()
    ) -> None:
        """Rows of samples.csv, and the fields of a Wait."""
        if not all(0 < row[-1] < math.inf for row in rows):
            raise BenchError(
                "a sample took no time by the server's clock, which is too coarse for it; see "
                "`SELECT clock, clock_ns FROM pin_bench_info()`, and choose a finer clock source"
            )
        with uninterrupted():
            self._rows += rows
            self._unsaved += rows
            for row in rows:
                self._log_sums[series_name(row[0], row[self._cell])] += math.log(row[-1])
            for server, cell, event, sightings in waits:
                self._waits[server, cell, event] += sightings

    def save(self, status: Status = "running") -> None:
        log_sums = {name: round(total, 4) for name, total in self._log_sums.items()}
        self.run.status = status
        self.run.samples = Checksums(len(self._rows), log_sums)
        self.run.waits = [Wait(*key, sightings) for key, sightings in self._waits.items()]
        try:
            with uninterrupted():
                with (self.folder / "samples.csv").open("a", encoding="utf-8", newline="") as file:
                    csv.writer(file, lineterminator="\n").writerows(self._unsaved)
                self._unsaved = []
                write_json(self.folder / "run.json", self.run)
        except OSError as error:
            raise OSError(
                f"cannot write to {self.folder}: {error.strerror}. The rounds saved before are "
                "kept; make room, and `report` will draw them."
            ) from error

    def results(self) -> Results:
        samples = pd.DataFrame(self._rows, columns=self.run.columns.of_samples)
        return Results(self.run, samples, self.folder)

    def finish(self) -> Results:
        results = self.results()
        if self.run.fail_above is not None:
            self.run.gate = gate.judge(results)
        self.save("finished")
        return results
