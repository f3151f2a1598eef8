"""What a reader must know before trusting a run's figures."""

import math
import shlex
from collections import defaultdict

from pin_bench.output.text import counted, is_telling
from pin_bench.results import stats
from pin_bench.results.record import ServerRecord
from pin_bench.results.tables import Results

COMPARED_FIELDS = ("assertions", "optimized", "checksums", "huge_pages", "compiler", "version")
SHORT_HASH = 10

# A time this far above its fastest round's is more than restarts explain.
UNSTEADY = 1.15

BLIND_SPOTS = "Instructions do not show cache misses, mispredictions, atomics or I/O."


def build_warning(server: ServerRecord) -> str:
    faults = ["assertion"] * server.assertions + ["unoptimised"] * (server.optimized is False)
    return f"{' and '.join(faults)} build" if faults else ""


def server_name(server: ServerRecord) -> str:
    """The version, and whatever would make its figures mislead."""
    warning = build_warning(server)
    return f"PostgreSQL {server.version.split()[0]}" + (f", {warning}" if warning else "")


def server_line(server: ServerRecord) -> str:
    """Its name, and where it came from."""
    origin, parts = server.origin, [server_name(server)]
    if origin.commit and not origin.commit.startswith(server.label):
        parts.append(f"commit {origin.commit[:SHORT_HASH]}")
    if origin.dirty:
        parts.append("with uncommitted changes")
    if origin.build:
        parts.append(f"built with {origin.build.removeprefix('with ')}")
    return ", ".join(parts)


def machine_name(results: Results) -> str:
    machine = results.run.machine
    name = f"{machine.cpu}, {counted(machine.cores, 'core')}"
    return name if all(s.restarted for s in results.servers) else f"driver on {name}"


def work_name(results: Results) -> str:
    return "".join(f"; {name} {value}" for name, value in results.run.parameters.items())


def subtitle(results: Results) -> str:
    names = dict.fromkeys(map(server_name, results.servers))
    unpaired = "" if results.run.paired else "; unpaired"
    return f"{' / '.join(names)}; {machine_name(results)}{work_name(results)}{unpaired}"


def _code_flags(server: ServerRecord) -> set[str]:
    """The compiler flags that can change the code, so not warnings or paths."""
    flags = shlex.split(server.cflags.replace("'", ""))
    return {f for f in flags if f.startswith(("-O", "-f", "-m", "-D")) and "prefix-map" not in f}


def _shown(value: object) -> str:
    return {True: "on", False: "off"}[value] if isinstance(value, bool) else str(value or "unset")


def differences(servers: list[ServerRecord]) -> list[str]:
    """How the servers differ, in the servers' order."""
    common_flags = set.intersection(*map(_code_flags, servers))
    facts = [
        {name: getattr(server, name) for name in COMPARED_FIELDS}
        | {"flags": " ".join(sorted(_code_flags(server) - common_flags)) or "none"}
        | {name: getattr(server.machine, name, None) for name in ("cpu", "cores", "system")}
        | {name: value for name, value in server.settings.items() if name != "data_checksums"}
        for server in servers
    ]
    if all(server.lto is not None for server in servers):
        for fact, server in zip(facts, servers, strict=True):
            fact["LTO"] = server.lto
    # Before 17 "try" is all that a server says, which is no difference from "on" or "off".
    if any(server.huge_pages == "try" for server in servers):
        for fact, server in zip(facts, servers, strict=True):
            fact["huge_pages"] = server.settings["huge_pages"]

    lines = []
    for name in dict.fromkeys(name for fact in facts for name in fact):
        holders = defaultdict(list)
        for fact, server in zip(facts, servers, strict=True):
            holders[_shown(fact.get(name))].append(server.label)
        if len(holders) == len(servers) > 1:
            lines.append(f"{name}: {' vs '.join(holders)}")
        elif len(holders) > 1:
            groups = (f"{value} ({', '.join(labels)})" for value, labels in holders.items())
            lines.append(f"{name}: {' vs '.join(groups)}")
    return lines


def _skipped(results: Results) -> list[str]:
    by_reason = defaultdict(list)
    for entry in results.run.skipped:
        by_reason[entry.reason].append(entry.cell)

    lines = []
    for reason, cells in by_reason.items():
        values: dict[str, dict[str, None]] = defaultdict(dict)
        for field in " ".join(cells).split():
            name, _, value = field.partition("=")
            values[name][value] = None
        which = " ".join(f"{name}={','.join(seen)}" for name, seen in values.items())
        lines.append(f"Skipped {counted(len(cells), 'cell')} ({reason}): {which}.")
    return lines


def _unsteady(results: Results) -> list[str]:
    """Samples cannot dodge a rival on the core's other hardware thread, but rounds can show it."""
    if not results.run.single_cpu or results.run.columns.metric != "time":
        return []
    names = [*results.keys, "server"]
    fastest = results.rounds.groupby(names)["ns_per_op"].min()
    excess = (results.table.set_index(names)["ns_per_op"] / fastest).median()
    if excess < UNSTEADY:
        return []
    return [
        f"The machine's speed varied: the median cell took {excess:.2f} times as long as in its "
        "fastest round. Another thread or virtual machine may have shared the core."
    ]


def _too_few_rounds(results: Results) -> list[str]:
    if len(results.servers) > 1:
        ends = results.comparison[["ratio_low", "ratio_high"]]
    else:
        ends = results.table[["ns_low", "ns_high"]]
    if not (count := sum(not is_telling(*pair) for pair in ends.to_numpy())):
        return []
    return [
        f"Too few rounds for a useful interval in {count} of {counted(len(ends), 'cell')}. Raise "
        "--rounds or --time-limit, choose fewer cells, or run when the machine is less busy."
    ]


def cautions(results: Results) -> list[str]:
    run = results.run
    lines = [
        f"{server.label} is an {warning}: its figures are not a production server's."
        for server in results.servers
        if (warning := build_warning(server))
    ]
    if run.columns.metric == "instructions":
        lines.append(BLIND_SPOTS)
    if {run.status, *(server.status for server in results.servers)} != {"finished"}:
        lines.append("The run did not finish; these are the samples that it had taken.")
    if not run.paired:
        lines.append(
            "Unpaired: the runs were taken at different times, so each interval is widened for "
            "drift. A lasting change in the machine would still look like one in the server."
        )
    if not all(server.restarted for server in results.servers):
        allowance = f"{math.expm1(stats.RESTART_ALLOWANCE):.0%}"
        lines.append(
            "A server given by connection string is not restarted, and one start can be "
            f"{allowance} faster than another. "
            + (
                "Each interval of a ratio is widened by that."
                if len(results.servers) > 1
                else "These intervals are of the present start alone."
            )
        )
    if "mapping" in set(results.samples.get("layer", results.samples.get("op", ()))):
        lines += [
            f"{server.label} finds a cached page with no lock, so `mapping` times only its way to "
            "a miss. That is not what a pin does, and is no part of a breakdown."
            for server in results.servers
            if server.pins_lock_mapping is False
        ]
    lines += _too_few_rounds(results)
    return lines + _unsteady(results) + _skipped(results)
