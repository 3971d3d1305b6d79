"""Tensors, their bufferization, and barriers."""

from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.syntax.base import Reader, Writer, add_results, each
from herdsim.compiler.ir.syntax.formats import CAST, SLICE, YIELD, Element, Parts, element_type, form
from herdsim.compiler.ir.syntax.memref import COLLAPSE_SHAPE, DIM, EXPAND_SHAPE, RANK, RESHAPE
from herdsim.compiler.ir.types import I1, MemRefType, TensorType


def _parse_conversion(reader: Reader, op: Op, parts: Parts) -> None:
    """type `to` type. Older files give only the memref's type."""
    (source,), type = parts["source"], reader.type()
    if reader.accept("to"):
        reader.check_type(source, type)
        type = reader.type()
    elif not isinstance(type, MemRefType):
        raise reader.expected("'to'")
    elif op.name == "bufferization.to_tensor":
        reader.check_type(source, type)
        type = TensorType(type.shape, type.element)
    op.results.append(Value(type, op))


def _print_conversion(writer: Writer, op: Op, parts: Parts) -> str:
    return f"{op.operands[0].type} to {op.result.type}"


def _finish_dealloc(op: Op) -> None:
    """The custom form implies a condition for each buffer that is retained."""
    if not op.results:
        add_results(op, [I1] * op.segments[2])


_OWN = {"conversion": Element(_parse_conversion, _print_conversion)}
_INSERT_SLICE = f"$source into $dest{SLICE} {{}} : <type source> into"

SYNTAX = {
    "tensor.empty": form("($sizes*) {} : <type result>"),
    "tensor.extract": form("$tensor[$indices*] {} : <type tensor>", lambda op: element_type(op.operands[0])),
    "tensor.insert": form("$scalar into $dest[$indices*] {} : <type dest result>"),
    "tensor.extract_slice": form(f"$source{SLICE} {{}} : <type source> to <type result>"),
    "tensor.insert_slice": form(f"{_INSERT_SLICE} <type dest result>"),
    "tensor.parallel_insert_slice": form(f"{_INSERT_SLICE} <type dest>"),
    "tensor.collapse_shape": COLLAPSE_SHAPE,
    "tensor.expand_shape": EXPAND_SHAPE,
    "tensor.reshape": RESHAPE,
    "tensor.dim": DIM,
    "tensor.rank": RANK,
    **each("tensor", "cast bitcast", CAST),
    "tensor.from_elements": form("$elements* {} : <type result>"),
    "tensor.splat": form("$value<?[$sizes*]?> {} : <type result>"),
    "tensor.concat": form("dim(<integer dim>) $inputs* {} : <signature>"),
    "tensor.generate": form("$sizes* <region> {} : <type result>"),
    "tensor.pad": form(
        "$source <flag nofold> low<mixed low> high<mixed high> <region> {} : <type source> to <type result>"
    ),
    "tensor.yield": form("$value {} : <type value>"),
    "bufferization.alloc_tensor": form(
        "($sizes*) <?copy($copy)?> <?size_hint = $size_hint?> {} : <type result>"
    ),
    "bufferization.dealloc_tensor": form("$tensor {} : <type tensor>"),
    "bufferization.to_tensor": form("$source <flag restrict> <flag writable> {} : <conversion>", own=_OWN),
    "bufferization.to_buffer": form("$source <flag read_only> {} : <conversion>", own=_OWN),
    "bufferization.materialize_in_destination": form(
        "$source in <flag restrict> <flag writable> $dest {} : <signature>"
    ),
    "bufferization.clone": CAST,
    "bufferization.dealloc": form(
        "<?(<typed memrefs>) if ($conditions*)?> <?retain (<typed retained>)?> {}", finish=_finish_dealloc
    ),
    "gpu.alloc": form(
        "<flag hostShared host_shared> ($sizes*) {} : <type result>",
        finish=lambda op: op.attributes.pop("operandSegmentSizes", None),
        has_generic_form=False,
    ),
    "gpu.dealloc": form("$memref {} : <type memref>"),
    "gpu.barrier": form("{}"),
    "iree_gpu.barrier_region": form("<?ins(<typed inputs>)?> <region> {} <?: <types result>?>"),
    "iree_gpu.yield": YIELD,
    "iree_gpu.value_barrier": form(
        "$inputs* {} : <types inputs>",
        finish=lambda op: add_results(op, [] if op.results else [value.type for value in op.operands]),
    ),
}
