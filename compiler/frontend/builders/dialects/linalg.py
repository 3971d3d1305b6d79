"""The `linalg` dialect. Named ops have no body here: their name says what they compute."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from herdsim.compiler.frontend.builders import arguments
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.dialects.arith import constant
from herdsim.compiler.frontend.builders.errors import misuse
from herdsim.compiler.frontend.builders.module import region_op, results_or_op
from herdsim.compiler.frontend.builders.opview import Dialect, OpView, view_class
from herdsim.compiler.frontend.builders.structure import ValueList, as_values, wrap_values
from herdsim.compiler.frontend.builders.types import RankedTensorType, ShapedType
from herdsim.compiler.ir.dialects.linalg_named import INPUTS
from herdsim.compiler.ir.types import TensorType

UNARY = "exp log abs ceil floor negf reciprocal round sqrt rsqrt square tanh erf"
BINARY = "add sub mul div div_unsigned max_signed min_signed max_unsigned min_unsigned powf"

IteratorType = arguments.keywords("IteratorType", "parallel reduction")
TypeFn = arguments.keywords("TypeFn", "cast_signed cast_unsigned")
UnaryFn = arguments.keywords("UnaryFn", UNARY)
BinaryFn = arguments.keywords("BinaryFn", BINARY)
TernaryFn = arguments.keywords("TernaryFn", "select")
ElementwiseKind = arguments.keywords("ElementwiseKind", f"{UNARY} {BINARY} select")

DIALECT = Dialect(
    "linalg",
    attributes={
        "cast": arguments.enumeration(TypeFn, "linalg.type_fn"),
        "elementwise": arguments.enumeration(ElementwiseKind, "linalg.elementwise_kind"),
        "iterators": arguments.enumerations(IteratorType, "linalg.iterator_type"),
    },
    rules={
        "packed": lambda op: [dest.type for dest in op.operands[1:2] if isinstance(dest.type, TensorType)]
    },
    names=(IteratorType, TypeFn, UnaryFn, BinaryFn, TernaryFn, ElementwiseKind),
)


def destinations(outs: Any, op_name: str, count: int | None = 1) -> tuple[ValueList, list[Any]]:
    """An op's outputs, and the types of its results: one for each output that is a tensor."""
    outputs = wrap_values(as_values(outs, f"`outs` of {op_name}", arguments.as_shaped))
    if len(outputs) != (count or max(len(outputs), 1)):
        raise misuse(f"{op_name} has {len(outputs)} entries in `outs`, and needs {count or 'at least one'}")
    return outputs, [type for type in outputs.types if isinstance(type, RankedTensorType)]


def element_types(values: ValueList) -> list[Any]:
    return [type.element_type if isinstance(type, ShapedType) else type for type in values.types]


def _named(mnemonic: str, arity: int | None) -> Callable[..., Any]:
    class_name = view_class(f"linalg.{mnemonic}").__name__

    def function(*ins: Any, outs: Any, emit_generic: bool = False, **attributes: Any) -> Any:
        outputs, results = destinations(outs, f"linalg.{mnemonic}")
        if arity not in (None, len(ins)):
            raise misuse(
                f"linalg.{mnemonic} takes {arity} inputs, not {len(ins)}", "its output goes in `outs=[...]`"
            )
        if mnemonic == "fill" and isinstance(ins[0], int | float):
            ins = (constant(outputs[0].type.element_type, ins[0]),)
        return results_or_op(DIALECT.build(class_name, results, ins, outputs, **attributes))

    function.__name__ = function.__qualname__ = mnemonic
    function.__doc__ = f"Build `linalg.{mnemonic}` from its inputs and `outs=[output]`."
    return builder(function)


NAMED_OPS = {name: _named(name, arity) for name, arity in INPUTS.items()}
DIALECT.names |= NAMED_OPS


@DIALECT.add
@builder
def transpose(input: Any, *, outs: Any, permutation: Any) -> Any:
    (output,), results = destinations(outs, "linalg.transpose")
    return DIALECT.build("TransposeOp", results, input, output, permutation)


@DIALECT.add
@builder
def broadcast(input: Any, *, outs: Any, dimensions: Any) -> Any:
    (output,), results = destinations(outs, "linalg.broadcast")
    return DIALECT.build("BroadcastOp", results, input, output, dimensions)


def _tiling(class_name: str) -> Callable[..., Any]:
    def function(source: Any, dest: Any, inner_dims_pos: Any, inner_tiles: Any, **optional: Any) -> Any:
        tiles = arguments.split_mixed(inner_tiles, "`inner_tiles`")
        return results_or_op(DIALECT.build(class_name, source, dest, inner_dims_pos, *tiles, **optional))

    function.__name__ = function.__qualname__ = class_name.removesuffix("Op").lower()
    return builder(function)


class _WithBody(OpView):
    def _argument_types(self, count: int) -> list[Any]:
        """One element of each operand. Since LLVM 22, the body of a map may take its output's as well."""
        return element_types(self.operands)[
            : max(count, len(self.inputs)) if self.op.name == "linalg.map" else None
        ]


@DIALECT.add
class MapOp(_WithBody):
    pass


@DIALECT.add
class ReduceOp(_WithBody):
    pass


@DIALECT.add
class GenericOp(OpView):
    pass


@DIALECT.add
class GenericOp_(GenericOp):
    """A `linalg.generic` with its results and the block of its body."""

    def __init__(
        self, inputs: Any, outputs: Any, indexing_maps: Any, iterator_types: Any, **optional: Any
    ) -> None:
        outputs, results = destinations(outputs, "linalg.generic", None)
        super().__init__(results, inputs, outputs, indexing_maps, iterator_types, **optional)
        self.region.blocks.append(*element_types(self.operands))


@DIALECT.add
@builder
def fill_builtin_region(op: Any) -> None:
    """A named op needs no body."""


def _end_map(returned: list[Any]) -> None:
    """Yield, and add the argument for the output's element if the body left it out."""
    block = DIALECT.build("YieldOp", returned).block
    for type in element_types(block.owner.operands)[len(block.arguments) :]:
        block.add_argument(type)


DIALECT.names |= {
    "pack": _tiling("PackOp"),
    "unpack": _tiling("UnPackOp"),
    "generic": region_op(GenericOp_, DIALECT.names["YieldOp"]),
    "reduce": region_op(ReduceOp, DIALECT.names["YieldOp"]),
    "map": region_op(MapOp, _end_map),
}
