"""Tell whether servers, a series' patches, or saved runs differ from the first."""

import argparse

from pin_bench.cli import options, running
from pin_bench.errors import BenchError
from pin_bench.measure.sizing import Judging, Sizing
from pin_bench.servers.spec import SERVER_HELP, ServerSpec

TAKES_EXPERIMENT = True
TAKES_ALL = True


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "baseline",
        metavar="BASE",
        help=f"{SERVER_HELP}; a range of commits (DIR@BASE..BRANCH); or a result folder",
    )
    parser.add_argument(
        "candidates",
        metavar="CANDIDATE",
        nargs="*",
        help="likewise; or patches for the tree before: files, a folder or an mbox",
    )
    options.add_options(parser, Judging, "verdicts")
    running.add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    from pin_bench import api
    from pin_bench.results.folders import is_result_folder

    names = [args.baseline, *args.candidates]
    servers = options.read_servers(args, names)
    sizing, judging = options.read_options(args, Sizing), options.read_options(args, Judging)

    saved = list(filter(is_result_folder, names))
    if saved and len(names) == 1:
        raise BenchError(f"name another folder to compare {saved[0]} with, or use `report` on it")
    if args.experiment_class is None:
        if saved:
            raise BenchError("saved runs are compared one experiment at a time; name subfolders")
        api.require_several(servers)
        return running.run_all(args, servers, judging)

    experiment = options.read_options(args, args.experiment_class)
    if not saved:
        return running.measure_and_present(
            args, lambda: api.compare(experiment, servers, sizing, judging, args.out)
        )
    if len(saved) < len(names):
        raise BenchError(
            f"{saved[0]} is a result folder, and not all the others are; "
            "compare servers with servers, or folders with folders"
        )
    if servers != list(map(ServerSpec, names)):
        raise BenchError("--set and build options cannot change a result that is already saved")
    # --pins narrows the key `pins`, and --layers the key `layer`.
    lists = {name: value for name, value in experiment.given().items() if isinstance(value, list)}
    only = lists | {name.removesuffix("s"): values for name, values in lists.items()}
    return running.measure_and_present(
        args, lambda: api.compare_saved(names, judging, only, args.out)
    )
