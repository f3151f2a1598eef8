"""Ranges and patches become servers, on a toy tree."""

import gzip
import mailbox
import shutil
from email.message import EmailMessage

import pytest

from pin_bench.errors import BenchError, ServerUnusable
from pin_bench.servers.cache import cache_dir
from pin_bench.servers.series import expand, is_series
from pin_bench.servers.spec import ServerSpec
from pin_bench.servers.target import resolve
from toy_postgres import BUFMGR, built, commit, git, make_repository, state

pytestmark = pytest.mark.skipif(shutil.which("git") is None, reason="needs git")

SUBJECTS = ["Make a pin cheaper, with a subject so long that a mail folds it: déjà vu", "Docs", "B"]
STEPS = [["base"], ["base", "a"], ["base", "a"], ["base", "a", "b"]]


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """On master, with a branch of three commits, and their patches in the folder v3."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("pin_bench.servers.workspace.BUILD_TOOLS", ())
    monkeypatch.chdir(tmp_path)
    tree = make_repository(tmp_path / "pg")
    manual = {"doc/src/sgml/manual.sgml": "more\n"}
    git(tree, "checkout", "--quiet", "-b", "branch")
    commit(tree, SUBJECTS[0], {BUFMGR: "a\n", "src/include/new.h": "new\n"} | manual)
    commit(tree, SUBJECTS[1], manual)
    commit(tree, SUBJECTS[2], {BUFMGR: "b\n"})
    git(tree, "format-patch", "--quiet", "-v3", "--cover-letter", "-o", "../v3", "master")
    git(tree, "checkout", "--quiet", "master")
    return tree


def test_a_range_starts_where_the_branch_forks(tree):
    hashes = git(tree, "rev-list", "--reverse", "branch").split()
    commit(tree, "master moves on", {BUFMGR: "elsewhere\n"})
    targets = resolve([ServerSpec("pg@master..branch", {"jit": "on"}), "pg"])

    assert [built(t) for t in targets] == [*STEPS, ["base", "elsewhere"]]
    assert [t.in_series for t in targets] == [True] * 4 + [False]
    assert [t.label for t in targets[:4]] == [f"{commit[:10]} jit=on" for commit in hashes]
    assert [t.origin["commit"] for t in targets[:4]] == hashes
    assert [t.origin["subject"] for t in targets[1:4]] == SUBJECTS


def files(folder):
    return sorted(folder.iterdir())


def as_mbox(folder):
    (folder / "all").write_bytes(b"".join(file.read_bytes() for file in files(folder)[::-1]))
    return [folder / "all"]


def as_crlf_and_gzip(folder):
    for file in files(folder):
        packed = gzip.compress(file.read_bytes().replace(b"\n", b"\r\n"))
        file.rename(f"{file}.gz").write_bytes(packed)
    return [folder]


def as_attachments(folder):
    mail, reply = EmailMessage(), EmailMessage()
    mail["Subject"], reply["Subject"] = "Cheaper pins", "Re: Cheaper pins"
    mail.set_content("Here it is.")
    reply.set_content("> --- a/configure\n> +++ b/configure\nWhy?")
    for file, encoding in zip(files(folder), ["base64", "quoted-printable", "8bit"] * 2):  # noqa: B905
        mail.add_attachment(file.read_text(), filename=file.name, cte=encoding)
    box = mailbox.mbox(folder / "thread.mbox")
    box.add(mail)
    box.add(reply)
    box.close()
    return [folder / "thread.mbox"]


@pytest.mark.parametrize(
    "form", [files, lambda folder: [folder], as_mbox, as_crlf_and_gzip, as_attachments]
)
def test_patches_go_one_on_top_of_the_other(tree, tmp_path, form):
    names = ["pg@master", *map(str, form(tmp_path / "v3"))]
    before = state(tree)
    targets = resolve(names)

    assert [built(t) for t in targets] == STEPS
    assert [t.origin["subject"] for t in targets[1:]] == SUBJECTS
    assert all(t.in_series for t in targets) and is_series(names)
    assert all(t.label == t.origin["patch"] and "/" not in t.label for t in targets[1:])
    assert state(tree) == before


@pytest.mark.parametrize(
    "prefixes", [["--no-prefix"], ["--src-prefix=x/y/", "--dst-prefix=x/z/"], []]
)
def test_a_plain_diff(tree, tmp_path, prefixes):
    (tmp_path / "a=b").write_text(git(tree, "diff", *prefixes, "master", "branch").rstrip())
    assert [built(t) for t in resolve(["pg", "a=b"])] == [STEPS[0], STEPS[-1]]


def test_patches_inherit_from_their_tree(tree):
    base = ServerSpec("pg", {"fsync": "on"}, cflags="-O3")
    specs = expand([ServerSpec("18"), base, ServerSpec("v3", {"jit": "off"})])
    assert [(s.settings, s.cflags) for s in specs[2:]] == [
        ({"jit": "off", "fsync": "on"}, "-O3")
    ] * 3
    assert [s.in_series for s in specs] == [False] + [True] * 4
    assert expand(specs) == specs
    with pytest.raises(BenchError, match="v3 inherits --cflags"):
        expand([base, ServerSpec("v3", cflags="-O1")])
    assert not is_series(["18", "pg", "pg@master", "host=x dbname=a.patch", "debian:18", None])


def test_a_patch_that_does_not_apply_is_named_before_any_build(tree, tmp_path):
    _, first, _, last = map(str, files(tmp_path / "v3"))
    with pytest.raises(BenchError, match=r"v3-0003-B.patch does not apply:\n.*patch failed: src"):
        resolve(["pg", first, last, last])
    assert not list(cache_dir("builds").iterdir())


def test_a_patch_that_does_not_build_is_named(tree, tmp_path):
    commit(tree, "broken", {BUFMGR: "error: no_such_name\n"})
    (tmp_path / "broken.diff").write_text(git(tree, "diff", "HEAD^"))
    with pytest.raises(ServerUnusable, match=r"broken\.diff.*\n.*no_such_name") as caught:
        resolve(["pg@HEAD^", "broken.diff"])
    assert caught.value.label == "broken.diff"


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["18", "v3"], "needs a source tree before it"),
        (["v3", "pg"], "needs a source tree before it"),
        (["pg", "missing.patch"], "No such file"),
        (["pg", "pg/configure"], "holds no patch"),
        (["pg", "cut.patch.gz"], "cannot read"),
        (["pg", "relative.diff"], "bufmgr.c: does not exist"),
        (["pg@branch..master"], "has no commit that branch lacks"),
    ],
)
def test_a_bad_series(tree, tmp_path, names, words):
    diff = git(tree, "diff", "--relative=src/backend/storage/buffer", "master", "branch")
    (tmp_path / "relative.diff").write_text(diff)
    (tmp_path / "cut.patch.gz").write_bytes(gzip.compress(diff.encode())[:-9])
    with pytest.raises(BenchError, match=words):
        resolve(names)
