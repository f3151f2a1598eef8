"""Reading patches as people pass them on: diffs, mails and mailboxes, packed or not."""

import email
import email.policy
import gzip
import os
import re
import zlib
from email.message import Message
from pathlib import Path

from pin_bench.errors import BenchError
from pin_bench.servers.spec import Patch

_FILE_NAME = re.compile(r"[^.].*\.(patch|diff|mbox|mbx|eml)(\.gz|\.txt)?", re.IGNORECASE)
_DIFF = re.compile(r"^(diff --git |--- \S.*\n\+\+\+ \S)", re.MULTILINE)
_CONTEXT_DIFF = re.compile(r"^\*\*\* \S.*\n--- \S.*\n\*{15}", re.MULTILINE)
_MAIL_START = re.compile(rb"^From \S+ +\w{3} \w{3} +\d+ \d+:\d\d.*\n(?=[\w-]+:)", re.MULTILINE)
_MAIL_HEADERS = re.compile(rb"([\w-]+:.*\n([ \t].*\n)*)*?Subject:", re.IGNORECASE)
_TAGS = re.compile(r"\s*(\[[^\]]*\]\s*)*")


def folders_to_strip(patch: Patch) -> int:
    """What `patch -p` needs: how many come before the top of the tree."""
    for path in re.findall(r"^\+\+\+ (\S+)", patch.diff, re.MULTILINE):
        if match := re.match(r"(.*?/)??(src|contrib|config|doc)/", path):
            return (match[1] or "").count("/")
    return 1


def is_patch_name(name: str) -> bool:
    return _FILE_NAME.fullmatch(Path(name).name) is not None


def patch_files(folder: Path) -> list[Path]:
    """In the order of the numbers in their names."""
    names = os.listdir(folder) if os.access(folder, os.R_OK) else []  # noqa: PTH208
    ordered = sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    return [folder / name for name in ordered if is_patch_name(name)]


def _diffs(name: str, subject: str, content: bytes) -> list[Patch]:
    text = content.decode(errors="surrogateescape")
    if _CONTEXT_DIFF.search(text):
        raise BenchError(f"{name} is a context diff; convert it with `filterdiff --format=unified`")
    if start := _DIFF.search(text):
        return [Patch(name, subject, text[start.start() :].removesuffix("\n") + "\n")]
    return []


def _unpacked(content: bytes) -> bytes:
    if content.startswith(b"\x1f\x8b"):
        content = gzip.decompress(content)
    return content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def _in_mail(name: str, mail: Message) -> list[Patch]:
    subject = " ".join(_TAGS.sub("", str(mail.get("Subject", "")), count=1).split())
    if _number(mail) == 0 and not mail.is_multipart():  # a cover letter may quote an interdiff
        return []
    patches = []
    for part in mail.walk():
        if isinstance(content := part.get_payload(decode=True), bytes):
            if attached := part.get_filename():
                patches += _parse(Path(attached).name, content.removeprefix(b">"), subject)
            else:
                patches += _diffs(name, subject, _unpacked(content))
    return patches


def _number(mail: Message) -> int | None:
    match = re.match(r"\s*\[[^\]]*?(\d+)/\d+\]", str(mail.get("Subject", "")))
    return int(match[1]) if match else None


def _parse(name: str, content: bytes, subject: str = "") -> list[Patch]:
    content = _unpacked(content)
    if not (_MAIL_START.match(content) or _MAIL_HEADERS.match(content)):
        return _diffs(name, subject, content)

    texts = filter(None, _MAIL_START.split(content))
    mails = [email.message_from_bytes(text, policy=email.policy.default) for text in texts]
    with_patches = [(_number(mail), found) for mail in mails if (found := _in_mail(name, mail))]
    numbers = [number for number, _ in with_patches]
    if None not in numbers and len(set(numbers)) == len(numbers):  # mail arrives in any order
        with_patches.sort(key=lambda pair: pair[0] or 0)
    patches = [patch for _, found in with_patches for patch in found]
    return [
        Patch(f"{name}:{n}", patch.subject, patch.diff)
        if patch.name == name and len(patches) > 1
        else patch
        for n, patch in enumerate(patches, 1)
    ]


def read_patches(path: Path) -> list[Patch]:
    """Those in a file or a folder, in order. A cover letter has none."""
    if path.is_dir():
        return [patch for file in patch_files(path) for patch in read_patches(file)]
    try:
        content = _unpacked(path.read_bytes())
        patches = _parse(path.name, content)
    except (OSError, EOFError, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None
    if not patches and not re.search(rb"^Subject: *\[[^\]]*\b0+/\d", content, re.MULTILINE):
        raise BenchError(f"{path} names no server, and holds no patch")
    return patches
