"""The object files that herdsim's `clang++` writes: a line for each source that went into them.

A line is found wherever it stands in a file, so an archive of such objects is one too.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from herdsim.simulator.diagnostics import Location, error

# The version of the calls between a kernel and the worker: include/herdsim/hooks.h, and the checks.
INTERFACE = 1
_LINE = re.compile(rb"!<herdsim object>(\{.*)\n")


class Unit(NamedTuple):
    """One source, built for the host.

    `code` is a packed ELF object. `symbols` gives, for each name that a call may use, the function's own symbol.
    `inputs` has the digest of the source and of each header that it read. `listing` is its packed IR as Peano
    would optimise it, and is empty if the host's compiler gives none.
    """

    source: str
    architecture: str
    machine: str
    interface: int
    symbols: dict[str, str]
    inputs: dict[str, str]
    code: str
    listing: str = ""

    def renamed(self, prefix: str = "", names: dict[str, str] | None = None) -> "Unit":
        symbols = {prefix + (names or {}).get(name, name): symbol for name, symbol in self.symbols.items()}
        return self._replace(symbols=symbols)


def plain_name(symbol: str) -> str:
    """A global function's name in its source. Without `extern "C"`, C++ adds its parameters to the symbol."""
    mangled = re.match(r"_Z(\d+)(\w+)", symbol)
    return mangled[2][: int(mangled[1])] if mangled else symbol


def pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def unpack(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def object_text(units: Iterable[Unit]) -> str:
    return "".join(f"!<herdsim object>{json.dumps(unit._asdict())}\n" for unit in units)


def read_units(path: Path) -> list[Unit]:
    """Empty if something else wrote the file, such as the real compiler."""
    place = Location(str(path))
    try:
        units = [Unit(**json.loads(text)) for text in _LINE.findall(path.read_bytes())]
        for unit in units:
            unpack(unit.code)
    except OSError as problem:
        raise error("input", f"cannot read the file: {problem.strerror}", place) from None
    except (ValueError, TypeError, zlib.error):
        raise error("input", "the object file is damaged", place, hint="build it again") from None
    return units
