"""What run.json holds."""

from typing import Any, Literal

from msgspec import Struct, field

FORMAT_VERSION = 2

Status = Literal["running", "finished", "interrupted", "failed"]
Outcome = Literal["passed", "failed", "inconclusive"]
Metric = Literal["time", "instructions"]
CellValues = tuple[int | str, ...]


class Machine(Struct, kw_only=True):
    """The one that the driver ran on."""

    cpu: str
    cores: int
    memory_mb: int = 0
    system: str = ""
    governor: str = ""
    clock_source: str = ""
    load_at_start: float = 0
    caches: dict[str, int] = {}  # bytes, by level


class Origin(Struct, kw_only=True, omit_defaults=True):
    """Where a server that was built from source came from."""

    name: str | None = None
    tree: str | None = None
    commit: str | None = None
    dirty: bool | None = None
    subject: str | None = None
    patch: str | None = None
    build: str | None = None


class ServerRecord(Struct, kw_only=True):
    """Mostly the row of pin_bench_info()."""

    label: str
    restarted: bool
    origin: Origin = field(default_factory=Origin)
    follows: str | None = None  # in a series, the label of the step before
    lto: bool | None = None
    version: str
    version_num: int
    compiler: str
    cflags: str
    optimized: bool | None
    assertions: bool
    checksums: bool
    huge_pages: str
    shared_buffers: int
    clock: str = ""
    clock_ns: float = 0
    pins_use_resowner: bool | None = None
    pins_lock_mapping: bool | None = None
    settings: dict[str, str] = {}
    # In a comparison of saved runs, each server has those of its own run.
    machine: Machine | None = None
    command: str | None = None
    status: Status = "finished"


class Columns(Struct, kw_only=True):
    """With these a folder can be read without its experiment."""

    keys: dict[str, Literal["text", "number"]]  # those that name a cell
    facts: list[str]
    axis: str | None
    table_file: str
    metric: Metric = "time"

    @property
    def unit(self) -> str:
        return "ns" if self.metric == "time" else self.metric

    @property
    def cost(self) -> str:
        return f"{self.unit}_per_op"

    @property
    def estimate(self) -> list[str]:
        """A cost and the ends of its interval."""
        return [self.cost, f"{self.unit}_low", f"{self.unit}_high"]

    @property
    def directions(self) -> tuple[str, str]:
        """The verdicts for a lower cost and for a higher one."""
        return ("faster", "slower") if self.metric == "time" else ("fewer", "more")

    @property
    def of_samples(self) -> list[str]:
        return ["server", "round", "turn", *self.keys, *self.facts, self.cost]


class Skipped(Struct):
    cell: str
    reason: str


class Wait(Struct, array_like=True):
    """How often a cell's backends were seen in a wait event."""

    server: str
    cell: CellValues
    event: str
    sightings: int


class Checksums(Struct):
    """Of the rows that are safely in samples.csv."""

    rows: int = 0
    log_sums: dict[str, float] = {}  # by server and cell


class Gate(Struct):
    outcome: Outcome
    message: str


class Run(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    experiment: str
    command: str
    seed: int
    started: str
    machine: Machine
    servers: list[ServerRecord]
    columns: Columns
    cells: list[CellValues]
    skipped: list[Skipped] = []
    parameters: dict[str, int | str] = {}  # options that change what a cell does
    details: dict[str, Any] = field(default_factory=dict, name="notes")  # for the view alone
    waits: list[Wait] = []

    single_cpu: bool = True
    paired: bool = True
    sequential: bool = False  # it could stop on where the intervals lay
    precision: float | None = None
    margin: float = 0.02
    fail_above: float | None = None

    status: Status = "running"
    stopped_by: str | None = None
    seconds: float | None = None
    gate: Gate | None = None
    samples: Checksums = field(default_factory=Checksums)


class Suite(Struct, kw_only=True):
    """A folder of result folders."""

    format_version: int = FORMAT_VERSION
    parts: list[str] = []
    failures: dict[str, str] = {}
    gate: Outcome | None = None


class Profile(Struct, kw_only=True):
    """What profile.json holds."""

    format_version: int = FORMAT_VERSION
    command: str
    cell: str
    servers: list[ServerRecord]
    machine: Machine
    no_perf: str | None  # why there are only instruction counts
    stacks: dict[str, dict[str, float]]  # instructions for an op, by server and `caller;function`
