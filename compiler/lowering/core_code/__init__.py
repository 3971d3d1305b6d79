"""Lowers a run of ops that holds no transfers to core code."""

import functools
import importlib
from collections.abc import Sequence

from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.lowering.core_code.writer import CodeWriter, Handler
from herdsim.simulator.program.code import Code
from herdsim.simulator.program.code_check import check

# Most programs use few of these, and start-up time counts, so each is imported when it is first needed.
_MODULES = {
    "linalg": ("linalg", "linalg_composite"),
    "vector": ("vector",),
    "affine": ("control", "memref", "vector"),
}


@functools.cache
def _handler_of(name: str) -> Handler | None:
    for module in _MODULES.get(name.partition(".")[0], ("arith", "control", "memref")):
        if handler := importlib.import_module(f"{__name__}.{module}").HANDLERS.get(name):
            return handler
    return None


def lower_code(
    ops: Sequence[Op], inputs: Sequence[Value], outputs: Sequence[Value], *, link_with: str = ""
) -> Code:
    """The code that runs `ops`, taking their free values `inputs` and giving `outputs`.

    Constants are read from their defining ops. An alloc or a `memref.get_global` whose result is among the
    inputs already has its buffer. `link_with` is the object file of kernels that do not name their own.
    """
    code = CodeWriter(_handler_of, ops, link_with).finish(inputs, outputs)
    check(code, "syntax")
    return code
