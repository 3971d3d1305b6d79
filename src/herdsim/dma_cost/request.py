"""What `herdsim dma` is asked to cost, checked and with its defaults filled in."""

import math
import operator
import re
from typing import Any, NamedTuple

from herdsim.simulator.diagnostics import error
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.patterns import Dims

SIDES = ("source", "destination")
MAX_RECEIVERS = 4096

_DTYPES = ("i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "bf16", "f16", "f32", "f64")
_LARGEST = 1 << 40

Numbers = tuple[int, ...]


class Request(NamedTuple):
    shape: Numbers
    dtype: str
    offsets: Numbers
    sizes: Numbers
    strides: Numbers
    route: str
    side: str
    pad_before: Numbers
    pad_after: Numbers
    broadcast: int
    channels: int

    @property
    def dims(self) -> Dims:
        return tuple(zip(self.sizes, self.strides, strict=True))

    @property
    def start(self) -> int:
        return sum(map(operator.mul, self.offsets, self.strides))

    @property
    def elements(self) -> int:
        """How many one channel sends, padding included."""
        return math.prod(map(sum, zip(self.pad_before, self.sizes, self.pad_after, strict=True)))

    @property
    def size_bytes(self) -> int:
        return self.elements * dtypes.itemsize(self.dtype)

    @property
    def memref(self) -> str:
        return "x".join([*map(str, self.shape), self.dtype])

    def level(self, side: str) -> str:
        return self.route.split("->")[SIDES.index(side)]


def _numbers(name: str, given: Any, least: int = -_LARGEST) -> Numbers:
    if given is None:
        return ()
    try:
        numbers = tuple(map(operator.index, given if hasattr(given, "__iter__") else [given]))
    except TypeError:
        raise error("input", f"{name} is {given!r}, and has to be whole numbers") from None
    for number in numbers:
        if not least <= number <= _LARGEST:
            bound = f"at least {least:,}" if number < least else f"at most {_LARGEST:,}"
            raise error("input", f"{name} has {number:,}, and has to be {bound}")
    return numbers


def _count(name: str, given: Any) -> int:
    if not hasattr(given, "__index__") or hasattr(given, "__len__") or given < 1:
        raise error("input", f"{name} is {given!r}, and has to be a whole number, 1 or more")
    return int(given)


def _dtype(given: Any) -> str:
    """MLIR's name, from that or from NumPy's type or name."""
    name = str(getattr(given, "__name__", given)).lower()
    name = name.replace("uint", "ui").replace("int", "i").replace("float", "f")
    if name not in _DTYPES:
        raise error("input", f"unknown element type {given!r}", hint=f"choose from {', '.join(_DTYPES)}")
    return name


def _route(given: Any) -> str:
    # A shell takes an unquoted > for a redirection, so other separators do too.
    levels = re.fullmatch(r"\s*(L[123])\s*(?:->|-TO-|TO|[-:,>→])\s*(L[123])\s*", str(given).upper())
    if levels is None:
        hint = "give two of L1, L2 and L3, as in L3:L2; in a shell, 'L3->L2' needs its quotes"
        raise error("input", f"unknown route {given!r}", hint=hint)
    return f"{levels[1]}->{levels[2]}"


def checked_request(
    shape: Any,
    dtype: Any,
    offsets: Any,
    sizes: Any,
    strides: Any,
    route: Any,
    side: Any,
    pad_before: Any,
    pad_after: Any,
    broadcast: Any,
    channels: Any,
) -> Request:
    if not (shape := _numbers("shape", shape, 1)):
        raise error("input", "the shape is empty", hint="give the buffer's sizes, such as 64x64")
    if side not in SIDES:
        raise error("input", f"side is {side!r}, and has to be source or destination")
    sizes, strides = _numbers("sizes", sizes, 1) or shape, _numbers("strides", strides)
    rank = len(sizes)
    if not strides and rank != len(shape):
        message = f"there are {rank} sizes for a shape of {len(shape)} dimensions, and no strides"
        raise error("input", message, hint="give a stride for each size")
    strides = strides or tuple(math.prod(shape[i + 1 :]) for i in range(rank))
    offsets = _numbers("offsets", offsets)
    offsets = (0,) * (rank - len(offsets)) + offsets
    before, after = _numbers("pad_before", pad_before, 0), _numbers("pad_after", pad_after, 0)
    before, after = before or (0,) * rank, after or (0,) * rank
    for name, numbers in (
        ("strides", strides),
        ("offsets", offsets),
        ("pad_before", before),
        ("pad_after", after),
    ):
        if len(numbers) != rank:
            message = f"{name} is {list(numbers)}, and needs one entry for each of the sizes {list(sizes)}"
            raise error("input", message)
    if side != "source" and any(before + after):
        raise error("input", "padding is added as data is sent, so it needs the pattern on the source side")
    broadcast, channels = _count("broadcast", broadcast), _count("channels", channels)
    if broadcast * channels > MAX_RECEIVERS:
        raise error("limit", f"{broadcast * channels:,} receivers are over the limit of {MAX_RECEIVERS:,}")
    return Request(
        shape, _dtype(dtype), offsets, sizes, strides, _route(route), side, before, after, broadcast, channels
    )
