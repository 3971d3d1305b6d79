"""Reads text as people save it, and writes files whole or not at all."""

import codecs
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.limits import MAX_FILE_BYTES

StrPath = str | os.PathLike[str]


def read_text(path: StrPath) -> str:
    """The file's text with plain newlines, whatever its line ends, byte-order mark or encoding."""
    place = Location(os.fspath(path))
    try:
        with open(path, "rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as problem:
        raise error("input", f"cannot read the file: {problem.strerror}", place) from None
    if len(raw) > MAX_FILE_BYTES:
        raise error("limit", f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", place)
    utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    if any(control in text for control in "\0\1\2\3\4\5\6"):
        raise error("input", "the file is binary, not text", place)
    if not text.strip():
        raise error("input", "the file is empty", place)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def is_stream(path: StrPath) -> bool:
    """Whether this is a device or a pipe, such as /dev/stdout, which has to be written in place."""
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds.

    A file that was there passes on its mode and, where that is allowed, its owner.
    """
    target = Path(os.path.realpath(path))
    # The name owes nothing to the target's, which may already be as long as a name can be.
    scratch = target.parent / f".herdsim-{os.urandom(6).hex()}"
    try:
        if is_stream(path):
            yield Path(path)
            return
        old = target.stat() if target.exists() else None
        scratch.touch(0o600 if old else 0o666, exist_ok=False)
        yield scratch
        if old:
            with suppress(OSError, AttributeError):  # Windows has no owners to set.
                os.chown(scratch, old.st_uid, old.st_gid)
            with suppress(OSError):  # Nor has every file system modes.
                scratch.chmod(stat.S_IMODE(old.st_mode))
        scratch.replace(target)
    except OSError as problem:
        raise error("input", f"cannot write the file: {problem.strerror}", Location(str(path))) from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_json(path: StrPath, data: object) -> None:
    """Write piece by piece, since the report of many runs is far larger as text."""
    with replacing(path) as scratch, open(scratch, "w", encoding="ascii", newline="") as file:
        json.dump(data, file, indent=1)
        file.write("\n")


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
