"""What an op reads, writes and aliases, for memrefs and tensors alike.

An op's record gives its effects, without those of the ops inside its regions. On a tensor, a write means that the
result is made by updating the operand's buffer. An op whose effects are unknown reads and writes all its memrefs.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from herdsim.compiler.ir.ops import Op, Value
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


NO_EFFECTS = Effects()
PURE = Effects(pure=True)
VIEW = Effects(view=True, pure=True)
SLICED_VIEW = Effects(view=True, sliced=True, pure=True)
ALLOCATES = Effects(allocates=True)
LOADS = Effects(reads=(0,))
STORES = Effects(writes=(1,))
BRANCHES = Effects(regions="branch")


def shaped(op: Op) -> tuple[int, ...]:
    return tuple(i for i, value in enumerate(op.operands) if isinstance(value.type, MemRefType | TensorType))


def updated(op: Op, outputs: Iterable[int]) -> tuple[tuple[int, Value], ...]:
    """Pair the tensors among `outputs` with the results."""
    tensors = [i for i in outputs if isinstance(op.operands[i].type, TensorType)]
    return tuple(zip(tensors, op.results, strict=False))


def copying(op: Op) -> Effects:
    return Effects((0,), (1,), (1,), updated(op, [1]), copies=(0, 1))


def trailing_arguments(op: Op, count: int) -> tuple[tuple[int, Value], ...]:
    """The last `count` operands, each with the block argument that it becomes."""
    return tuple((len(op.operands) - back, op.body.args[-back]) for back in range(count, 0, -1))


def looping(op: Op) -> Effects:
    return Effects(aliases=trailing_arguments(op, len(op.results)))


def effects_of(op: Op) -> Effects:
    effects = op.record.effects
    if effects is not None:
        return effects if isinstance(effects, Effects) else effects(op)
    if op.dialect in ("arith", "index", "math"):
        return PURE
    buffers = tuple(i for i in shaped(op) if isinstance(op.operands[i].type, MemRefType))
    return Effects(shaped(op), buffers, known=False)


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
        if op.dialect == "iree_gpu" or any(map(_is_tensor, types)):
            return True
    return False
