"""Gives core code the whole buffer behind a view, where it needs more than the view's own elements.

The engine hands core code an array for each memref, which has no offset and ends where the view does. That is too
little for an op that asks for the offset or replaces it, and for packed lanes, which fill fewer bytes than a view
has elements. So the code takes the buffer instead, and starts by making the view again.
"""

from collections.abc import Sequence

from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import DYNAMIC, INDEX, MemRefType
from herdsim.compiler.lowering.code_runs import inner_ops, roots_of
from herdsim.compiler.lowering.symbols import Symbols
from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Buffer

_USING_OFFSETS = ("memref.reinterpret_cast", "memref.extract_strided_metadata")


def rebuilt_views(
    ops: Sequence[Op], inputs: Sequence[Value], symbols: Symbols, buffers: Sequence[Buffer]
) -> list[Op]:
    """The ops that make such inputs again. Their own operands are new values, which `symbols` gains."""
    asked = [op.operands[0] for op in inner_ops(ops) if op.name in _USING_OFFSETS]
    roots = roots_of(ops, inputs) if asked else {}
    looked_behind = {root for value in asked for root in roots.get(value, ())}
    rebuilt = []
    for value in inputs:
        if (view := symbols.views.get(value)) is not None and isinstance(value.type, MemRefType):
            buffer = buffers[view.buffers[0]]
            is_part = value.type.layout is not None or view.sizes != buffer.shape
            is_packed = dtypes.bits(view.dtype) < 8 and view.dtype != buffer.dtype
            if (value in looked_behind and is_part) or is_packed:
                rebuilt.append(_rebuild(value, symbols, buffer))
    return rebuilt


def _rebuild(memref: Value, symbols: Symbols, buffer: Buffer) -> Op:
    def operand(number: Expr) -> Value | int:
        if isinstance(number, int):
            return number
        symbols.integers[value := Value(INDEX, outside)] = number
        return value

    view, type, outside = symbols.views[memref], memref.type, Block()
    origin, offset = symbols.origin(memref), symbols.offset(memref)
    if buffer.size_bytes and view.register == buffer.register:
        count = ex.apply("floordiv", ex.sub(buffer.size_bytes, origin), dtypes.itemsize(view.dtype))
    else:  # Which buffer it is, or how long, shows only in a run.
        reaches = (
            ex.mul(ex.sub(size, 1), stride) for size, stride in zip(view.sizes, view.strides, strict=True)
        )
        count = ex.add(offset, 1, *(ex.apply("max", 0, reach) for reach in reaches))
    whole = Value(MemRefType((DYNAMIC,), type.element, None, type.space), outside, memref.name)
    symbols.views[whole] = view._replace(start_bytes=origin, sizes=(count,), strides=(1,))
    numbers = {"offsets": [offset], "sizes": view.sizes, "strides": view.strides}
    groups = {name: list(map(operand, entries)) for name, entries in numbers.items()}
    op = Op("memref.reinterpret_cast", {"source": whole, **groups}, location=memref.location)
    op.results = [memref]  # Its owner stays the op that made it, since the same ops may be lowered again.
    return op
