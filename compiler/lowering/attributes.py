"""Puts on the Design what the attributes of ops ask of the mapping."""

from collections.abc import Sequence

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.mapping.design import Design, Pin, Region
from herdsim.simulator.diagnostics import error
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Herd, Launch, Loop, Segment

TILE_SIZES = "air.shim_dma_tile_sizes"
"""Where the backend's `runtime_loop_tiling_sizes` ends up."""


def _integer(op: Op, name: str) -> int | None:
    """As for the real compiler, an attribute of another type is as good as none."""
    return value if isinstance(value := op.attr(name), int) else None


def read_allocation(design: Design, op: Op, number: int) -> None:
    design.buffers[number].address_group = op.attr("herdsim.address_group")
    if "air.no_split" in op.attributes:
        design.kept_whole.add(number)
    if design.buffers[number].level == "L2" and (column := _integer(op, "air.memtile_col")) is not None:
        design.pins[number] = Pin(column)


def read_loop(design: Design, op: Op, scope: Loop | Herd) -> None:
    if any("air.disable_ping_pong" in inner.attributes for inner in op.walk()):
        design.single_buffered.add(scope)


def read_herd(design: Design, op: Op, herd: Herd) -> None:
    read_loop(design, op, herd)
    column, row = _integer(op, "x_loc"), _integer(op, "y_loc")
    if column is not None and row is not None:
        design.pins[herd] = Pin(column, row)


def read_segment(design: Design, op: Op, segment: Segment) -> None:
    design.regions[segment] = Region(*(_integer(op, name) for name in ("x_loc", "y_loc", "x_size", "y_size")))


def read_launch(design: Design, op: Op, launch: Launch, extents: Sequence[Expr]) -> None:
    """`extents` is the grid as it is written, and the launch has lost the dimensions of 1."""
    if "air.actual_sizes" in op.attributes:
        design.padded.add(launch)
    if (sizes := op.attr(TILE_SIZES)) is None:
        return
    numbers = isinstance(sizes, tuple | list) and all(isinstance(size, int) for size in sizes)
    if not numbers or not (tuple(sizes) == (0,) or min(sizes, default=0) > 0):
        hint = "give a positive size for each dimension of the grid, or the single size 0 for no tiling"
        raise error("invalid", f"{TILE_SIZES} is {sizes!r}", launch.location, hint=hint)
    filled = (*sizes, *[sizes[0] if len(sizes) == 1 else 1] * len(extents))
    design.launch_tiles[launch] = tuple(size for size, n in zip(filled, extents, strict=False) if n != 1)
