"""Reads text as people save it, and writes files whole or not at all."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which takes the place of `path` if the block succeeds."""
    target = Path(os.path.realpath(path))
    # A device or a pipe, such as /dev/stdout, has to be written in place.
    special = os.path.exists(path) and not os.path.isfile(path)
    scratch = Path(path) if special else target.with_name(f".{target.stem}.{os.getpid()}{target.suffix}")
    try:
        yield scratch
        if not special:
            scratch.replace(target)
    except OSError as problem:
        raise error("input", f"cannot write the file: {problem.strerror}", Location(str(path))) from None
    finally:
        if not special and scratch.exists():
            scratch.unlink()


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
