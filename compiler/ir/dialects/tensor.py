"""Tensors, their bufferization, and barriers."""

from herdsim.compiler.ir import effects, rules, syntax
from herdsim.compiler.ir.dialects import shapes
from herdsim.compiler.ir.effects import Effects
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import require
from herdsim.compiler.ir.syntax import Element, Parts, Reader, Writer
from herdsim.compiler.ir.types import DYNAMIC, I1, INDEX, MemRefType, TensorType


def _sized_by_operands(op: Op) -> None:
    rules.sized(op.result, len(op.operands))


def _insert(op: Op) -> None:
    scalar, dest, *indices = op.operands
    rules.indexed(dest, len(indices))
    rules.holds_element(dest, scalar)
    rules.alike(dest, op.result)


def _insert_slice(op: Op) -> None:
    shapes.slice_of(op, op.operands[1], op.operands[0])
    rules.alike(op.operands[1], *op.results)


def _inserting_slice(op: Op) -> Effects:
    return Effects(
        (0,), (1,), (), effects.updated(op, [1]), copies=(0, 1), sliced=True, pure=bool(op.results)
    )


def _splat(op: Op) -> None:
    rules.holds_element(op.result, op.operands[0])
    rules.sized(op.result, len(op.operands) - 1)


def _by_index(op: Op) -> None:
    rules.body(op, op.body, [INDEX] * op.result.type.rank, [op.result.type.element])


def _total(sizes: list[int]) -> int:
    return DYNAMIC if DYNAMIC in sizes else sum(sizes)


def _pad(op: Op) -> None:
    source, low, high = op.operands[0].type, op.attr("static_low", ()), op.attr("static_high", ())
    require(len(low) == len(high) == source.rank, f"needs {source.rank} low and high amounts for {source}")
    rules.same_elements(source, op.result.type)
    shape = [_total(list(sizes)) for sizes in zip(low, source.shape, high, strict=True)]
    require(rules.compatible(shape, op.result.type.shape), f"does not pad {source} to {op.result.type}")


def _concat(op: Op) -> None:
    dim, result, parts = op.attr("dim"), op.result.type, rules.types_of(op.operands)
    require(0 <= dim < result.rank, f"has no dimension {dim} in {result}")
    require(all(part.rank == result.rank for part in parts), f"needs operands of the rank of {result}")
    total = _total([part.shape[dim] for part in parts])
    for part in parts:
        rules.same_elements(part, result)
        shape = (*part.shape[:dim], total, *part.shape[dim + 1 :])
        require(rules.compatible(shape, result.shape), f"has operands that do not add up to {result}")


def _alloc_tensor(op: Op) -> None:
    if copied := op.group("copy"):
        require(not op.group("sizes"), "takes no sizes when it copies a tensor")
        rules.alike(*copied, op.result)
    else:
        rules.sized(op.result, len(op.group("sizes")))


def _copying_into_new(op: Op) -> Effects:
    return Effects(reads=effects.shaped(op), allocates=True)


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


def _exposing(op: Op) -> Effects:
    return Effects((0,), () if "read_only" in op.attributes else (0,), aliases=((0, op.result),))


def _materialize(op: Op) -> None:
    source, dest = rules.types_of(op.operands)
    rules.same_elements(source, dest)
    rules.same_shape(source, dest)
    rules.same_types(
        "gives", op.results, "its destination calls for", [dest] if isinstance(dest, TensorType) else []
    )
    if isinstance(dest, MemRefType):
        require("writable" in op.attributes, "needs `writable` when its destination is a memref")


def _finish_dealloc(op: Op) -> None:
    """The custom form implies a condition for each buffer that is retained."""
    if not op.results:
        syntax.add_results(op, [I1] * op.segments[2])


def _dealloc(op: Op) -> None:
    buffers, conditions, retained = op.segments
    require(buffers == conditions, f"has {buffers} buffer(s) but {conditions} condition(s)")
    require(len(op.results) == retained, "needs one result for each buffer that it retains")


def _barrier_region(op: Op) -> None:
    rules.body(op, op.body, rules.types_of(op.operands), rules.types_of(op.results))


def _value_barrier(op: Op) -> None:
    rules.same_types("gives", op.results, "its operands are", rules.types_of(op.operands))


_OWN = {"conversion": Element(_parse_conversion, _print_conversion)}
_INSERT_SLICE = f"$source into $dest{shapes.SLICE_TEXT} {{}} : <type source> into"

# fmt: off
shapes.define_reshapes("tensor", "tensor_type", "tensor")
define("tensor.empty", "index* -> tensor", _sized_by_operands, effects=effects.ALLOCATES,
    syntax="($sizes*) {} : <type result>", builder="result:tensor_type dynamicSizes:indices")
define("tensor.extract", "tensor index* -> any", shapes.access, effects=Effects(reads=(0,), pure=True),
    syntax="$tensor[$indices*] {} : <type tensor>", result=lambda op: syntax.element_type(op.operands[0]),
    builder="tensor:tensor indices:indices -> element")
define("tensor.insert", "any tensor index* -> tensor", _insert,
    effects=lambda op: Effects(writes=(1,), aliases=effects.updated(op, [1]), pure=True),
    syntax="$scalar into $dest[$indices*] {} : <type dest result>",
    builder="scalar dest:tensor indices:indices -> second")
define("tensor.extract_slice", f"source:tensor {shapes.SLICE} -> tensor", shapes.takes_slice,
    effects=effects.SLICED_VIEW, syntax=f"$source{shapes.SLICE_TEXT} {syntax.TO}",
    builder=f"result:tensor_type source:tensor {shapes.SLICE_ARGUMENTS}")
define("tensor.insert_slice", f"source:tensor dest:tensor {shapes.SLICE} -> tensor", _insert_slice,
    effects=_inserting_slice, syntax=f"{_INSERT_SLICE} <type dest result>",
    builder=f"source:tensor dest:tensor {shapes.SLICE_ARGUMENTS} -> second")
define("tensor.parallel_insert_slice", f"source:tensor dest:tensor {shapes.SLICE}", _insert_slice,
    effects=_inserting_slice, syntax=f"{_INSERT_SLICE} <type dest>",
    builder=f"source:tensor dest:tensor {shapes.SLICE_ARGUMENTS}")
define("tensor.rank", "anytensor -> index", effects=effects.PURE,
    syntax="$source {} : <type source>", result=lambda op: INDEX, builder="tensor -> index")
define("tensor.cast", "anytensor -> anytensor", shapes.same_contents, effects=effects.VIEW,
    syntax=syntax.CAST, builder="dest:type source")
define("tensor.bitcast", "tensor -> tensor", lambda op: rules.same_shape(op.operands[0].type, op.result.type),
    syntax=syntax.CAST, builder="dest:type source:tensor")
define("tensor.from_elements", "any* -> tensor", rules.from_elements, effects=effects.ALLOCATES,
    syntax="$elements* {} : <type result>", builder="result:tensor_type elements:values")
define("tensor.splat", "any index* -> tensor", _splat, effects=effects.ALLOCATES,
    syntax="$value<?[$sizes*]?> {} : <type result>", builder="aggregate:tensor_type input dynamicSizes:indices")
define("tensor.concat", "tensor tensor* -> tensor", _concat, attributes="dim:integer",
    effects=_copying_into_new, syntax="dim(<integer dim>) $inputs* {} : <signature>",
    builder="result:tensor_type dim:int inputs:values")
define("tensor.generate", "index* -> tensor", _sized_by_operands, _by_index, effects=effects.ALLOCATES,
    blocks=1, ends_with="tensor.yield", syntax="$sizes* <region> {} : <type result>",
    builder="result:tensor_type dynamicExtents:indices body:region")
define("tensor.pad", "source:tensor low:mixed high:mixed -> tensor", _pad, _by_index,
    harmless="nofold", effects=_copying_into_new, blocks=1, ends_with="tensor.yield",
    syntax=f"$source <flag nofold> low<mixed low> high<mixed high> <region> {syntax.TO}",
    builder="result:tensor_type source:tensor low:indices high:indices static_low:dense static_high:dense"
        " nofold:unit? region:region")
define("tensor.yield", "any", terminator=True, effects=effects.NO_EFFECTS,
    syntax="$value {} : <type value>", builder="value")

define("bufferization.alloc_tensor", "sizes:index* copy:tensor? size_hint:index? -> tensor", _alloc_tensor,
    attributes="memory_space?:any", effects=_copying_into_new,
    syntax="($sizes*) <?copy($copy)?> <?size_hint = $size_hint?> {} : <type result>",
    builder="result:tensor_type dynamic_sizes:indices copy:tensor? size_hint:index? memory_space:attribute?")
define("bufferization.dealloc_tensor", "anytensor",
    syntax="$tensor {} : <type tensor>", builder="tensor:tensor")
define("bufferization.to_tensor", "anymemref -> anytensor", shapes.same_contents,
    effects=lambda op: Effects(reads=(0,), aliases=((0, op.result),)),
    syntax="$source <flag restrict> <flag writable> {} : <conversion>", own=_OWN,
    builder="result:tensor_type buffer:memref restrict:unit? writable:unit?")
define("bufferization.to_buffer", "anytensor -> anymemref", shapes.same_contents, effects=_exposing,
    syntax="$source <flag read_only> {} : <conversion>", own=_OWN,
    builder="buffer:memref_type tensor:tensor read_only:unit?")
define("bufferization.materialize_in_destination", "tensor array -> tensor?", _materialize, effects=effects.copying,
    syntax="$source in <flag restrict> <flag writable> $dest {} : <signature>",
    builder="result:maybe_type source:tensor dest:shaped restrict:unit? writable:unit?")
define("bufferization.clone", "anymemref -> anymemref", shapes.same_contents, effects=_copying_into_new,
    syntax=syntax.CAST, builder="output:memref_type input:memref")
define("bufferization.dealloc", "memrefs:anymemref* conditions:i1* retained:anymemref* -> i1*", _dealloc,
    syntax="<?(<typed memrefs>) if ($conditions*)?> <?retain (<typed retained>)?> {}", finish=_finish_dealloc,
    builder="memrefs:values conditions:values retained:values -> ownership")

define("gpu.alloc", "index* -> memref", _sized_by_operands,
    syntax="<flag hostShared host_shared> ($sizes*) {} : <type result>",
    finish=lambda op: op.attributes.pop("operandSegmentSizes", None), has_generic_form=False)
define("gpu.dealloc", "anymemref", syntax="$memref {} : <type memref>")
define("gpu.barrier", "", effects=Effects(synchronises=True), syntax="{}", builder="")
define("iree_gpu.barrier_region", "any* -> any*", _barrier_region, blocks=1, ends_with="iree_gpu.yield?",
    effects=lambda op: Effects(aliases=tuple(enumerate(op.body.args)), synchronises=True, regions="once"),
    syntax="<?ins(<typed inputs>)?> <region> {} <?: <types result>?>",
    builder="results_:types inputs:values region:region")
define("iree_gpu.yield", "any*", terminator=True, effects=effects.NO_EFFECTS,
    syntax=syntax.YIELD, builder="values:values")
define("iree_gpu.value_barrier", "any any* -> any*", _value_barrier,
    effects=lambda op: Effects(aliases=tuple(enumerate(op.results)), synchronises=True),
    syntax="$inputs* {} : <types inputs>", builder="results_:types inputs:values",
    finish=lambda op: syntax.add_results(op, [] if op.results else rules.types_of(op.operands)))
