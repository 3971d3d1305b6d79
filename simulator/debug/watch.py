"""Shows each version of a buffer: what it holds after each get and each run of code that writes it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.cores import Work
from herdsim.simulator.engine.memory import Handle
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.trips import unwind
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Operand

Callback = Callable[[Array, Tile | None, tuple[int, ...], int], object]
"""Gets a copy of the buffer, the core or None, the count of each loop from the outermost in, and the cycle."""


class Watch:
    """A tap on the engine. A write is shown if it is at `line`, by `core`, and in the innermost loop's `trip`."""

    def __init__(
        self,
        name: str,
        show: Callable[[Buffer, Any, Array, Tile | None, tuple[int, ...], int], object],
        line: int | None = None,
        core: Tile | None = None,
        trip: int | None = None,
    ) -> None:
        self.name, self._show = name, show
        self._line, self._core, self._trip = line, core, trip
        self.is_narrowed = (line, core, trip) != (None, None, None)

    def matches(self, buffer: Buffer) -> bool:
        """`tiles` stands for all of `tiles[0]`, `tiles[1]` and so on, and `fifo` for its objects at both ends."""
        stem = buffer.name.partition("[")[0]
        return self.name in (buffer.name, stem, stem.removesuffix("_cons"))

    def __call__(self, kind: str, task: Any, *details: Any) -> None:
        for handle in self._written(task) if kind == "done" else ():
            core = task.issuer.tile
            if core is None and isinstance(task, Move) and handle.buffer.level == "L1":
                core = task.endpoint.port.tile
            places = (position for _, position in unwind(task.trip))
            trip = tuple(
                int(n) for place in places for n in (place if isinstance(place, tuple) else (place,))
            )
            if self._core in (None, core) and self._trip in (None, *trip[-1:]) and self._is_at_line(task):
                cycle = max(0, details[0] - task.issuer.context.trace.origin)
                self._show(handle.buffer, task, _whole(handle), core, trip, cycle)

    def _written(self, task: Move | Work) -> list[Handle]:
        if isinstance(task, Move):
            return [task.handle] * self.matches(task.handle.buffer)
        operands = (entry for entry in task.site.inputs if isinstance(entry, Operand))
        pairs = zip(operands, task.handles, strict=False)
        return list(
            dict.fromkeys(handle for entry, handle in pairs if entry.writes and self.matches(handle.buffer))
        )

    def _is_at_line(self, task: Move | Work) -> bool:
        steps = task.site.code.block.walk() if isinstance(task, Work) else ()
        return self._line in (None, task.site.location.line) or any(
            s.location.line == self._line for s in steps
        )


def _whole(handle: Handle) -> Array:
    buffer, data = handle.buffer, handle.storage.contents.data
    assert data is not None
    flat = data[: buffer.size_bytes or data.size].view(dtypes.numpy_dtype(buffer.dtype)).copy()
    return flat.reshape(buffer.shape) if flat.size == np.prod(buffer.shape) else flat
