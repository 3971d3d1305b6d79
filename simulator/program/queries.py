"""Small facts about views, loops and buffers that the compiler and the simulator both need."""

from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import FOREVER, Buffer, Home, Loop, Ring, Transfer, View
from herdsim.simulator.program.patterns import Dims, padded_count


def address(view: View) -> Expr:
    """The byte address of a view's first element."""
    steps = (ex.mul(offset, stride) for offset, stride in zip(view.offsets, view.strides, strict=False))
    return ex.simplify(ex.add(view.start_bytes, ex.mul(ex.add(*steps), dtypes.itemsize(view.dtype))))


def static_dims(view: View) -> Dims | None:
    """The view's sizes and strides in elements, if they are all constants."""
    pairs = tuple(zip(view.sizes, view.strides, strict=True))
    constant = all(isinstance(size, int) and isinstance(stride, int) for size, stride in pairs)
    return pairs if constant else None  # type: ignore[return-value]


def view_registers(view: View) -> list[str]:
    """The registers that a view's offsets, sizes and strides are worked out from."""
    return sorted(ex.variables(view.start_bytes, *view.offsets, *view.sizes, *view.strides))


def element_count(transfer: Transfer) -> int | None:
    """How many elements a transfer moves, with its padding, if that is a constant."""
    dims = static_dims(transfer.view)
    return None if dims is None else padded_count(dims, transfer.padding)


def static_trips(loop: Loop) -> int | None:
    """None if they are not a constant, or the loop is a ring that never ends."""
    span = ex.simplify(ex.sub(loop.upper, loop.lower))
    known = isinstance(span, int) and isinstance(loop.step, int) and loop.step > 0
    known &= not (isinstance(loop, Ring) and loop.upper == FOREVER)
    return max(0, -(-span // loop.step)) if known else None  # type: ignore[operator]


def type_of(buffer: Buffer) -> str:
    return "x".join([*("?" if size < 0 else str(size) for size in buffer.shape), buffer.dtype])


def part_of(buffer: Buffer, home: Home) -> str:
    """Which part of a split buffer lives in `home`. Parts count from 0, as in the names of their streams."""
    is_split = home.size_bytes < buffer.size_bytes
    return f"part {buffer.homes.index(home)} ({len(buffer.homes)} in all)" if is_split else ""
