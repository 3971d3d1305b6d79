"""Turns the linalg ops of herds into calls of C++ kernels, as MLIR-AIR's `lower_linalg_to_func` does."""

from collections.abc import Collection

from herdsim.compiler.ir.attributes import Symbol
from herdsim.compiler.ir.ops import Block, Op, Value, lookup
from herdsim.compiler.ir.types import DYNAMIC, L3, FunctionType, MemRefType, Type

UNNAMED = "op_has_no_registered_library_name"
# The real compiler makes DMAs of these before it gets to the others.
_NO_CALLS = ("linalg.copy", "linalg.yield", "linalg.index")
_RESHAPES = ("memref.reshape", "memref.expand_shape", "memref.collapse_shape")


def call_library(
    module: Op, object_file: str, defined: Collection[str], *, derive_names: bool
) -> dict[str, Op]:
    """Replace each op whose function is among those `defined`. Returns the others, by their function's name."""
    missing = {}
    for op in module.walk():
        if op.dialect != "linalg" or op.name in _NO_CALLS or op.results or not op.enclosing("air.herd"):
            continue
        if (name := _function_name(op, derive_names)) not in defined:
            missing[name] = op
            continue
        operands = list(map(_before_reshaping, op.operands))
        signature = FunctionType(tuple(value.type for value in operands), ())
        if (declared := lookup(op, name)) is None:
            attributes = {
                "sym_name": name,
                "function_type": signature,
                "sym_visibility": "private",
                "link_with": object_file,
            }
            module.body.insert(0, Op("func.func", (), (), attributes, [Block()], op.location))
        elif declared.attr("function_type") != signature:
            missing[f"second {name}, for other types"] = op
            continue
        op.insert_before(Op("func.call", operands, (), {"callee": Symbol(name)}, (), op.location))
        op.detach()
    return missing


def _function_name(op: Op, derive: bool) -> str:
    if op.name == "linalg.generic" and (op.attr("library_call") or not derive):
        return str(op.attr("library_call") or UNNAMED)
    return "_".join([op.name.replace(".", "_"), *(_spelled(value.type) for value in op.operands)])


def _spelled(type: Type) -> str:
    """A type as MLIR spells it in the name of a library call, such as view4x8xbf16as2."""
    if not isinstance(type, MemRefType):
        return str(type)
    sizes = "".join("sx" if size == DYNAMIC else f"{size}x" for size in type.shape)
    return f"view{sizes}{type.element}" + f"as{type.space}" * (type.space != L3)


def _before_reshaping(value: Value) -> Value:
    return value.op.operands[0] if value.op is not None and value.op.name in _RESHAPES else value
