"""The custom form of every op, for the parser and the printer alike.

Each module here has a table `SYNTAX` from an op's name to its Syntax, and is loaded when one of its dialects
is first met. To add an op, add a row: most need only a format (see `formats`).
"""

import functools
import importlib

from herdsim.compiler.ir.syntax.base import Syntax

_MODULES = {
    "affine": "affine",
    "air": "air",
    "arith": "arith",
    "bufferization": "tensor",
    "builtin": "func",
    "cf": "scf",
    "func": "func",
    "gpu": "tensor",
    "iree_gpu": "tensor",
    "linalg": "linalg",
    "math": "arith",
    "memref": "memref",
    "ml_program": "memref",
    "scf": "scf",
    "tensor": "tensor",
    "ub": "arith",
    "vector": "vector",
}

# Short names, and names that ops once had.
OLD_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "return": "func.return",
    "call": "func.call",
    "assert": "cf.assert",
    "air.launch_herd": "air.herd",
    "air.partition": "air.segment",
    "air.partition_terminator": "air.segment_terminator",
    "arith.maxf": "arith.maximumf",
    "arith.minf": "arith.minimumf",
    "bufferization.to_memref": "bufferization.to_buffer",
    "tensor.pack": "linalg.pack",
    "tensor.unpack": "linalg.unpack",
}


def _table(dialect: str) -> dict[str, Syntax]:
    module = _MODULES.get(dialect)
    return importlib.import_module(f"{__name__}.{module}").SYNTAX if module else {}


@functools.lru_cache(maxsize=1024)
def syntax_of(name: str) -> Syntax | None:
    return _table(name.partition(".")[0]).get(name)


def known_names(dialect: str | None = None) -> list[str]:
    """The ops that have a custom form, in one dialect or in all."""
    dialects = _MODULES if dialect is None else [dialect]
    return [name for each in dialects for name in _table(each) if name.startswith(f"{each}.")]
