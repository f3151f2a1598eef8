"""Values as people type them."""

import subprocess
import sys

import pytest

from pin_bench.cli import main as command_line
from pin_bench.cli.options import Setting
from pin_bench.errors import redact
from pin_bench.measure.runner import command_line as recorded
from pin_bench.servers.target import distinct_labels


def test_loose_spellings():
    args = command_line.parse(["--pins", " 100, 8;1k 8", "--patterns", "FIFO, Random"])
    assert (args.pins, args.patterns) == ([100, 8, 1000], ["fifo", "random"])

    args = command_line.parse(
        ["compare", "a", "b", "--fail-above", "3", "--margin", " 1.5 %", "--time-limit", "10s"]
    )
    assert (args.fail_above, args.margin, args.time_limit) == (0.03, 0.015, 10)

    args = command_line.parse(["--set", "2: Work_Mem = '4 MB'", "--set", "a.b=c=d"])
    assert args.settings == [Setting(2, "work_mem", "4 MB"), Setting(None, "a.b", "c=d")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--pins 1,000", "thousands separator"),
        ("--pins 0", "from 1 to 1000000"),
        ("--pins ,", "empty"),
        ("--layers raed", "read, resowner"),
        ("--set work_mem", "name=value"),
        ("--time-limit nan", "not a number"),
        ("compare a b --fail-above 0.03", "write 0.03% or 3%"),
        ("compare a b --experiment nope", "sweep"),
    ],
)
def test_bad_values_name_the_cause(capsys, arguments, cause):
    with pytest.raises(SystemExit) as stop:
        command_line.parse(arguments.split())
    assert stop.value.code == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "server",
    [
        "postgresql://me:s3cret@db/x",
        "postgres://me@db/x?password=s3cret&sslmode=require",
        "host=db password=s3cret",
        "host=db password = 'a \\' s3cret' user=me",
    ],
)
def test_passwords_are_not_recorded(server):
    assert "s3cret" not in redact(f"no such thing: {server}")
    for argv in ["--server", server], [f"--server={server}"], ["compare", "18", server]:
        command = recorded(command_line.parse([*argv, "--out", "here"]), 5)
        assert "s3cret" not in command and "here" not in command
        assert "db" in command and command.endswith("--seed 5")


def test_labels_are_distinct_and_no_formulas():
    assert distinct_labels(["18", "18", "=cmd", "a\nb"]) == ["18", "18 #2", "./=cmd", "a b"]


def test_help_imports_no_large_library():
    script = (
        "import sys; from pin_bench.cli import main as m; m.build_parser([]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "matplotlib", "psycopg", "rich"} & set(loaded)
