"""Lowers a run of ops that holds no transfers to core code."""

from collections.abc import Sequence

from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.lowering.core_code import arith, control, linalg, linalg_composite, memref, vector
from herdsim.compiler.lowering.core_code.emitter import Emitter
from herdsim.simulator.program.code import Code
from herdsim.simulator.program.code_check import check

_DIALECTS = (arith, control, linalg, linalg_composite, memref, vector)
_HANDLERS = {name: handler for dialect in _DIALECTS for name, handler in dialect.HANDLERS.items()}


def lower_code(
    ops: Sequence[Op], inputs: Sequence[Value], outputs: Sequence[Value], *, link_with: str = ""
) -> Code:
    """The code that runs `ops`, taking their free values `inputs` and giving `outputs`.

    Constants are read from their defining ops. An alloc or a `memref.get_global` whose result is among the
    inputs already has its buffer. `link_with` is the object file of kernels that do not name their own.
    """
    code = Emitter(_HANDLERS, ops, link_with).finish(inputs, outputs)
    check(code, "syntax")
    return code
