"""The command line. To keep --help quick, nothing imported here may import a large library."""

import argparse
import io
import os
import pkgutil
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from pin_bench import experiments
from pin_bench.cli import commands, options
from pin_bench.console import say
from pin_bench.errors import BenchError, redact

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_ERROR, f"{self.prog}: error: {redact(message)} (see --help)\n")


def _chosen_experiment(argv: Sequence[str]) -> str:
    """Which options a command takes depends on --experiment, so that is read first."""
    parser = Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--experiment", type=options.choice(experiments.names()), default="sweep")
    return str(parser.parse_known_args(argv)[0].experiment)


def build_parser(argv: Sequence[str]) -> Parser:
    parser = Parser(
        description="What a PostgreSQL buffer pin costs, and whether your patch changed it.",
        epilog="With no command, it runs sweep. Each command has its own --help.",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, doc: str | None) -> Parser:
        summary = (doc or "").partition("\n")[0]
        return subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    for name in experiments.names():
        experiment = experiments.named(name)
        command = add(name, experiment.__doc__)
        options.add_server_option(command)
        experiment.add_options(command)
        experiment.add_command_options(command)
        options.add_run_options(command)
        command.set_defaults(run=experiment.command)

    chosen = experiments.named(_chosen_experiment(argv))
    for found in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{found.name}")
        command = add(found.name, module.__doc__)
        module.add_options(command)
        if getattr(module, "TAKES_EXPERIMENT", False):
            command.add_argument(
                "--experiment",
                metavar="NAME",
                help=f"{', '.join(experiments.names())}; --help then lists that one's options",
            )
            chosen.add_options(command)
            command.set_defaults(experiment_class=chosen)
        command.set_defaults(run=module.run)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    if not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help")):
        argv = ["sweep", *argv]
    args = build_parser(argv).parse_args(argv)
    args.argv = list(argv)
    return args


def main(argv: Sequence[str] | None = None) -> int:
    # Nothing here is worth a BLAS thread, and an idle one spins beside the server.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:  # nohup
            signal.signal(stop, signal.default_int_handler)

    args = parse(sys.argv[1:] if argv is None else argv)
    try:
        return int(args.run(args))
    except (BenchError, OSError) as error:
        say(f"error: {error}")
    except KeyboardInterrupt:
        say("interrupted")
        return EXIT_INTERRUPTED
    except Exception:
        # Python's own exit code would be 1, which tells a CI gate "slower".
        say(traceback.format_exc())
    return EXIT_ERROR
