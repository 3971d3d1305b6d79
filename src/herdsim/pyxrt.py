"""The part of XRT's Python binding that host programs use to run a design. It is served as `pyxrt`.

The files that it loads are those of `artifacts.py`. The host and the NPU share one memory, so `sync` has nothing to do,
and a run is over by the time that it has been started.
"""

from __future__ import annotations

import enum
import os
from typing import Any

import numpy as np

from herdsim import artifacts
from herdsim.aie.host import LoadedKernel
from herdsim.aie.tensors import Tensor
from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.errors import as_int, expect, misuse, unsupported
from herdsim.compiler.frontend.lacking import Named, PublicObject
from herdsim.session import Session
from herdsim.simulator.program.model import Program

_KERNEL_NAME = "MLIR_AIE"
_LEADING_ARGUMENTS = 3
"""An xclbin's kernel takes an opcode, the instructions and their count before the design's own arguments."""

xclBOSyncDirection = enum.Enum("xclBOSyncDirection", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE")
ert_cmd_state = enum.Enum(
    "ert_cmd_state",
    {
        f"ERT_CMD_STATE_{name}": n
        for n, name in enumerate(("NEW", "QUEUED", "RUNNING", "COMPLETED", "ERROR", "ABORT"), 1)
    }
    | {"ERT_CMD_STATE_TIMEOUT": 8},
)


class _Binary(PublicObject):
    def __init__(self, path: Any) -> None:
        artifacts.written_at(path)
        self._path = os.fspath(path)
        self._program = artifacts.read_design([self._path])


class elf(_Binary):
    """A design in one file."""


class _KernelEntry(PublicObject):
    def get_name(self) -> str:
        return _KERNEL_NAME


class xclbin(_Binary):
    """A design whose instructions come in a buffer of their own."""

    def get_kernels(self) -> list[_KernelEntry]:
        return [_KernelEntry()]

    def get_uuid(self) -> xclbin:
        return self


class device(PublicObject):
    def __init__(self, index: int = 0) -> None:
        if as_int(index, "the number of a device"):
            raise unsupported(f"there is no device {index}: one NPU is modelled")

    def register_xclbin(self, binary: xclbin) -> xclbin:
        return expect(binary, xclbin, "what is registered")


class hw_context(PublicObject):
    """A design on the device. What its tiles hold carries over from one run to the next."""

    def __init__(self, npu: device, binary: xclbin | elf) -> None:
        expect(npu, device, "the device of a context")
        self._binary = expect(binary, _Binary, "what a context loads", "an xclbin's uuid, or an elf")
        self._loaded: dict[bytes, LoadedKernel] = {}

    def _design(self, instructions: bytes = b"") -> LoadedKernel:
        """One xclbin may serve several sequences, and the instructions hold the whole of the one to run."""
        if instructions not in self._loaded:
            program: Program = artifacts.design_in(instructions) if instructions else self._binary._program
            self._loaded[instructions] = LoadedKernel(Session.current().compiled(program))
        return self._loaded[instructions]


class bo(PublicObject):
    """A buffer of bytes, or with a parent, a part of one."""

    normal, cacheable, device_only, host_only, p2p, svm = range(6)

    def __init__(self, owner: Any, size: int, flags: int = 0, group: int = 0) -> None:
        self._tensor = Tensor((0,), np.uint8)
        count = as_int(size, "the size of a buffer", 0)
        # After a parent, the third argument is the offset.
        self._tensor.data = owner._span(flags, count) if isinstance(owner, bo) else np.zeros(count, np.uint8)

    def _span(self, offset: Any, count: int) -> Any:
        start = as_int(offset, "an offset", 0)
        if start + count > self.size():
            raise misuse(f"bytes {start:,} to {start + count:,} are outside a buffer of {self.size():,}")
        return self._tensor.data[start : start + count]

    def size(self) -> int:
        return int(self._tensor.data.size)

    def map(self) -> memoryview:
        return self._tensor.data.data

    def write(self, data: Any, offset: int = 0) -> None:
        raw = np.frombuffer(data.tobytes() if isinstance(data, np.ndarray) else data, np.uint8)
        self._span(offset, raw.size)[:] = raw

    def read(self, size: int, offset: int = 0) -> Any:
        return self._span(offset, as_int(size, "a size", 0)).view(np.int8).copy()

    def sync(self, direction: Any, size: int = 0, offset: int = 0) -> None:
        expect(direction, xclBOSyncDirection, "the direction of a sync")
        self._span(offset, as_int(size, "a size", 0))


class kernel(PublicObject):
    """Calling it runs the design, and gives the run."""

    def __init__(self, context: hw_context, name: str) -> None:
        self._context = expect(context, hw_context, "the context of a kernel")

    def group_id(self, argument: int) -> int:
        return 0

    def __call__(self, *arguments: Any) -> run:
        started = run(self)
        for position, argument in enumerate(arguments):
            started.set_arg(position, argument)
        started.start()
        return started


class run(PublicObject):
    def __init__(self, of: kernel) -> None:
        self._context = expect(of, kernel, "what is run")._context
        self._arguments: dict[int, Any] = {}
        self._state = ert_cmd_state["ERT_CMD_STATE_NEW"]

    def set_arg(self, position: int, value: Any) -> None:
        self._arguments[as_int(position, "the position of an argument", 0)] = value

    def start(self) -> None:
        """A dispatch that fails raises its diagnostic, where the hardware would time out."""
        given = [self._arguments.get(position) for position in range(max(self._arguments, default=-1) + 1)]
        instructions = b""
        if isinstance(self._context._binary, xclbin):
            buffer = expect(
                [*given, None, None][1], bo, "argument 1 of a kernel", "the buffer of its instructions"
            )
            instructions, given = bytes(buffer.map()).rstrip(b"\0") or b"\0", given[_LEADING_ARGUMENTS:]
        self._context._design(instructions).dispatch(
            [each._tensor if isinstance(each, bo) else each for each in given]
        )
        self._state = ert_cmd_state["ERT_CMD_STATE_COMPLETED"]

    def state(self) -> Any:
        return self._state

    def wait(self, timeout_ms: int = 0) -> Any:
        return self._state

    wait2 = wait


ext = Named("ext", (), {"bo": bo, "kernel": kernel})

__all__ = [
    "bo",
    "device",
    "elf",
    "ert_cmd_state",
    "ext",
    "hw_context",
    "kernel",
    "run",
    "xclBOSyncDirection",
    "xclbin",
]
__getattr__ = publish(globals())
