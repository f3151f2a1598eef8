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

from pin_bench import __version__, experiments
from pin_bench.cli import commands, options, running
from pin_bench.console import say
from pin_bench.errors import BenchError, redact
from pin_bench.values import choice

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_ERROR, f"{self.prog}: error: {redact(message)} (see --help)\n")


def _chosen_experiment(argv: Sequence[str]) -> str:
    """Which options a command takes depends on --experiment, so that is read first."""
    parser = Parser(add_help=False, allow_abbrev=False)
    name = options.argument_type(choice([*experiments.names(), "all"]))
    parser.add_argument("--experiment", type=name, default="sweep")
    return str(parser.parse_known_args(argv)[0].experiment)


def build_parser(argv: Sequence[str]) -> Parser:
    parser = Parser(
        description="What a PostgreSQL buffer pin costs, and whether your patch changed it.",
        epilog="With no command, it runs sweep. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"pin-bench {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    modules = {
        found.name: import_module(f"{commands.__name__}.{found.name}")
        for found in pkgutil.iter_modules(commands.__path__)
    }
    for name in dict.fromkeys([*experiments.names(), *modules]):
        module = modules.get(name)
        experiment = experiments.named(name) if name in experiments.names() else None
        summary = ((module or experiment).__doc__ or "").partition("\n")[0]
        command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)

        if getattr(module, "TAKES_EXPERIMENT", False):
            names = experiments.names() + ["all"] * getattr(module, "TAKES_ALL", False)
            command.add_argument(
                "--experiment",
                type=options.argument_type(choice(names)),
                metavar="NAME",
                help=f"{', '.join(names)}; --help then lists that one's options",
            )
            chosen = _chosen_experiment(argv)
            experiment = None if chosen == "all" else experiments.named(chosen)
        if experiment is not None:
            options.add_options(command, experiment, "what to measure")
        (module.add_options if module else running.add_experiment_options)(command)
        run = module.run if module else running.run_experiment
        command.set_defaults(run=run, experiment_class=experiment)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    if not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help", "--version")):
        argv = ["sweep", *argv]
    return build_parser(argv).parse_args(options.join_build_values(argv))


def _fill_closed_streams() -> None:
    """Or the first result file to be opened would get all that libraries print."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def main(argv: Sequence[str] | None = None) -> int:
    _fill_closed_streams()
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
