"""Hands a call's operands to a C++ function as a core would.

A core passes pointers in one row of registers and numbers in another. So the nth memref meets the nth pointer, and
the nth scalar the nth number, however the two kinds are mixed. A number arrives as its bits.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from herdsim.simulator.diagnostics import Diagnostic, error
from herdsim.simulator.kernels.call import Args, Call, Operand
from herdsim.simulator.kernels.cxx.shared import SharedMemory
from herdsim.simulator.kernels.cxx.worker import MOST_FLOATS, MOST_INTEGERS, MOST_OPERANDS, Arguments
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.kernels import NativeFunction

_WORD = 1 << 64


class Convention:
    """Making one refuses what cannot be passed, and adds to the call's warnings what does not match."""

    def __init__(self, call: Call, function: NativeFunction) -> None:
        self._call = call
        known = function.parameters is not None
        kinds = function.parameters if function.parameters is not None else tuple(map(_kind, call.operands))
        self._result = function.result if known else "".join(map(_kind, call.results[:1]))
        memrefs = iter(call.memrefs)
        scalars = (i for i, operand in enumerate(call.operands) if operand.shape is None)
        self._parameters = [(kind, next(memrefs if kind == "pointer" else scalars, None)) for kind in kinds]
        self.memrefs = [i for kind, i in self._parameters if kind == "pointer" and i is not None]
        self._refuse(kinds)
        pairs = [(kind, None if i is None else call.operands[i]) for kind, i in self._parameters]
        if not all(_agree(*pair) for pair in (*pairs, *((self._result, result) for result in call.results))):
            message = (
                f"the call does not match the C++ of {call}\n"
                f"it has {_signature(call.operands, call.results)}, "
                f"and the C++ has {_signature(kinds, [self._result] * bool(self._result))}"
            )
            hint = "declare the same types on both sides; nothing converts a number on the way"
            call.warnings.append(Diagnostic("warning", "kernel", message, call.location, hint=hint))

    def _refuse(self, kinds: tuple[str, ...]) -> None:
        call, floats = self._call, sum(kind.startswith("f") for kind in kinds)
        problems = {
            "takes or returns a vector or a structure": "other" in (*kinds, self._result),
            "has results other than one scalar": len(call.results) > 1
            or any(result.shape is not None for result in call.results),
            f"has more than {MOST_OPERANDS} pointers, {MOST_FLOATS} floats or {MOST_INTEGERS} other parameters": (
                len(self.memrefs) > MOST_OPERANDS
                or floats > MOST_FLOATS
                or len(kinds) - floats > MOST_INTEGERS
            ),
        }
        for problem in (problem for problem, found in problems.items() if found):
            message = f"{call} {problem}, which is not modelled"
            raise error("unsupported", message, call.location, hint="pass the values in a buffer")

    def arguments(self, args: Args, memory: SharedMemory) -> Arguments:
        integers: list[int] = []
        floats, buffers, pointers = [], [], 0
        for kind, position in self._parameters:
            if position is None:
                bits = 0
            elif kind == "pointer":
                block, bits = memory.locate(args[position])
                buffers.append((block, args[position].itemsize))
                pointers |= 1 << len(integers)
            else:
                bits = _extended(_bits(args[position], self._call.operands[position].dtype), kind)
            if kind.startswith("f"):
                floats.append(bits)
            else:
                integers.append(bits)
        return Arguments(integers, floats, pointers, buffers, self._result.startswith("f"))

    def numbers(self, args: Args) -> list[int | None]:
        """Each parameter as a signed number, for a walk that has no memory. None for a float, or if it is not known."""
        found: list[int | None] = []
        for kind, position in self._parameters:
            if kind == "pointer":
                found.append(len(found) + 1 << 32)
            elif position is None or args[position] is None or kind[0] not in "iu":
                found.append(None)
            else:
                bits = _extended(_bits(args[position], self._call.operands[position].dtype), f"i{kind[1:]}")
                found.append(bits - _WORD * (bits >= _WORD >> 1))
        return found

    def result(self, bits: int) -> Any:
        word = np.array([_extended(bits, self._result) if self._result[1:].isdecimal() else bits], np.uint64)
        return word.view(dtypes.numpy_dtype(self._call.results[0].dtype))[0]


def _kind(operand: Operand) -> str:
    if operand.shape is not None:
        return "pointer"
    return f"{'f' if dtypes.is_float(operand.dtype) else 'i'}{8 * dtypes.itemsize(operand.dtype)}"


def _agree(kind: str, operand: Operand | None) -> bool:
    """Integers of different widths do, since each fills a register."""
    if operand is None or not kind:
        return False
    given = _kind(operand)
    return kind in (given, "bits16") or (given[0] == "i" and kind[0] in "iu")


def _signature(parameters: Any, results: Any) -> str:
    return f"({', '.join(map(str, parameters))})" + "".join(f" -> {result}" for result in results)


def _bits(value: Any, dtype: str) -> int:
    if dtypes.is_float(dtype):
        return int.from_bytes(np.array(value, dtypes.numpy_dtype(dtype)).tobytes(), "little")
    return int(value) & 1 if dtype == "i1" else int(value)


def _extended(bits: int, kind: str) -> int:
    """The low bits that a number of this kind has, filling a register of the host."""
    size = 1 << int(kind.lstrip("bitsuf"))
    half = size >> 1 if kind[0] == "i" else 0
    return ((bits + half) % size - half) % _WORD
