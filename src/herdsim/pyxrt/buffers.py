"""Buffer objects, which keep their bytes for as long as the host keeps them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from herdsim.compiler.frontend.builders.errors import as_int, expect, wrong
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.frontend.source import user_location
from herdsim.pyxrt.coherence import Memory, warn
from herdsim.pyxrt.designs import hw_context
from herdsim.pyxrt.devices import Constant, device, refusal
from herdsim.simulator.diagnostics import Diagnostic


class xclBOSyncDirection(Constant):
    XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE = 0, 1


class bo(PublicObject):
    """`bo(device, size, flags, group)` is new and holds zeros. `bo(parent, size, offset)` is a part of another."""

    class flags(Constant):
        normal, cacheable, svm, device_only, host_only, p2p = 0, *(1 << bit for bit in (24, 27, 28, 29, 30))

    normal, cacheable, svm, device_only, host_only, p2p = flags

    _memory: Memory
    _start: int

    def __init__(self, owner: Any, size: int, flags_or_offset: int = 0, group: int = 0) -> None:
        self._size = as_int(size, "the size of a buffer", 0)
        if isinstance(owner, bo):
            self._memory, self._start = owner._memory, owner._span(self._size, flags_or_offset)[0]
        elif isinstance(owner, device | hw_context):
            self._memory, self._start = Memory(self._size), 0
        else:
            raise wrong("the owner of a buffer", "a device, a context or another buffer", owner)

    def _span(self, size: Any = None, offset: Any = 0) -> tuple[int, int]:
        """Where some of its bytes start and end in the memory. By default, all of them."""
        start = as_int(offset, "an offset", 0)
        end = start + (self._size if size is None else as_int(size, "a size", 0))
        if end > self._size:
            raise refusal(f"bytes {start:,} to {end:,} are outside a buffer of {self._size:,}")
        return self._start + start, self._start + end

    def _bytes(self, size: Any = None, offset: Any = 0) -> NDArray[np.uint8]:
        return self._memory.data[slice(*self._span(size, offset))]

    def size(self) -> int:
        return self._size

    def address(self) -> int:
        return int(self._bytes().ctypes.data)

    def map(self) -> memoryview:
        self._memory.on_map()
        return self._bytes().data

    def write(self, data: Any, offset: int = 0) -> None:
        try:
            array = data if isinstance(data, np.ndarray) else np.asarray(memoryview(data))
        except TypeError:
            raise wrong("what is written to a buffer", "bytes or an array", data) from None
        if not array.flags.c_contiguous:
            message = "XRT ignores the strides of what it writes, and this array is not contiguous"
            hint = "write np.ascontiguousarray(array)"
            warn(Diagnostic("warning", "hardware", message, user_location(), hint=hint))
        self._bytes(array.nbytes, offset)[:] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)

    def read(self, size: int, offset: int = 0) -> NDArray[np.int8]:
        self._memory.on_read(*self._span(size, offset))
        return self._bytes(size, offset).view(np.int8).copy()

    def sync(self, direction: xclBOSyncDirection, size: int | None = None, offset: int = 0) -> None:
        expect(direction, xclBOSyncDirection, "the direction of a sync")
        self._memory.sync(*self._span(size, offset))
