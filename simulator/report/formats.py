"""The kinds of file that a Result can be written as. Checking a name imports nothing heavy."""

import os

from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.files import StrPath

_SUFFIXES = {"plot": ("png", "svg", "pdf"), "trace": ("json", "json.gz"), "report": ("html", "htm")}


def suffix_of(kind: str, path: StrPath) -> str:
    """The format that a file's name asks for."""
    name = os.fspath(path)
    for suffix in _SUFFIXES[kind]:
        if name.lower().endswith(f".{suffix}"):
            return suffix
    *others, last = (f".{suffix}" for suffix in _SUFFIXES[kind])
    raise error("input", f"the name of a {kind} has to end in {', '.join(others)} or {last}", Location(name))
