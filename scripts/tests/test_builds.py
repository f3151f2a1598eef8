"""Snapshots, workspaces and the cache, on a toy tree."""

import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pin_bench.errors import BenchError, ServerUnusable
from pin_bench.servers import cache, history
from pin_bench.servers.source import take_source
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import resolve
from toy_postgres import BUFMGR, built, commit, git, make_repository, state

pytestmark = pytest.mark.skipif(shutil.which("git") is None, reason="needs git")


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("pin_bench.servers.workspace.BUILD_TOOLS", ())
    return make_repository(tmp_path / "post gres@home")


def target(name, **options):
    return resolve([ServerSpec(str(name), **options)])[0]


def snapshot(name):
    return take_source(str(name)).snapshot


def test_a_snapshot_follows_content_alone(tree):
    clean = snapshot(tree)
    assert snapshot(f"{tree}@HEAD") == clean

    (tree / "src/Makefile.global").write_text("configured\n")
    (tree / BUFMGR).with_suffix(".o").write_text("built\n")
    shutil.rmtree(tree / "doc")
    commit(tree, "products, and no manual")
    (tree / BUFMGR).write_bytes(b"base\r\n")
    assert snapshot(tree) == snapshot(f"{tree}@HEAD") == clean

    (tree / BUFMGR).write_text("two\n")
    edited = snapshot(tree)
    (tree / "src/untracked.h").write_text("new\n")
    assert len({clean, edited, snapshot(tree)}) == 3


def test_origin_names_the_very_server(tree):
    head = commit(tree, "Prix\x1bd'été", {BUFMGR: "one\n"})
    expected = {"tree": str(tree), "commit": head, "subject": "Prix d'été"}
    assert target(f"{tree}@master").origin == expected | {"name": f"{tree}@{head}"}
    assert target(tree).origin == expected | {"name": f"{tree}@{head}", "dirty": False}

    (tree / "configure").touch()  # git would note this in its index
    (tree / "src/new.h").touch()
    before = state(tree)
    assert target(tree).origin == expected | {"name": str(tree), "dirty": True}
    assert state(tree) == before

    shutil.rmtree(tree / ".git")
    assert target(tree).origin == {"tree": str(tree), "name": str(tree)}


def test_a_bare_repository_and_a_tag(tree, tmp_path):
    git(tree, "tag", "--annotate", "--message", "release", "v1")
    git(tree, "clone", "--quiet", "--bare", ".", tmp_path / "bare")
    assert target(f"{tmp_path}/bare@v1").origin["commit"] == git(tree, "rev-parse", "HEAD").strip()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_a_repository_of_another_owner(tree):
    for path in (tree, *tree.rglob("*")):
        os.chown(path, 12345, 12345)
    assert built(target(f"{tree}@HEAD")) == ["base"]
    assert target(tree).origin["dirty"] is False


def test_a_bad_revision_is_told_from_no_repository(tree):
    with pytest.raises(BenchError, match="no git revision 'nope'"):
        target(f"{tree}@nope")
    with pytest.raises(BenchError, match="no git revision '--all'"):
        target(f"{tree}@--all")
    shutil.rmtree(tree / ".git")
    with pytest.raises(BenchError, match="not a git repository"):
        target(f"{tree}@HEAD")


def test_build_options_make_another_server(tree):
    options = [{}, {"cflags": "-O3 -flto"}, {"cc": "env cc"}, {"configure": ("--with-icu",)}]
    targets = resolve([ServerSpec(str(tree), label="pg", **one) for one in options])
    assert [t.label for t in targets] == [
        "pg",
        "pg --cflags '-O3 -flto'",
        "pg --cc 'env cc'",
        "pg --configure --with-icu",
    ]
    assert [t.origin.get("build", "") for t in targets] == [t.label[3:] for t in targets]
    assert built(targets[1], "Makefile.global")[-2:] == ["-O3", "-flto"]
    assert "CC=env" in built(targets[2], "Makefile.global")
    assert built(targets[3], "Makefile.global")[-1] == "--with-icu"

    assert not (targets[0].where.bin / "pg_trgm").exists()
    assert (target(tree, contrib=True).where.bin / "pg_trgm").exists()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"cc": "no-such-cc"}, BenchError, "PATH has no no-such-cc"),
        ({"configure": ("--prefix=/usr",)}, BenchError, "cannot take --prefix"),
        ({"configure": ("--no-such",)}, ServerUnusable, "unrecognized options"),
    ],
)
def test_bad_build_options(tree, options, error, words):
    with pytest.raises(BenchError, match=words) as caught:
        target(tree, **options)
    assert caught.type is error


@pytest.mark.parametrize("name", ["18", "host=/nowhere password=s3cret"])
def test_build_options_need_a_source_tree(name):
    with pytest.raises(BenchError, match="--cflags -O3 is for a source tree") as caught:
        target(name, cflags="-O3")
    assert "s3cret" not in str(caught.value)


def test_the_environment_does_not_change_a_build(tree, monkeypatch, capsys):
    for name in ("COPT", "PROFILE", "CFLAGS"):
        monkeypatch.setenv(name, "debug")
    assert built(target(tree)) == ["base"]
    assert "ignore CFLAGS, COPT, PROFILE in the environment" in capsys.readouterr().err


@settings(max_examples=6)
@given(st.lists(st.tuples(st.sampled_from(["a", "b", "error"]), st.sampled_from("xy")), max_size=4))
def test_a_build_does_not_depend_on_those_before(tree, steps):
    for bufmgr, port in steps:
        for old in cache.cache_dir("builds").glob("*/.complete") if port == "y" else ():
            old.unlink()
        (tree / BUFMGR).write_text(f"{bufmgr}\n")
        (tree / "src/port/path.c").write_text(f"{port}\n")
        if bufmgr == "error":
            with pytest.raises(ServerUnusable, match=r"did not build:\n +error"):
                target(tree)
        else:
            server = target(tree)
            assert (built(server), built(server, "psql")) == ([bufmgr], [port])


def test_the_next_commit_shares_all_but_the_server(tree):
    first = target(tree)
    commit(tree, "next", {BUFMGR: "one\n"})
    second = target(f"{tree}@HEAD")
    assert (first.where.bin / "psql").samefile(second.where.bin / "psql")
    assert (built(first), built(second)) == (["base"], ["base", "one"])


@pytest.mark.parametrize(
    ("files", "removed"),
    [
        ("builds/*/postgresql/bin/postgres", True),
        ("builds/*/postgresql/bin/psql", False),
        ("builds/*/.complete", False),
        ("workspaces/*/src/backend/bufmgr.o", False),
        ("workspaces/*/src/backend/generated.h", False),
        ("workspaces/*/src/port/path.c", True),
        ("workspaces/*/.index", False),
        ("snapshots/objects/??/*", True),
        ("snapshots/objects/??/*", False),
        ("snapshots/index-*", False),
        ("snapshots/HEAD", True),
    ],
)
def test_a_damaged_cache_is_repaired(tree, files, removed):
    target(tree)
    victims = list(cache.cache_dir("builds").parent.glob(files))
    assert victims
    for victim in victims:
        victim.unlink()
        if not removed:
            victim.touch()

    assert built(target(tree)) == ["base"]
    commit(tree, "next", {"src/include/postgres.h": "new\n"})
    server = target(f"{tree}@HEAD")
    products = [built(server, name) for name in ("postgres", "psql", "generated.h")]
    assert products == [["base"], ["path"], ["generated"]]


def test_what_a_killed_build_wrote_is_not_used(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    target(tree)
    (tree / BUFMGR).write_text("kill\n")
    script = (
        "import os, sys; from pin_bench.servers import target, workspace;"
        "workspace.BUILD_TOOLS = ();"
        "print(os.getpid(), file=open(os.environ['HOME'] + '/victim', 'w'), flush=True);"
        "target.resolve(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", script, tree]).returncode == -9

    # The same source again, so that make alone would keep the object.
    with subprocess.Popen(["sleep", "60"]) as stand_in:
        (tmp_path / "victim").write_text(str(stand_in.pid))
        target(tree)
        assert stand_in.wait(10) == -9


def test_commits_between(tree):
    good = git(tree, "rev-parse", "HEAD").strip()
    one = commit(tree, "one", {BUFMGR: "one\n"})
    git(tree, "checkout", "--quiet", "-b", "side", good)
    commit(tree, "side", {"src/port/path.c": "side\n"})
    git(tree, "checkout", "--quiet", "master")
    git(tree, "merge", "--quiet", "--message", "merge", "side")
    merge = git(tree, "rev-parse", "HEAD").strip()
    two = commit(tree, "two", {BUFMGR: "two\n"})

    commits = [(one, "one", good), (merge, "merge", one), (two, "two", merge)]
    commits = [history.Commit(*fields) for fields in commits]
    assert history.commits_between(tree, good, "master", ()) == commits
    assert history.commits_between(tree, good, "master", ["src/backend"]) == commits[::2]
    assert history.commits_between(tree, good, "master", ["src/port"]) == [commits[1]]
    assert history.commit_at(tree, good) == history.Commit(good, "base", None)
    with pytest.raises(BenchError, match="not an ancestor"):
        history.commits_between(tree, "master", good, ())

    assert history.split_range(f"{tree}@a@{{1}}..b") == (tree, "a@{1}", "b")
    assert history.split_range(f"{tree}@a..") == (tree, "a", "HEAD")
    assert history.split_range(f"{tree}/src/..@a") is None
