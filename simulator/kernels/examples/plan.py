"""How a shipped stand-in is written."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from herdsim.simulator.kernels.call import Call
from herdsim.simulator.program.dtypes import Array, itemsize

Work = Mapping[str, float]


class Plan(NamedTuple):
    """A stand-in for operands of known shapes.

    `run` gets flat arrays and integers. `work` gives the units of each cost family: a table, or a function of
    the integer operands that returns one. If `together`, the arrays may have an axis of cores in front, each of whose
    rows gets bit for bit what it would alone, and only the integers decide whether `run` raises.
    """

    run: Callable[..., object]
    work: Work | Callable[..., Work]
    together: bool = False


class Entry(NamedTuple):
    """One function of an object file.

    `signature` lists the operands, as in "in bf16, out f32, int". A memref is `in` (wholly read), `from`
    (perhaps partly read), `inout` (wholly read, then written) or `out` (written).
    """

    signature: str
    plan: Callable[[Call], Plan]


class Unfit(Exception):
    """The stand-in cannot say what the C++ would do with these operands."""


class Overrun(Exception):
    """The C++ would leave one of its buffers."""


def takes(signature: str) -> Callable[[Callable[[Call], Plan]], Entry]:
    return lambda plan: Entry(signature, plan)


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unfit(reason)


def require_shapes(condition: object, call: Call, wanted: str) -> None:
    if not condition:
        found = ", ".join(str(call.operands[i]) for i in call.memrefs)
        raise Unfit(f"the shipped one needs {wanted}, but got ({found})")


def sizes(call: Call) -> list[int]:
    """The element count of each memref."""
    return [call.operands[i].size for i in call.memrefs]


def common_size(call: Call) -> int:
    require_shapes(len(set(sizes(call))) == 1, call, "buffers of one size")
    return sizes(call)[0]


def size_bytes(call: Call, position: int) -> int:
    return call.operands[position].size * itemsize(call.operands[position].dtype)


def product_shape(call: Call, a: float, b: float, c: float) -> tuple[int, int, int]:
    """M, K and N of a matrix product, which the element counts of A, B and C settle."""
    m = max(math.isqrt(int(a * c / b)), 1)
    k, n = int(a // m), int(c // m)
    require_shapes((m * k, k * n, m * n) == (a, b, c), call, "matrices of M x K, K x N and M x N")
    return m, k, n


def setting(call: Call, name: str) -> Callable[[], int]:
    """A fact about the kernel's build, such as a -D flag. Only its use is refused, which a timing run may not reach."""

    def value() -> int:
        found = call.setting(name)
        if isinstance(found, str):
            raise Unfit(found)
        return found

    return value


def span(array: Array, start: int, count: int) -> Array:
    """The elements that the C++ reaches from a pointer and a count."""
    if count <= 0:
        return array[..., :0]
    size = array.shape[-1]
    if start < 0 or start + count > size:
        raise Overrun(f"would touch elements {start} to {start + count - 1} of a buffer that has {size}")
    return array[..., start : start + count]


def f32(array: Array) -> Array:
    return array.astype(np.float32)
