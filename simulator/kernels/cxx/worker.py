"""Starts the process that runs a design's kernels, and talks to it. runtime/worker.cc is the other side."""

from __future__ import annotations

import enum
import functools
import math
import os
import struct
import subprocess
import sys
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from herdsim.simulator.diagnostics import error
from herdsim.simulator.kernels.cxx.build import SYSTEM_LIBRARIES, worker_library
from herdsim.simulator.kernels.cxx.objects import unpack
from herdsim.simulator.kernels.cxx.shared import Block, SharedMemory

if TYPE_CHECKING:
    from herdsim.simulator.device.model import Tile

MOST_INTEGERS, MOST_FLOATS, MOST_OPERANDS = 32, 8, 16
MOST_QUEUED = 64
_MOST_CORES, _MOST_FUNCTIONS, _MOST_LIBRARIES = 1024, 8192, 128
_ACTION = struct.Struct("Q")
_REQUEST = struct.Struct(f"{8 + MOST_INTEGERS + MOST_FLOATS + 3 * MOST_OPERANDS}Q")
_DEFAULT_SECONDS = 10.0

_PROGRAM = f"""
import ctypes, sys
*_, worker = (ctypes.CDLL(name, ctypes.RTLD_GLOBAL) for name in (*{SYSTEM_LIBRARIES}, sys.argv[1]))
worker.herdsim_serve(int(sys.argv[2]), ctypes.c_double(float(sys.argv[3])))
"""


class Action(enum.Enum):
    """`WATCH` runs a call and marks what it touches. `PROBE` counts its work, and leaves no trace."""

    LOAD, RUN, WATCH, PROBE, RESET, RUN_QUEUE = (_ACTION.pack(number) for number in range(6))


class Arguments(NamedTuple):
    """A call's arguments, as bits. Bit i of `pointers` says that integer i is an offset in the shared memory.

    `buffers` has, for each pointer, its buffer and the size of an element. With `may_overrun`, a write just
    outside one does not stop the call.
    """

    integers: Sequence[int] = ()
    floats: Sequence[int] = ()
    pointers: int = 0
    buffers: Sequence[tuple[Block, int]] = ()
    returns_float: bool = False
    may_overrun: bool = False


class Stopped(Exception):
    """The worker has ended. The outcome in the shared memory says why, if it could."""


def seconds_for_a_call() -> float:
    text = os.environ.get("HERDSIM_KERNEL_SECONDS")
    try:
        seconds = float(text or _DEFAULT_SECONDS)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise error("input", f"HERDSIM_KERNEL_SECONDS is {text!r}, and has to be a positive number")
    return min(seconds, 1e8)


class Worker:
    """The process starts at the first call. `epoch` changes when requests that were packed earlier go stale."""

    def __init__(self) -> None:
        self.memory = SharedMemory()
        self.libraries: list[str] = []
        self.epoch = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._pipes = (-1, -1)
        self._cores: dict[Tile | None, int] = {}
        self._copies: dict[tuple[str, Tile | None], int] = {}
        self._functions: dict[tuple[str, str, Tile | None], int] = {}

    def request(self, library: str, symbol: str, core: Tile | None, arguments: Arguments) -> bytes:
        """A call, packed for `send`. The core gets its own copy of the library, if it has none yet."""
        if (library, symbol, core) not in self._functions:
            self._load(library, symbol, core)
        number = self._cores.setdefault(core, len(self._cores))
        return _pack(self._functions[library, symbol, core], number, core or (0, 0), arguments)

    def send(self, message: bytes) -> bool:
        """Carry out an action and a request. True if the kernel printed something, or overran a buffer."""
        to_worker, from_worker = self._pipes
        try:
            os.write(to_worker, message)
            answer = os.read(from_worker, 1)
        except BrokenPipeError:
            answer = b""
        except BaseException:
            self.close()
            raise
        if not answer:
            self.close()
            raise Stopped
        return answer != b"\0"

    def send_queue(self, messages: Sequence[bytes]) -> bool:
        """Run calls in turn, up to the first for which `send` is true. The outcome has the position of the last."""
        self.memory.outcome["position"] = 0
        return self.send(b"".join([_queue_of(len(messages)), *messages]))

    def take_printed(self) -> str:
        outcome = self.memory.outcome
        text = outcome["printed"][: outcome["printed_bytes"]].tobytes().decode(errors="replace")
        is_full = outcome["printed_bytes"] == outcome["printed"].size
        outcome["printed_bytes"] = 0
        return text + "\n(the rest of what this call printed is left out)\n" * bool(is_full)

    def reset(self) -> None:
        """Unload every library, and put every core's modes back."""
        if self._copies:
            self.send(Action.RESET.value + _pack(0, 0, (0, 0), Arguments()))
            self._forget()

    def close(self) -> None:
        if self._process is not None:
            self._end()
            self._process = None
            self._forget()

    def _forget(self) -> None:
        self._copies, self._functions = {}, {}
        self.epoch += 1

    def _load(self, library: str, symbol: str, core: Tile | None) -> None:
        if self._process is None:
            self._start()
        self.libraries += [library] * (library not in self.libraries)
        counts = (len(self._cores), _MOST_CORES), (len(self._functions), _MOST_FUNCTIONS)
        if len(self.libraries) > _MOST_LIBRARIES or any(count >= most for count, most in counts):
            limits = f"{_MOST_LIBRARIES} objects, and {_MOST_FUNCTIONS:,} functions on {_MOST_CORES:,} cores"
            raise error("limit", f"the design has more C++ than the limit of {limits}")
        code = b"" if (library, core) in self._copies else unpack(library)
        image = self.memory.allocate(len(code) + 1)
        image[:-1] = np.frombuffer(code, np.uint8)
        integers = self.libraries.index(library), self._copies.setdefault((library, core), len(self._copies))
        arguments = Arguments(integers, buffers=[(self.memory.locate(image)[0], 1)])
        self.memory.outcome["text"] = symbol.encode()
        self.send(Action.LOAD.value + _pack(len(self._functions), 0, (0, 0), arguments))
        self._functions[library, symbol, core] = len(self._functions)

    def _start(self) -> None:
        seconds, image = seconds_for_a_call(), worker_library()
        self.memory.outcome[...] = 0
        with open(os.memfd_create("worker"), "wb") as code:
            code.write(image)
            code.flush()
            words = [f"/proc/self/fd/{code.fileno()}", str(self.memory.file), str(seconds)]
            # In a session of its own, Ctrl-C reaches only herdsim, which then ends it.
            self._process = process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _PROGRAM, *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=(code.fileno(), self.memory.file),
                start_new_session=True,
            )
        assert process.stdin and process.stdout
        self._pipes = process.stdin.fileno(), process.stdout.fileno()
        self._end = weakref.finalize(self, _end, process, os.getpid())


def _end(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:
        process.kill()
        process.communicate()


@functools.cache
def _queue_of(count: int) -> bytes:
    return Action.RUN_QUEUE.value + _pack(count, 0, (0, 0), Arguments())


def _pack(function: int, core: int, tile: Tile, arguments: Arguments) -> bytes:
    def padded(words: Sequence[int], count: int) -> list[int]:
        return [*words, *[0] * (count - len(words))]

    operands = [word for block, element in arguments.buffers for word in (block.begin, block.size, element)]
    return _REQUEST.pack(
        *(function, core, *tile, arguments.returns_float, arguments.may_overrun, arguments.pointers),
        len(arguments.buffers),
        *padded(arguments.integers, MOST_INTEGERS),
        *padded(arguments.floats, MOST_FLOATS),
        *padded(operands, 3 * MOST_OPERANDS),
    )
