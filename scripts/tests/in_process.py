"""Running an experiment on a cluster that is already up, which is far quicker than the command."""

from pin_bench import experiments
from pin_bench.cli import main as cli
from pin_bench.measure import runner


def address(cluster):
    """A cluster of the tests', as a user would name a server of their own."""
    return f"host={cluster.folder} user=postgres dbname=postgres"


def experiment_for(name, *options):
    return experiments.named(name)(cli.parse([name, *map(str, options)]), comparing=False)


def measure(name, cluster, out, *options):
    """One round through the scheduler, with no report."""
    experiment = experiment_for(name, "--rounds", 1, "--out", out, *options)
    return runner.measure(experiment, [address(cluster)], experiment.args)[1]


def run_schemas(cluster):
    with cluster.connect() as connection:
        query = r"SELECT nspname FROM pg_namespace WHERE nspname LIKE 'pin\_bench\_%'"
        return connection.execute(query).fetchall()
