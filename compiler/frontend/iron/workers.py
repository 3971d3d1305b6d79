"""`Worker`, and what it keeps on its tile: buffers, locks, and the barrier that the runtime sequence opens."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.builders.errors import View, as_list, misuse, wrong
from herdsim.compiler.frontend.iron.calls import accepts, flattened
from herdsim.compiler.frontend.iron.control import range_
from herdsim.compiler.frontend.iron.design import DeviceBody, NamedPart, Part, at, enclosing
from herdsim.compiler.frontend.iron.devices import AnyComputeTile, Endpoint, Tile, as_tile
from herdsim.compiler.frontend.iron.dialect import array, sequence
from herdsim.compiler.frontend.iron.dialect.enums import AIETileType, LockAction
from herdsim.compiler.frontend.iron.fifos import ObjectFifo, ObjectFifoHandle
from herdsim.compiler.frontend.iron.functions import call_body
from herdsim.compiler.frontend.iron.types import array_type, dtype_of, shape_of
from herdsim.compiler.frontend.iron.values import traced
from herdsim.compiler.frontend.source import assigned_name, user_location
from herdsim.simulator.diagnostics import Diagnostic


class Buffer(NamedPart):
    """Memory on a tile: that of its worker, unless `tile` is given. It keeps its contents between dispatches."""

    @accepts(placement="tile")
    def __init__(
        self,
        type: Any = None,
        initial_value: Any = None,
        name: str | None = None,
        tile: Tile | None = None,
        use_write_rtp: bool = False,
        address: int | None = None,
    ) -> None:
        super().__init__(name, assigned_name() or "buffer")
        if type is None and initial_value is None:
            raise misuse("a Buffer needs a type, an initial value or both")
        self._type = array_type(np.shape(initial_value), initial_value.dtype) if type is None else type
        self.tile, self._is_pinned = tile, tile is not None
        self._options = {"initial_value": initial_value, "use_write_rtp": use_write_rtp, "address": address}

    shape = property(lambda self: shape_of(self._type))
    dtype = property(lambda self: dtype_of(self._type))
    _name = property(lambda self: self.name)

    def place(self, tile: Tile) -> None:
        if self.tile is not None and self.tile is not tile and not self._is_pinned:
            hint = "give it a tile that all of them reach, as in `Buffer(..., tile=Tile(0, 2))`"
            raise misuse(
                f"the buffer `{self.name}` is given to two workers, and has no tile of its own", hint
            )
        self.tile = self.tile or tile

    def tiles(self) -> list[Tile]:
        return [self.tile] if self.tile else []

    def _build(self) -> Any:
        if self.tile is None:
            raise misuse(f"the buffer `{self.name}` is on no tile", "pass it to a Worker, or give it `tile=`")
        return array.buffer(self.tile.op, self._type, self.symbol, **self._options)

    def __getitem__(self, index: Any) -> Any:
        return self.op[index]

    def __setitem__(self, index: Any, source: Any) -> None:
        if self.tile is not None or enclosing("aie.runtime_sequence") is None:
            self.op[index] = source
            return
        message = (
            f"no worker has the buffer `{self.name}`, so this writes nothing; IRON rejects it since late 2025"
        )
        hint = "pass the buffer to the Worker that is to read it"
        ambient.record(Diagnostic("warning", "toolchain", message, user_location(), hint=hint))


@accepts()
def LocalBuffer(type: Any = None, initial_value: Any = None, name: str | None = None) -> Any:
    """A buffer that a worker's function makes for itself, as it did until late 2025."""
    core = enclosing("aie.core")
    if core is None:
        raise misuse(
            "a LocalBuffer is made inside a worker's function", "use Buffer, and pass it to the Worker"
        )
    described, body = Buffer(type, initial_value, name), DeviceBody.around("a LocalBuffer")
    with body.declarations():
        symbol = body.claim(described.name, None)
        return array.buffer(traced(core.operands[0]), described._type, symbol, initial_value=initial_value)


class Lock(NamedPart):
    """A counting lock on a tile, which cores and descriptors share."""

    @accepts()
    def __init__(
        self, tile: Tile, lock_id: int | None = None, init: int = 0, name: str | None = None
    ) -> None:
        super().__init__(name, assigned_name() or "lock")
        self.tile, self._lock_id, self._init = tile, lock_id, init

    def _build(self) -> Any:
        return array.lock(self.tile.op, self._lock_id, self._init, self.symbol)

    def acquire(self, value: int = 1) -> None:
        """Wait until the count is at least `value`, and take that much from it."""
        array.use_lock(self.op, LockAction.AcquireGreaterEqual, value)

    def acquire_exact(self, value: int = 1) -> None:
        array.use_lock(self.op, LockAction.Acquire, value)

    def release(self, value: int = 1) -> None:
        array.use_lock(self.op, LockAction.Release, value)


class WorkerRuntimeBarrier(View):
    """A lock on each of its workers' tiles, which the runtime sequence sets and the workers wait on.

    As in IRON, each lock starts at 0 whatever `initial_value` says.
    """

    def __init__(self, initial_value: int = 0) -> None:
        self.initial_value = initial_value
        self._name = assigned_name() or "barrier"
        self._locks: list[Lock] = []

    def add_worker(self, tile: Tile) -> None:
        self._locks.append(Lock(tile))
        self._locks[-1].name = self._name

    def _own_lock(self) -> Any:
        core = enclosing("aie.core")
        for lock in self._locks if core else ():
            if core is not None and lock.tile.op.op.result is core.operands[0]:
                return lock.op
        raise misuse(f"the barrier `{self._name}` is not among this worker's arguments")

    def wait_for_value(self, value: int) -> None:
        """Wait until the lock holds exactly `value`, and leave it so."""
        array.use_lock(self._own_lock(), LockAction.Acquire, value)

    def release_with_value(self, value: int) -> None:
        """Add to the lock, so that the next wait holds until the sequence sets it again."""
        array.use_lock(self._own_lock(), LockAction.Release, value)

    def set(self, value: int) -> None:
        for lock in self._locks:
            sequence.set_lock(lock.op, value)

    def _describe(self) -> str:
        return "a barrier"


class Worker(Endpoint, Part):
    """A function that one core runs: over and over, unless `while_true` is False."""

    @accepts(placement="tile", ignored="dynamic_objfifo_lowering data_size")
    def __init__(
        self,
        core_fn: Callable[..., Any] | None,
        fn_args: Any = None,
        tile: Tile | None = None,
        while_true: bool = True,
        stack_size: int | None = None,
        allocation_scheme: str | None = None,
        trace: int | None = None,
        trace_events: Any = None,
    ) -> None:
        Part.__init__(self)
        place = as_tile(tile, AnyComputeTile)
        # A free tile that the user made stays the same object, so that a buffer can be put on it too.
        is_own = place.tile_type == AIETileType.CoreTile and place is not AnyComputeTile
        Endpoint.__init__(self, place if is_own else place.with_type(AIETileType.CoreTile))
        if core_fn is not None and not callable(core_fn):
            raise wrong("a worker's function", "a function", core_fn)
        self.core_fn, self.fn_args = core_fn, as_list(fn_args or (), "a worker's arguments")
        self.while_true, self.stack_size, self.trace = while_true, stack_size, trace
        self.cascades: list[Part] = []
        for argument in self.flat_fn_args:
            if isinstance(argument, ObjectFifo):
                raise misuse(
                    f"a Worker is given the fifo `{argument.name}` itself", "pass its prod() or its cons()"
                )
            if isinstance(argument, ObjectFifoHandle):
                argument.attach(self)
            elif isinstance(argument, Buffer):
                argument.place(self.tile)
            elif isinstance(argument, WorkerRuntimeBarrier):
                argument.add_worker(self.tile)

    flat_fn_args = property(lambda self: flattened(self.fn_args))
    fifos = property(lambda self: [one for one in self.flat_fn_args if isinstance(one, ObjectFifoHandle)])
    buffers = property(lambda self: [one for one in self.flat_fn_args if isinstance(one, Buffer)])

    @staticmethod
    def grid(rows: int, cols: int, factory: Callable[[int, int], Worker]) -> list[list[Worker]]:
        return [[factory(row, col) for col in range(cols)] for row in range(rows)]

    def _build(self) -> Any:
        def run() -> None:
            with at(self.location):
                for _ in range_(sys.maxsize) if self.while_true else range(1):
                    if self.core_fn is not None:
                        hint = "give it one parameter for each entry of the Worker's list"
                        call_body(self.core_fn, self.fn_args, "the Worker", hint)

        core = array.core(self.tile.op, stack_size=self.stack_size)(run)
        core.op.result.name = getattr(self.core_fn, "__name__", "").strip("<>")
        return core
