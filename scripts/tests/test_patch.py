"""The patch command. test_designs.py and test_hint_races.py run the patched servers."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conftest import CHECKOUT, DRIVER
from pin_bench.errors import BenchError
from pin_bench.patching import designs, mail, patch
from pin_bench.patching.csource import CSource, UnexpectedSourceError
from pin_bench.patching.lookup_steps import ACTIVITY, MODULES
from pin_bench.patching.tree import BUFFER, BUFMGR, RESOWNER, TYPEDEFS
from pin_bench.servers.target import released
from support import skip_without_debian_source

GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
GIT += ["-c", "commit.gpgsign=false", "-c", "core.autocrlf=false"]


def release(major):
    skip_without_debian_source()
    return patch.open_tree(f"debian:{major}")


def small_copy(major, folder):
    """The files of a release that a patch reads."""
    source = release(major).path
    for name in (BUFFER, ACTIVITY, RESOWNER.removesuffix("/resowner.c")):
        shutil.copytree(source / name, folder / name)
    lists = (TYPEDEFS, f"{MODULES}/Makefile", f"{MODULES}/meson.build")
    for name in ("configure", "src/include/c.h", *lists):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, folder / name)
    return folder


@pytest.fixture
def tree(tmp_path):
    return small_copy(18, tmp_path / "a tree")


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".git" not in file.parts)
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def run(*command, cwd, text=None):
    return subprocess.run(command, input=text, cwd=cwd, check=True, capture_output=True).stdout


def printed(*arguments):
    return run(*DRIVER, "patch", *arguments, cwd=CHECKOUT)


@pytest.fixture(scope="module")
def series():
    return patch.commits(release(18), designs.OURS)


@pytest.fixture(scope="module")
def mbox(series):
    return "".join(mail.mails(release(18), series).values()).encode()


@pytest.mark.parametrize(
    "command",
    [
        [*GIT, "am", "--whitespace=error"],
        [*GIT, "apply", "--whitespace=error"],
        ["patch", "-p1", "--fuzz=0"],
    ],
    ids=["git am", "git apply", "patch"],
)
def test_each_tool_takes_the_series(tree, series, mbox, command):
    # PostgreSQL's own .gitattributes allows this too.
    (tree / ".gitattributes").write_text("*.out -whitespace\n")
    for step in (["init"], ["add", "."], ["commit", "-m", "base"]):
        run(*GIT, *step, cwd=tree)
    before = contents(tree)

    run(*command, cwd=tree, text=mbox)
    assert contents(tree) == before | {n: text.encode() for n, text in series[-1].files.items()}
    if "am" in command:
        log = run(*GIT, "log", "-z", "--reverse", "--format=%B", cwd=tree).decode()
        assert log.split("\0")[1:-1] == [commit.message for commit in series]
    with pytest.raises(BenchError, match="already has a design"):
        patch.open_tree(str(tree))


def test_the_command_prints_the_series_or_writes_its_files(cli, tree, mbox, tmp_path):
    before = contents(tree)
    assert printed(" OURS", "--source", tree) == mbox
    out = tmp_path / "new" / "v1"
    cli("patch", "--source", tree, "--steps", "Direct, lookup", "--out", out)
    assert [file.name[:9] for file in sorted(out.iterdir())] == ["0001-Find", "0002-Retu"]
    for text in map(bytes.decode, contents(out).values()):
        assert "buf_refcount" not in text
        assert "leaves out" in text
    assert b"leaves out" not in mbox
    assert "not empty" in cli("patch", "pg19", "--source", tree, "--out", out, exit_code=2).stderr
    assert contents(tree) == before


def test_the_series_shows_nothing_of_its_making(series, mbox):
    assert not re.search(rb"^\+.*(SERIES_|PG_VERSION_NUM|NOLINT|do_move|lockmode)", mbox, re.M)
    for commit in series:
        assert "Risks:" in commit.message
        assert re.search(r"\d\.\d\d -> \d+\.\d\d", commit.message)
        assert max(map(len, commit.message.splitlines())) <= 72


def write(files, folder):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def flags(major):
    """The installed headers supply those that a build generates."""
    includes = ["src/include", release(major).path / "src/include", released(major).headers]
    checks = ["-fsyntax-only", "-Wall", "-Werror", "-D_GNU_SOURCE", "-DUSE_ASSERT_CHECKING"]
    return [*checks, *(f"-I{path}" for path in includes), "-idirafter", CHECKOUT / "src/shim"]


@pytest.mark.slow
@pytest.mark.parametrize("major", [17, 18])
def test_each_commit_and_each_design_compiles(tmp_path, major):
    tree = release(major)
    commits = patch.commits(tree, designs.OURS) + patch.commits(tree, "ours", ["lookup", "direct"])
    others = [name for name in designs.names() if name != designs.OURS]
    commits += [patch.commits(tree, name)[0] for name in (others if major == 18 else ["pg19"])]

    command = ["cc", *flags(major), "-Wdeclaration-after-statement", "-Wmissing-prototypes"]

    def check(number):
        files = commits[number].files
        write(files, tmp_path / str(number))
        sources = [name for name in files if name.endswith(".c")]
        subprocess.run([*command, *sources], cwd=tmp_path / str(number), check=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(check, range(len(commits))))


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_each_new_header_stands_alone(tmp_path, series, compiler):
    """What PostgreSQL's headerscheck and cpluspluscheck ask."""
    if shutil.which(compiler) is None:
        pytest.skip(f"needs {compiler}")
    write(series[-1].files, tmp_path)
    headers = [name for name in series[-1].files if name.endswith(".h")]
    assert len(headers) == 4
    for header in headers:
        text = f'#include "postgres.h"\n#include "{header}"\n'
        text = f'extern "C" {{\n{text}}}\n' if compiler == "c++" else text
        language = "c++" if compiler == "c++" else "c"
        run(compiler, *flags(18), "-x", language, "-", cwd=tmp_path, text=text.encode())


@pytest.mark.parametrize("converted", [[RESOWNER], [BUFMGR, TYPEDEFS]])
def test_each_file_keeps_its_own_line_ends(tree, converted):
    for name in converted:
        (tree / name).write_bytes((tree / name).read_bytes().replace(b"\n", b"\r\n"))
    before = contents(tree)
    run("patch", "-p1", "--binary", "--fuzz=0", cwd=tree, text=printed("--source", tree))
    for name in before:
        text = (tree / name).read_bytes()
        assert text.count(b"\r\n") == (text.count(b"\n") if name in converted else 0)


def change(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_files_left_from_a_patch_are_refused(tree):
    (tree / BUFFER / "buf_refcount.c").touch()
    with pytest.raises(BenchError, match=r"remove .*buf_refcount\.c"):
        patch.commits(patch.open_tree(str(tree)), designs.OURS)


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("configure", "PACKAGE_VERSION='18", "PACKAGE_VERSION='16", "is PostgreSQL 16"),
        (BUFMGR, "\nPinBuffer_Locked(", "\nPinLocked(", "PinBuffer_Locked"),
        (BUFMGR, "\nint\t", "\nint x = PrivateRefCountClock, ", "PrivateRefCountClock"),
        (RESOWNER, "\nResourceOwnerDelete(", "\nDelete(", "ResourceOwnerDelete"),
        # Changes that the series would remove, or bypass
        (BUFMGR, "ARRAY_ENTRIES 8", "ARRAY_ENTRIES 16", "changes to REFCOUNT_ARRAY_ENTRIES"),
        (BUFMGR, "Overflowed++;", "Overflowed++; n++;", "changes to ReservePrivateRefCountEntry"),
        (BUFMGR, "< BM_MAX_USAGE_COUNT", "< 3", "changes to PinBuffer "),
        (BUFMGR, "count_buffer_hit(rel);", "count_my_hit(rel);", "changes to PinBufferForBlock"),
    ],
)
def test_an_unknown_tree_is_refused(tree, name, old, new, complaint):
    change(tree / name, old, new)
    with pytest.raises(BenchError, match=complaint):
        patch.commits(patch.open_tree(str(tree)), designs.OURS)


def test_other_changes_are_kept(tree):
    change(tree / BUFMGR, "ref->refcount--;", "ref -> refcount--; /* mine */ mine++;")
    assert "mine++;" in patch.changed_files(patch.open_tree(str(tree)), designs.OURS)[BUFMGR]


def test_an_older_release_gets_the_older_macro(tree):
    for name in (BUFMGR, "src/include/c.h"):
        change(tree / name, "pg_always_inline", "pg_attribute_always_inline")
    files = patch.changed_files(patch.open_tree(str(tree)), designs.OURS)
    assert "pg_always_inline" not in "".join(files.values())


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--source", "."], "not a PostgreSQL source tree"),
        (["--source", "~no-such-user/pg"], "not a PostgreSQL source tree"),
        (["--source", "debian:15"], "can be patched into 17"),
        (["btree", "--source", "."], "no-array, pg19, ours"),
        (["--source", "a tree", "--steps", "direct"], "builds on lookup"),
        (["pg19", "--source", "a tree", "--steps", "table"], "only ours has steps"),
        (["pg19", "--source", "a tree", "--out", "a tree/configure"], "cannot write"),
    ],
)
def test_bad_options(cli, tree, arguments, complaint):
    done = cli("patch", *arguments, exit_code=2)
    assert complaint in done.stderr
    assert done.stdout == ""


@given(st.lists(st.sampled_from(["a->n++;", "a -> n ++ ;", "/* a->n++; */", "ba->n++;", "f();"])))
def test_an_edit_matches_code_exactly_as_often_as_it_says(lines):
    code = CSource("f.c", "void\nf(void)\n{\n" + "".join(f"\t{line}\n" for line in lines) + "}\n")
    times = sum(line.startswith("a") for line in lines)
    with pytest.raises(UnexpectedSourceError, match=f"has {times} of"):
        code.replace("a->n++", "g()", times=times + 1)
    code.replace("a->n++", "g()", times=times)
    assert code.text.count("g()") == times
    assert code.text.count("n++") == sum(line.startswith(("/", "b")) for line in lines)


def test_only_the_series_own_conditions_are_settled():
    code = CSource(
        "f.c",
        "#ifdef S_ON\n#ifndef S_ON\nint a;\n#else\nint b;\n#endif\n#else\nint c;\n#endif\n"
        "#ifdef OTHER\n#ifdef S_OFF\nint d;\n#endif\nint e;\n#endif\n",
    )
    code.settle("S_", {"S_ON"})
    assert code.text == "int b;\n#ifdef OTHER\nint e;\n#endif\n"
