"""How often an unchanged server passes the gate, and how far two starts of a server differ."""

import tempfile
from collections import Counter

import numpy as np

from harness import EIGHT_CELLS, busy_loops, compare, run_parts
from pin_bench import api
from pin_bench.api import Judging, Sizing
from pin_bench.experiments.queries.experiment import Queries
from pin_bench.experiments.sweep.experiment import Sweep
from pin_bench.servers.cluster import Cluster, restart
from pin_bench.servers.launcher import running

GATES = 20
STARTS = 10


def unchanged() -> None:
    outcomes: Counter[str] = Counter()
    seconds = []
    for _ in range(GATES):
        with tempfile.TemporaryDirectory() as out:
            run = api.compare(EIGHT_CELLS, ["18", "18"], None, Judging(fail_above=0.03), out).run
        assert run.gate and run.seconds
        outcomes[run.gate.outcome] += 1
        seconds.append(run.seconds)
    print(f"It passed {outcomes['passed']} times in {GATES}, and failed {outcomes['failed']}.")
    print(f"A gate took {np.median(seconds):.0f} s in the median and {max(seconds):.0f} s at most.")


def _by_connection_string(loops: int) -> None:
    """Every true ratio is 1, so all that is found is the luck of a start, and noise."""
    experiments = Sweep(pins=[1, 100], patterns=["fifo"]), Queries(variants=["primary-key"])
    errors, alarms = [], 0
    with running(["18", "18"]) as servers, busy_loops(loops):
        clusters = [server for server in servers if isinstance(server, Cluster)]
        names = [f"host={cluster.folder} user=postgres dbname=postgres" for cluster in clusters]
        for _ in range(STARTS):
            restart(clusters)
            for experiment in experiments:
                table = compare(experiment, names, Sizing(rounds=10)).comparison
                errors += list(np.abs(np.log(table["ratio"])))
                alarms += bool({"faster", "slower"} & set(table["verdict"]))
    median, worst = np.expm1(np.quantile(errors, [0.5, 1]))
    print(
        f"Beside {loops} busy loops they differed by {median:.1%} in the median and {worst:.1%} at "
        f"worst, and {alarms} of {STARTS * len(experiments)} tables had a false alarm."
    )


def starts() -> None:
    _by_connection_string(0)


def starts_busy() -> None:
    _by_connection_string(3)


if __name__ == "__main__":
    run_parts(unchanged, starts, starts_busy)
