"""What each op reads, writes and aliases, for memrefs and tensors alike.

An entry describes one op, without the ops inside its regions. On a tensor, a write means that the result is
made by updating the operand's buffer. An op that is not listed reads and writes all its memref operands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from herdsim.compiler.ir.ops import Op, Value, constant_of
from herdsim.compiler.ir.types import MemRefType, OpaqueType, TensorType, Type


class Effects(NamedTuple):
    """Operands are given by their position."""

    reads: tuple[int, ...] = ()
    """Operands whose contents are used. What a partial write merely leaves in place is not read."""
    writes: tuple[int, ...] = ()
    overwrites: tuple[int, ...] = ()
    """The writes that certainly reach every element."""
    aliases: tuple[tuple[int, Value], ...] = ()
    """Operands, each with a result or block argument that stands for the same elements of the same buffer."""
    elementwise: tuple[int, ...] = ()
    """Operands that are walked in step, each element once, so that an input may share an output's buffer."""
    copies: tuple[int, int] | None = None
    """The source and the destination, if the op does nothing but copy."""
    sliced: bool = False
    """The write, or the view, covers only the op's offsets, sizes and strides."""
    view: bool = False
    """The first result shows the first operand's buffer, or a part of it, perhaps in another shape."""
    allocates: bool = False
    frees: bool = False
    pure: bool = False
    synchronises: bool = False
    regions: Literal["once", "branch", "loop", "parallel", "isolated"] = "loop"
    """How the op runs its blocks, if it has any."""
    known: bool = True


def _shaped(op: Op) -> tuple[int, ...]:
    return tuple(i for i, value in enumerate(op.operands) if isinstance(value.type, MemRefType | TensorType))


def _updated(op: Op, outputs: Iterable[int]) -> tuple[tuple[int, Value], ...]:
    """Pair the tensors among `outputs` with the results."""
    tensors = [i for i in outputs if isinstance(op.operands[i].type, TensorType)]
    return tuple(zip(tensors, op.results, strict=False))


_ELEMENTWISE_LINALG = frozenset(
    "abs add ceil copy div div_unsigned elemwise_binary elemwise_unary erf exp fill floor log map max min "  # noqa: SIM905
    "mul negf powf reciprocal round rsqrt select sqrt square sub tanh".split()
)
_REARRANGING_LINALG = frozenset({"broadcast", "elementwise", "softmax", "transpose"})


def _linalg(op: Op) -> Effects:
    kind, shaped = op.name.removeprefix("linalg."), _shaped(op)
    first_output = len(op.group("inputs"))
    inputs = tuple(i for i in shaped if i < first_output)
    outputs = tuple(i for i in shaped if i >= first_output)
    in_step = shaped if kind in _ELEMENTWISE_LINALG else ()
    covered = outputs
    if op.blocks:
        used = {value for inner in op.body.walk() for value in inner.operands}
        accumulated = tuple(i for i in outputs if i < len(op.body.args) and op.body.args[i] in used)
    else:
        accumulated = () if in_step or kind in _REARRANGING_LINALG else outputs
    if kind == "generic":
        maps = op.attributes["indexing_maps"]
        loops = {f"d{i}" for i in range(len(op.attributes["iterator_types"]))}
        covered = tuple(i for i in outputs if len(maps[i].results) == len(loops & set(maps[i].results)))
        if covered and len(maps[covered[0]].results) == len(loops):
            in_step = tuple(i for i in shaped if maps[i] == maps[covered[0]])
    whole = tuple(i for i in covered if i not in accumulated)
    return Effects(inputs + accumulated, outputs, whole, _updated(op, outputs), in_step, regions="parallel")


def _covers(op: Op, side: str) -> bool:
    """Whether one side of a transfer certainly reaches every element of its buffer."""
    offsets, sizes, strides = (
        [constant_of(entry) for entry in op.mixed(f"{side}_{part}")]
        for part in ("offsets", "sizes", "strides")
    )
    if any(offset != 0 for offset in offsets) or None in sizes + strides or len(sizes) != len(strides):
        return False
    reached = 1
    for stride, size in sorted(zip(strides, sizes, strict=True)):
        if size != 1 and stride != reached:
            return False
        reached *= size
    type = op.group(side)[0].type
    is_plain = isinstance(type, MemRefType) and type.is_static and type.layout is None
    return not sizes or (is_plain and reached == type.size)


def _transfer(op: Op) -> Effects:
    shaped = _shaped(op)
    if op.name == "air.channel.put":
        return Effects(reads=shaped)
    return Effects(shaped[1:], shaped[:1], shaped[:1] if _covers(op, "dst") else ())


def _vector_write(op: Op) -> Effects:
    vector, base = op.operands[0].type, op.operands[1].type
    order = op.attributes.get("permutation_map")
    whole = (
        len(op.operands) == 2 + base.rank
        and vector.shape == base.shape
        and all(constant_of(index) == 0 for index in op.operands[2:])
        and (order is None or order == order.identity(base.rank))
    )
    return Effects((), (1,), (1,) if whole else (), _updated(op, [1]))


def _insert_slice(op: Op) -> Effects:
    return Effects((0,), (1,), (), _updated(op, [1]), copies=(0, 1), sliced=True, pure=bool(op.results))


def _copy(op: Op) -> Effects:
    return Effects((0,), (1,), (1,), _updated(op, [1]), copies=(0, 1))


def _to_buffer(op: Op) -> Effects:
    return Effects((0,), () if "read_only" in op.attributes else (0,), aliases=((0, op.result),))


def _trailing_arguments(op: Op, count: int) -> tuple[tuple[int, Value], ...]:
    """The last `count` operands, each with the block argument that it becomes."""
    return tuple((len(op.operands) - back, op.body.args[-back]) for back in range(count, 0, -1))


def _hierarchy(op: Op) -> Effects:
    return Effects(aliases=_trailing_arguments(op, len(op.group("operands"))), regions="isolated")


def _loop(op: Op) -> Effects:
    return Effects(aliases=_trailing_arguments(op, len(op.results)))


def _barrier_region(op: Op) -> Effects:
    return Effects(aliases=tuple(enumerate(op.body.args)), synchronises=True, regions="once")


_Entry = Effects | Callable[[Op], Effects]
_PURE = Effects(pure=True)

_ENTRIES: dict[str, _Entry] = {
    "memref.alloc memref.alloca tensor.empty tensor.from_elements tensor.generate tensor.splat": Effects(
        allocates=True
    ),
    "bufferization.alloc_tensor bufferization.clone tensor.concat tensor.pad": lambda op: Effects(
        reads=_shaped(op), allocates=True
    ),
    "memref.dealloc": Effects(frees=True),
    "memref.subview tensor.extract_slice": Effects(view=True, sliced=True, pure=True),
    "memref.assume_alignment memref.cast memref.collapse_shape memref.expand_shape "
    "memref.extract_strided_metadata memref.memory_space_cast memref.reinterpret_cast memref.transpose "
    "memref.view tensor.cast tensor.collapse_shape tensor.expand_shape": Effects(view=True, pure=True),
    "memref.reshape": Effects(reads=(1,), view=True),
    "affine.apply affine.delinearize_index affine.linearize_index affine.max affine.min linalg.index "
    "memref.dim memref.extract_aligned_pointer_as_index memref.get_global memref.rank tensor.dim tensor.rank "
    "ub.poison": _PURE,
    "affine.load affine.vector_load memref.load vector.gather vector.load vector.maskedload "
    "vector.transfer_read": Effects(reads=(0,)),
    "tensor.extract": Effects(reads=(0,), pure=True),
    "affine.store affine.vector_store memref.store": Effects(writes=(1,)),
    "vector.maskedstore vector.scatter": Effects(writes=(0,)),
    "vector.store vector.transfer_write": _vector_write,
    "tensor.insert": lambda op: Effects(writes=(1,), aliases=_updated(op, [1]), pure=True),
    "tensor.insert_slice tensor.parallel_insert_slice": _insert_slice,
    "memref.copy bufferization.materialize_in_destination": _copy,
    "linalg.pack linalg.unpack": lambda op: _copy(op)._replace(copies=None),
    "bufferization.to_tensor": lambda op: Effects(reads=(0,), aliases=((0, op.result),)),
    "bufferization.to_buffer bufferization.to_memref": _to_buffer,
    "air.dma_memcpy_nd air.channel.put air.channel.get": _transfer,
    "air.rank air.launch air.segment air.herd": _hierarchy,
    "scf.for affine.for": _loop,
    "scf.forall": lambda op: _loop(op)._replace(regions="parallel"),
    "scf.parallel affine.parallel": Effects(regions="parallel"),
    "scf.if scf.index_switch scf.execute_region affine.if": Effects(regions="branch"),
    "air.execute scf.forall.in_parallel": Effects(regions="once"),
    "iree_gpu.barrier_region": _barrier_region,
    "iree_gpu.value_barrier": lambda op: Effects(aliases=tuple(enumerate(op.results)), synchronises=True),
    "gpu.barrier": Effects(synchronises=True),
    "affine.yield air.channel air.execute_terminator air.herd_terminator air.launch_terminator "
    "air.rank_terminator air.segment_terminator air.wait_all builtin.module cf.assert func.func func.return "
    "iree_gpu.yield linalg.yield memref.global scf.condition scf.reduce scf.reduce.return scf.while "
    "scf.yield tensor.yield vector.print": Effects(),
}
_TABLE = {name: entry for names, entry in _ENTRIES.items() for name in names.split()}


def effects_of(op: Op) -> Effects:
    entry = _TABLE.get(op.name)
    if entry is not None:
        return entry if isinstance(entry, Effects) else entry(op)
    dialect = op.name.partition(".")[0]
    if dialect == "linalg" and op.segments:
        return _linalg(op)
    shaped = _shaped(op)
    if dialect in ("arith", "index", "math") or (dialect == "vector" and not shaped and not op.blocks):
        return _PURE
    buffers = tuple(i for i in shaped if isinstance(op.operands[i].type, MemRefType))
    return Effects(shaped, buffers, known=False)


def reads(op: Op) -> list[Value]:
    """The memrefs and tensors whose contents the op uses."""
    return [op.operands[i] for i in effects_of(op).reads]


def writes(op: Op) -> list[Value]:
    return [op.operands[i] for i in effects_of(op).writes]


def overwrites(op: Op) -> list[Value]:
    """The operands that are certainly written whole, and not read."""
    effects = effects_of(op)
    read = [op.operands[i] for i in effects.reads]
    return [op.operands[i] for i in effects.overwrites if op.operands[i] not in read]


def view_source(op: Op) -> Value | None:
    """The operand whose buffer the op's first result is a view of."""
    return op.operands[0] if effects_of(op).view else None


def is_allocation(op: Op) -> bool:
    return effects_of(op).allocates


def is_pure(op: Op) -> bool:
    """Whether the op has no effects and no regions, so that it is safe to duplicate or to drop."""
    return not op.blocks and effects_of(op).pure


def _is_tensor(type: Type) -> bool:
    return isinstance(type, TensorType) or (isinstance(type, OpaqueType) and type.text.startswith("tensor<"))


def has_tensors(module: Op) -> bool:
    """Whether there is anything to bufferize: a tensor, or a barrier on values."""
    for op in module.walk():
        types = [result.type for result in op.results]
        if op.name == "func.func":
            signature = op.attributes["function_type"]
            types += signature.inputs + signature.results
        if op.name.startswith("iree_gpu.") or any(map(_is_tensor, types)):
            return True
    return False
