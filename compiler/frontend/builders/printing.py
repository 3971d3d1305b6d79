"""The text that a script gets from `str(module)`."""

from herdsim.compiler.frontend.outside.verbatim import verbatim_of
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.printer import print_op


def print_as_mlir(op: Op, *, generic: bool) -> str:
    """Print with block arguments numbered as MLIR numbers them.

    Scripts splice modules together as text, and look for `%arg0` to do it. Buffers keep their names.
    """
    if op.name != "builtin.module":
        return print_op(op, generic=generic)
    if kept := verbatim_of(op):
        return kept.text.lstrip("\n")
    twin = op.clone()
    _number_arguments(twin, 0)
    return print_op(twin, generic=generic) + "\n"


def _number_arguments(op: Op, first: int) -> None:
    for block in op.blocks:
        for number, argument in enumerate(block.args, first):
            argument.name = f"arg{number}"
        for inner in block.ops:
            _number_arguments(inner, first + len(block.args))
