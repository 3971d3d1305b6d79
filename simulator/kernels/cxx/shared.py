"""The memory that herdsim shares with a worker: the buffers, the marks of watched calls, and a call's outcome."""

from __future__ import annotations

import mmap
import os
import weakref
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.diagnostics import error
from herdsim.simulator.program.dtypes import Array

# runtime/protocol.h has the same layout. Only the pages that are touched take room.
_DATA_BYTES = 1 << 30
_OUTCOME_BYTES = 1 << 20
_WORDS = """status printed_bytes result position address size is_write detail
    vector_loads vector_stores vector_ops scalar_accesses"""
_FIELDS: list[Any] = [*((name, "u8") for name in _WORDS.split()), ("sites", "u8", 24), ("text", "S1024")]
_OUTCOME = np.dtype([*_FIELDS, ("printed", "u1", _OUTCOME_BYTES - np.dtype(_FIELDS).itemsize)])
WRITTEN = 1 << 31
# Some values of `status`.
DONE, ENDLESS, OVERRUN = 0, 4, 9

# No buffer lies within the size of an L1 of another, so that an overrun lands in none.
_GAP_BYTES = 1 << 16
_WIDEST_VECTOR_BYTES = 128


class Block(NamedTuple):
    """A buffer in the shared memory. `original` is the array that it mirrors, for one that lives elsewhere."""

    begin: int
    size: int
    original: weakref.ref[Array] | None = None


class SharedMemory:
    def __init__(self) -> None:
        try:
            self.file = os.memfd_create("herdsim")
            weakref.finalize(self, os.close, self.file)
            os.ftruncate(self.file, 5 * _DATA_BYTES + _OUTCOME_BYTES)
            self._map = mmap.mmap(self.file, 0)
        except OSError as problem:
            raise _no_room(problem.strerror or "") from None
        self.data = np.frombuffer(self._map, np.uint8, _DATA_BYTES)
        self._marks = np.frombuffer(self._map, np.uint32, _DATA_BYTES, _DATA_BYTES)
        self.outcome: Any = np.frombuffer(self._map, _OUTCOME, 1, 5 * _DATA_BYTES).reshape(())
        self._end = _GAP_BYTES
        self._free: dict[int, list[int]] = {}
        # By the id of the array that owns the bytes.
        self._blocks: dict[int, Block] = {}

    def allocate(self, size_bytes: int, address: int = 0) -> Array:
        """Zeros, aligned as `address` is. Their room is free again once the array and its views are gone."""
        begin = self._take(size_bytes, address)
        array = np.frombuffer(self._map, np.uint8, size_bytes, begin)
        self._keep(array, Block(begin, size_bytes))
        return array

    def locate(self, array: Array) -> tuple[Block, int]:
        """The block of the whole buffer that an array is a view of, and the offset of its first element."""
        owner = _owner(array)
        if id(owner) not in self._blocks:
            self._keep(owner, Block(self._take(owner.nbytes, 0), owner.nbytes, weakref.ref(owner)))
        block = self._blocks[id(owner)]
        return block, block.begin + array.ctypes.data - owner.ctypes.data

    def mirror(self, block: Block) -> tuple[Array, Array]:
        """The bytes of a buffer that lives elsewhere, and of its copy here."""
        original = block.original() if block.original else None
        assert original is not None
        return original.reshape(-1, order="A").view(np.uint8), self.data[
            block.begin : block.begin + block.size
        ]

    def marks(self, array: Array) -> Array:
        """What watched calls did to each byte of an array. The last axis is the bytes of an element."""
        _, offset = self.locate(array)
        strides = [4 * stride for stride in (*array.strides, 1)]
        return np.ndarray((*array.shape, array.itemsize), np.uint32, self._marks, 4 * offset, strides)

    def clear_marks(self, block: Block) -> None:
        self._marks[block.begin : block.begin + block.size] = 0

    def _take(self, size_bytes: int, address: int) -> int:
        if free := self._free.get(_room(size_bytes)):
            start = free.pop()
            self.data[start : start + size_bytes + _WIDEST_VECTOR_BYTES] = 0
        elif self._end + _room(size_bytes) > _DATA_BYTES:
            raise _no_room(f"the limit is {_DATA_BYTES >> 20} MiB")
        else:
            start, self._end = self._end, self._end + _room(size_bytes)
        return start + address % _WIDEST_VECTOR_BYTES

    def _keep(self, owner: Array, block: Block) -> None:
        self._blocks[id(owner)] = block
        weakref.finalize(owner, _release, self._blocks, self._free, id(owner)).atexit = False


def _release(blocks: dict[int, Block], free: dict[int, list[int]], key: int) -> None:
    block = blocks.pop(key)
    free.setdefault(_room(block.size), []).append(block.begin - block.begin % _WIDEST_VECTOR_BYTES)


def _room(size_bytes: int) -> int:
    """A buffer and the gap after it. An odd number of pages spreads buffers over the processor's cache."""
    return ((size_bytes + _GAP_BYTES) // mmap.PAGESIZE + 1 | 1) * mmap.PAGESIZE


def _owner(array: Array) -> Array:
    """The outermost array among those that this one is a view of."""
    owner, base = array, array.base
    while base is not None:
        owner = base if isinstance(base, np.ndarray) and base.flags.forc else owner
        base = getattr(base, "base", None)
    return owner


def _no_room(reason: str) -> Exception:
    return error("limit", f"there is no room for the buffers of C++ kernels: {reason}")
