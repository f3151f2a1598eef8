"""Values as people type them."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from in_process import parsed, plan_for
from pin_bench import experiments
from pin_bench.cli import main as command_line
from pin_bench.cli.options import Setting
from pin_bench.errors import BenchError, redact
from pin_bench.experiments.pool.experiment import Pool
from pin_bench.experiments.sweep.experiment import Sweep
from pin_bench.measure.command import public_name, server_words
from pin_bench.servers.spec import ServerSpec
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
        ("queries --setup a.sql --setup b.sql", "takes one file"),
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
    assert "s3cret" not in public_name(server) and "db" in public_name(server)


@pytest.mark.parametrize(
    "setting",
    [
        "primary_conninfo=host=db password=''a s3cret''",
        "my.password=a s3cret",
        "my.api_key=s3cret",
        "my.url=https://me:a/s3cret@db/x",
        "ssl_passphrase_command=echo s3cret",
    ],
)
def test_passwords_in_settings_are_not_recorded(setting):
    _, servers = parsed("compare", 18, 18, "--set", f"2:{setting}")
    assert server_words(servers) == ["--set", f"2:{setting.partition('=')[0]}=(hidden)"]
    (value,) = servers[1].settings.values()
    assert "s3cret" not in str(BenchError(f'invalid value: "{value}"'))


def test_each_server_gets_its_own_options():
    argv = ["--set", "2:jit=on", "--set", "jit=off", "--cflags", "-O3", "--cc", "2:clang"]
    _, servers = parsed("compare", "a", "b", *argv, "--configure", "1:--with-x 'A=b c'")
    assert servers == [
        ServerSpec("a", {"jit": "off"}, cflags="-O3", configure=("--with-x", "A=b c")),
        ServerSpec("b", {"jit": "on"}, cc="clang", cflags="-O3"),
    ]
    assert parsed("compare", "a", "b", *server_words(servers))[1] == servers


@given(
    pins=st.none() | st.lists(st.integers(1, 10**6), min_size=1, unique=True),
    layers=st.none() | st.lists(st.sampled_from(["read", "lock"]), min_size=1, unique=True),
    relation=st.none() | st.text("ab '=", min_size=1),
    stride=st.integers(1, 4096),
)
def test_the_recorded_command_gives_the_same_options(pins, layers, relation, stride):
    sweep = Sweep(pins=pins, layers=layers, relation=relation, stride=stride)
    assert parsed("sweep", *sweep.words())[0] == sweep


def test_python_gets_the_checks_of_the_command_line():
    assert Pool(pages=["4 GB", 64, "1.5mb"], page_orders="Random") == Pool(
        pages=[524_288, 64, 192], page_orders=["random"]
    )
    with pytest.raises(BenchError, match="--pins: '0' is not a whole number"):
        Sweep(pins=[0])


@pytest.mark.parametrize("name", experiments.names())
def test_a_time_limit_changes_no_workload(name):
    usual, short = plan_for(name), plan_for(name, "--time-limit", 1)
    assert (short.cells, short.parameters) == (usual.cells, usual.parameters)


def test_labels_are_distinct_and_no_formulas():
    assert distinct_labels(["18", "18", "=cmd", "a\nb"]) == ["18", "18 #2", "./=cmd", "a b"]


def test_help_imports_no_large_library():
    script = (
        "import sys; from pin_bench.cli import main as m; m.build_parser([]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "matplotlib", "psycopg", "rich"} & set(loaded)
