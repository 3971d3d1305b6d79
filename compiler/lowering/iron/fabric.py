"""What a design sets up on the array when it is loaded: buffers, locks, streams and rings of descriptors.

Object fifos and the explicit ops both come down to these.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from herdsim.compiler.ir.ops import Value
from herdsim.compiler.ir.types import MemRefType
from herdsim.compiler.lowering.iron.array import title
from herdsim.compiler.lowering.iron.placement import Placement
from herdsim.compiler.lowering.symbols import dtype_of, row_major
from herdsim.compiler.mapping.design import Channel, Design, Pin
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import Diagnostic, Location, error
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.descriptors import Padding
from herdsim.simulator.program.model import (
    FOREVER,
    Acquire,
    Buffer,
    ChannelKind,
    CountingLock,
    Instruction,
    Level,
    LockUse,
    Loop,
    Port,
    Release,
    Ring,
    Transfer,
    View,
)
from herdsim.simulator.program.patterns import Dims

Direction = Literal["MM2S", "S2MM"]

_LEVELS: dict[str, Level] = {"core": "L1", "memtile": "L2"}
MOST_IN_A_LOCK = 63


class Step(NamedTuple):
    """One buffer descriptor of a ring: the locks that it waits for, what it moves, and the locks that it hands on."""

    view: View
    location: Location
    before: tuple[Acquire, ...] = ()
    after: tuple[Release, ...] = ()
    padding: Padding = ()
    packet: int | None = None
    pad_value: int = 0


class Task(NamedTuple):
    """Descriptors that a channel runs in order, `trips` times over."""

    steps: Sequence[Step]
    trips: int = FOREVER


class Held(NamedTuple):
    """A buffer on a tile, with the fifo that it is an object of, if any, and why that has as many as it does."""

    number: int
    fifo: str = ""
    reason: str = ""


def acquiring(lock: int | None, count: int, location: Location) -> tuple[Acquire, ...]:
    return () if lock is None else (Acquire((LockUse(None, lock),), count, location),)


def releasing(lock: int | None, count: int, location: Location) -> tuple[Release, ...]:
    return () if lock is None else (Release((LockUse(None, lock),), count, location),)


class Fabric:
    """`views` and `locks` say what the results of `aie.buffer` and `aie.lock` stand for.

    `shims` has the port that each name in a runtime sequence means, and `users` says who has taken each port.
    """

    def __init__(self, design: Design, placement: Placement) -> None:
        self.design, self.device, self.placement = design, design.device, placement
        self.views: dict[Value, View] = {}
        self.locks: dict[Value, int] = {}
        self.named: dict[str, View] = {}
        self.shims: dict[str, Port] = {}
        self.headers: dict[str, int] = {}
        self.users: dict[Port, tuple[str, Location]] = {}
        self.held: dict[Tile, list[Held]] = {}
        self.descriptors: dict[Port, int] = {}
        self.rings: list[Ring] = []
        self._streams: dict[tuple[Port, int | None], tuple[str, int]] = {}

    def buffer(
        self,
        name: str,
        type: MemRefType,
        tile: Tile,
        location: Location,
        initial: tuple[int | float, ...] = (),
        *,
        fifo: str = "",
        reason: str = "",
    ) -> View:
        level = _LEVELS.get(self.device.kind_of(tile))
        if level is None:
            raise error("invalid", f"{name} cannot lie on shim {tile}, which has no memory", location)
        dtype = dtype_of(type, location)
        size_bytes = type.size * dtypes.itemsize(dtype)
        buffer = Buffer(name, level, dtype, type.shape, size_bytes, location, shared=True, initial=initial)
        number, register = self.design.declare(buffer)
        self.design.pins[number] = Pin(*tile)
        self.held.setdefault(tile, []).append(Held(number, fifo, reason))
        return View(register, (number,), dtype, 0, (), type.shape, row_major(type.shape))

    def tile_of(self, view: View) -> Tile:
        column, row, _ = self.design.pins[view.buffers[0]]
        assert column is not None and row is not None
        return column, row

    def lock(self, lock: CountingLock) -> int:
        if lock.initial > MOST_IN_A_LOCK:
            message = (
                f"the lock {lock.name} would start at {lock.initial}, and a lock counts to {MOST_IN_A_LOCK}"
            )
            raise error("channel-limit", message, lock.location, hint="use fewer, larger objects")
        self.design.program.locks.append(lock)
        return len(self.design.program.locks) - 1

    def connect(
        self,
        label: str,
        sources: Sequence[tuple[Port, int | None]],
        targets: Sequence[Port],
        kind: ChannelKind = "stream",
    ) -> str:
        """Make a stream, and give its channel's name. A source is a port, and the id of its packets if it has one."""
        name = self.design.register(f"{label} ") if label in self.design.channels else label
        self.design.channels[name] = Channel(label, (1,), (max(1, len(targets)),), kind)
        self._streams |= dict.fromkeys(sources, (name, 0))
        self._streams |= {(port, None): (name, index) for index, port in enumerate(targets)}
        return name

    def transfer(self, port: Port, step: Step) -> Transfer:
        """What one descriptor moves. On a port that no flow reaches it waits for ever, as on the device."""
        if step.pad_value and self.device.architecture != "aie2p":
            raise error("invalid", f"{self.device.name} pads only with zeros", step.location)
        put = port.direction == "MM2S"
        key = (port, None) if (port, None) in self._streams or not put else (port, step.packet)
        if key not in self._streams:
            label = f"{port} of {title(self.device, port.tile)}, which no flow connects"
            self.connect(label, [key] * put, [port] * (not put))
        name, index = self._streams[key]
        transfer = Transfer(put, name, False, (index,), step.view, step.location, step.padding)
        transfer.pad_word = step.pad_value % 2**32 if step.padding else 0
        self.design.pins[transfer] = Pin(*port.tile, port.number)
        return transfer

    def ring(
        self, name: str, port: Port, tasks: Sequence[Task], location: Location, descriptors: int
    ) -> None:
        """Have a tile's channel run its tasks, one after another, from when the design is loaded."""
        loops = []
        for steps, trips in tasks:
            body: list[Instruction] = []
            for step in steps:
                body += [*step.before, self.transfer(port, step), *step.after]
            loops.append(Loop(self.design.register("i"), 0, trips, 1, body, location))
        outer = loops[0] if len(loops) == 1 else Loop(self.design.register("i"), 0, 1, 1, [*loops], location)
        self.rings.append(Ring(outer.variable, 0, outer.upper, 1, outer.body, location, name=name))
        self.descriptors[port] = self.descriptors.get(port, 0) + descriptors

    def walk(
        self,
        whole: View,
        tile: Tile,
        offset: int,
        length: int,
        layout: Dims,
        padding: Padding,
        location: Location,
    ) -> tuple[View, Padding]:
        """The elements that a tile's descriptor visits. Its length decides how many, whatever its layout covers."""
        limits, where = self.device.limits(self.device.kind_of(tile)), title(self.device, tile)
        if len(layout) > limits.dimensions:
            message = (
                f"the layout has {len(layout)} dimensions, and the DMA of {where} has {limits.dimensions}"
            )
            hint = "do the rearranging in a memtile, or part of it at each end"
            raise error("dma-limit", message, location, hint=hint)
        if length < 1 or any(size < 1 or (stride < 1 and size > 1) for size, stride in layout):
            message = f"a descriptor of {where} has the length {length} and the layout {list(layout)}"
            raise error("dma-limit", message, location, hint="give positive sizes and strides")
        if len(padding) > len(layout):
            message = (
                f"the padding has {len(padding)} dimension(s), and the layout that it pads has {len(layout)}"
            )
            raise error("invalid", message, location, hint="give a (size, stride) pair for each")
        padding = ((0, 0),) * (len(layout) - len(padding)) + padding if any(map(any, padding)) else ()
        if padding:
            padded = math.prod(size + sum(pad) for (size, _), pad in zip(layout, padding, strict=True))
            if padded != length:
                message = (
                    f"the layout and its padding come to {padded:,} elements, and {length:,} are to be sent"
                )
                raise error("size-mismatch", message, location)
        elif layout:
            word = max(1, limits.word_bytes // dtypes.itemsize(whole.dtype))
            layout = self._cut(layout, length, 0 if len(layout) == limits.dimensions else word, location)
        sizes, strides = zip(*(layout or ((length, 1),)), strict=True)
        start = offset * dtypes.itemsize(whole.dtype)
        return whole._replace(start_bytes=start, sizes=sizes, strides=strides), padding

    def _cut(self, layout: Dims, length: int, spare_stride: int, location: Location) -> Dims:
        """The first `length` steps of a layout. Past its end, a dimension that was not given steps on by one word."""
        covered = math.prod(size for size, _ in layout)
        if covered == length:
            return layout
        message = (
            f"the layout {list(layout)} covers {covered:,} elements, and the descriptor moves {length:,}"
        )
        hint = "make the sizes multiply to the number of elements in the object"
        if length > covered and spare_stride:
            layout = ((1, spare_stride), *layout)
        while len(layout) > 1 and length <= math.prod(size for size, _ in layout[1:]):
            layout = layout[1:]
        outer, left = divmod(length, math.prod(size for size, _ in layout[1:]))
        if left:
            raise error("size-mismatch", message, location, hint=hint)
        self.design.report(Diagnostic("warning", "size-mismatch", message, location, hint=hint))
        return (outer, layout[0][1]), *layout[1:]
