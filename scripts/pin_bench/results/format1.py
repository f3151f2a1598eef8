"""Bringing a result folder of format 1 up to date, in memory. These lists never change."""

from typing import Any

from pin_bench.results.tables import Results

_TEAM = "spread running oversubscribed handoff_ns"
_MODEL = "model_pin_retries model_release_retries model_header_waits"

# Keys, facts and axis.
COLUMNS = {
    "sweep": ("pins pattern layer shape background stride pressure", "pages", "pins"),
    "refcount": ("design pins pattern keys shape", "bytes slots probes_mean probes_max", "pins"),
    "contention": (
        "workers op buffers connections checksums",
        f"{_TEAM} {_MODEL} misses",
        "workers",
    ),
    "visibility": ("workers test hints", f"{_TEAM} lookups_per_tuple", "workers"),
    "queries": (
        "workload variant clients",
        "rows buffer_hits buffer_reads pins_held pins_peak pin_ns",
        None,
    ),
    "scaling": ("workload variant clients workers", "", None),
}
ADDED_KEYS = {"sweep": {"page_order": "sequential", "pool": "fresh"}}


def migrate_run(run: dict[str, Any]) -> dict[str, Any]:
    name = run["experiment"]
    keys, facts, axis = COLUMNS[name]
    kinds = ["text" if isinstance(value, str) else "number" for value in run["cells"][0]]
    columns: dict[str, Any] = {
        "keys": dict(zip(keys.split(), kinds, strict=True)),
        "facts": facts.split(),
    }
    columns |= {"table_file": f"{name if axis is None else 'results'}.csv", "axis": axis}

    def described(cell: list[Any]) -> str:
        return " ".join(f"{key}={value}" for key, value in zip(keys.split(), cell, strict=True))

    # A comparison of saved runs has its first run's, under a label that is not its own.
    by_server = run["notes"].pop("waits", {})
    waits = [
        (server, cell, *seen)
        for server, by_cell in (by_server.items() if run["paired"] else ())
        for cell in run["cells"]
        for seen in by_cell.get(described(cell), {}).items()
    ]
    single_cpu = name in ("sweep", "refcount", "queries")
    new = {"columns": columns, "parameters": run["work"], "waits": waits, "single_cpu": single_cpu}
    return run | new


def add_columns(results: Results) -> Results:
    """Give every cell the one value that later keys could have then, and mark disturbed turns."""
    run = results.run
    added = ADDED_KEYS.get(run.experiment, {})
    run.columns.keys |= dict.fromkeys(added, "text")
    run.cells = [(*cell, *added.values()) for cell in run.cells]
    samples = results.samples.assign(**added)
    if "running" in samples:
        run.columns.facts.append("disturbed")
        away = samples["running"] < 0.98 * samples["workers"]
        samples["disturbed"] = (away & (samples["oversubscribed"] == 0)).astype(float)
    return Results(run, samples[run.columns.of_samples], results.folder)
