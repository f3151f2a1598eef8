"""Running an experiment on a cluster that is already up, which is far quicker than the command."""

from pin_bench import api
from pin_bench.cli.main import parse
from pin_bench.cli.options import read_options, read_servers
from pin_bench.measure.runner import purpose_of


def address(cluster):
    """A cluster of the tests', as a user would name a server of their own."""
    return f"host={cluster.folder} user=postgres dbname=postgres"


def parsed(*argv):
    """A command's experiment and servers."""
    args = parse(list(map(str, argv)))
    names = [args.baseline, *args.candidates] if argv[0] == "compare" else [args.server]
    return read_options(args, args.experiment_class), read_servers(args, names)


def plan_for(*argv):
    experiment, servers = parsed(*argv)
    return experiment.plan(purpose_of(servers))


def planned(*argv):
    """An experiment that is ready for prepare(), and its cells."""
    experiment, servers = parsed(*argv)
    return experiment, experiment.plan(purpose_of(servers)).cells


def measure(name, cluster, out, *options, time_limit=None):
    """One round through the scheduler, with no report."""
    experiment, (server,) = parsed(name, "--server", address(cluster), *options)
    return api.run(experiment, server, api.Sizing(rounds=1, time_limit=time_limit), out)


def run_schemas(cluster):
    with cluster.connect() as connection:
        query = r"SELECT nspname FROM pg_namespace WHERE nspname LIKE 'pin\_bench\_%'"
        return connection.execute(query).fetchall()
