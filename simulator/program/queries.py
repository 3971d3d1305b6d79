"""Small facts about views, loops and buffers that the compiler and the simulator both need."""

from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Buffer, Loop, View
from herdsim.simulator.program.patterns import Dims


def address(view: View) -> Expr:
    """The byte address of a view's first element."""
    steps = (ex.mul(offset, stride) for offset, stride in zip(view.offsets, view.strides, strict=False))
    return ex.simplify(ex.add(view.start_bytes, ex.mul(ex.add(*steps), dtypes.itemsize(view.dtype))))


def static_dims(view: View) -> Dims | None:
    """The view's sizes and strides in elements, if they are all constants."""
    pairs = tuple(zip(view.sizes, view.strides, strict=True))
    constant = all(isinstance(size, int) and isinstance(stride, int) for size, stride in pairs)
    return pairs if constant else None  # type: ignore[return-value]


def static_trips(loop: Loop) -> int | None:
    span = ex.simplify(ex.sub(loop.upper, loop.lower))
    known = isinstance(span, int) and isinstance(loop.step, int) and loop.step > 0
    return max(0, -(-span // loop.step)) if known else None  # type: ignore[operator]


def type_of(buffer: Buffer) -> str:
    return "x".join([*("?" if size < 0 else str(size) for size in buffer.shape), buffer.dtype])
