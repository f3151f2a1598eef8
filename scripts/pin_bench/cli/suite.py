"""Every experiment on one server: a folder of result folders, under one report."""

import argparse
from pathlib import Path

from pin_bench import experiments
from pin_bench.cli import main as cli
from pin_bench.console import say
from pin_bench.errors import BenchError, redact
from pin_bench.measure.runner import Unfinished, measure
from pin_bench.output import context, text
from pin_bench.output.report import write_html, write_section
from pin_bench.results import store
from pin_bench.servers.target import resolve

FINDINGS_SHOWN = 2


def _own_arguments(name: str, args: argparse.Namespace, out: Path) -> argparse.Namespace:
    """The command that would run this part alone, so that the part records that one."""
    argv = [name, "--time-limit", f"{args.time_limit:g}", *args.argv[1:], "--out", str(out)]
    return cli.parse(argv)


def run_suite(args: argparse.Namespace) -> int:
    store.check_unused(args.out)
    (target,) = resolve([args.server])
    folder = store.new_folder(args.out, "all")
    parts: list[str] = []
    failures: dict[str, str] = {}

    try:
        for name in experiments.names():
            own = _own_arguments(name, args, folder / name)
            try:
                measure(experiments.named(name)(own, comparing=False), [target], own)
            except (Unfinished, BenchError) as stop:
                cause = stop.cause if isinstance(stop, Unfinished) else stop
                if isinstance(cause, KeyboardInterrupt):
                    raise cause from None
                say(f"error: {name}: {cause}")
                failures[name] = redact(str(cause))
            finally:
                if store.is_result_folder(str(folder / name)):
                    parts.append(name)
                store.write_json(folder / "run.json", {"parts": parts, "failures": failures})
    finally:
        if parts:
            present_suite(folder)

    if failures:
        raise BenchError(f"{', '.join(failures)} failed, as shown above")
    return 0


def present_suite(folder: Path) -> int:
    run = store.read_run(folder)
    if not run["parts"]:
        raise BenchError(f"{folder} holds no samples: its run ended before it took any")

    sections = [write_section(folder / name, store.load(folder / name)) for name in run["parts"]]
    for name, section in zip(run["parts"], sections, strict=True):
        write_html(folder / name, section.page.title, [section])
    write_html(folder, "pin_bench", sections, run["failures"])

    print(f"\n{text.wrap(context.subtitle(sections[0].results))}")
    for name, section in zip(run["parts"], sections, strict=True):
        lines = [*context.cautions(section.results), *section.page.findings[:FINDINGS_SHOWN]]
        print(f"\n{name}\n{text.bullets(lines)}")
    say(f"\nThe whole report is {folder / 'report.html'}")
    return 0
