"""Encodes an access pattern as the buffer descriptors that one kind of tile can hold."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from herdsim.simulator.device.model import TileLimits
from herdsim.simulator.program import patterns
from herdsim.simulator.program.patterns import Dims

Padding = tuple[tuple[int, int], ...]

_MOST_PIECES = 4096
# Enough to factor any size that fits in memory, and quick on a mistaken one that does not.
_LARGEST_TRIAL_DIVISOR = 1 << 17


class Descriptor(NamedTuple):
    """One buffer descriptor, in words. It walks `dims`, at each `iteration` step, `repeat` times over."""

    offset: int
    dims: Dims
    iteration: tuple[int, int] = (1, 0)
    repeat: int = 1
    padding: Padding = ()

    @property
    def walk(self) -> Dims:
        return (self.repeat, 0), self.iteration, *self.dims

    @property
    def length(self) -> int:
        """The words of one pass over `dims`, with their padding."""
        return patterns.padded_count(self.dims, self.padding)

    def __str__(self) -> str:
        parts = [f"+{self.offset} length {self.length}"]
        if len(self.dims) > 1 or self.dims[0][1] != 1:
            parts.append(" ".join(f"<{size}, {step}>" for size, step in self.dims))
        if self.iteration[0] > 1:
            parts.append(f"iterate <{self.iteration[0]}, {self.iteration[1]}>")
        if self.repeat > 1:
            parts.append(f"repeat {self.repeat}")
        if self.padding:
            parts.append("pad " + " ".join(f"{before}+{after}" for before, after in self.padding))
        return ", ".join(parts)


class Chain(NamedTuple):
    """The descriptors of one transfer: those in `body`, once for each offset that `loops` visits."""

    word_bytes: int
    loops: Dims
    body: tuple[Descriptor, ...]
    reason: str = ""

    @property
    def size(self) -> int:
        """How many descriptors there are."""
        return patterns.count(self.loops) * len(self.body)

    @property
    def size_bytes(self) -> int:
        words = sum(bd.repeat * bd.iteration[0] * bd.length for bd in self.body)
        return patterns.count(self.loops) * words * self.word_bytes

    def __str__(self) -> str:
        loops = "".join(f"{size} x, {step} words apart: " for size, step in self.loops)
        return loops + "; ".join(map(str, self.body))


class EncodingError(ValueError):
    """No sequence of descriptors can do the transfer. The arguments are the reason and a way out."""


class _Axis(NamedTuple):
    """One dimension of a walk, with the steps of padding on each side of it."""

    size: int
    step: int
    before: int = 0
    after: int = 0

    @property
    def padded(self) -> bool:
        return bool(self.before or self.after)

    @property
    def length(self) -> int:
        return self.before + self.size + self.after


_Axes = tuple[_Axis, ...]


@functools.lru_cache(maxsize=4096)
def encode(dims: Dims, itemsize: int, limits: TileLimits, padding: Padding = ()) -> Chain:
    """Descriptors that visit the addresses of `dims`, which is in elements, in the same order.

    There is only one whenever one can hold the pattern. Raises EncodingError.
    """
    if any(map(any, padding)):
        _require_padding(dims, padding, limits)
    if patterns.count(dims) == 0:
        return Chain(limits.word_bytes, (), ())
    axes = _in_words(dims, padding or ((0, 0),) * len(dims), itemsize, limits.word_bytes)
    chain = _fit(axes, limits)
    _require_alignment(chain, limits)
    return chain


def _require_padding(dims: Dims, padding: Padding, limits: TileLimits) -> None:
    if not limits.max_padding:
        hint = "stage the data in L2, and pad on the way out"
        raise EncodingError("only a memtile pads, as it sends", hint)
    if (least := min(map(min, padding))) < 0:
        raise EncodingError(f"the padding is {least}, and cannot be negative", "take fewer elements instead")
    if patterns.count(dims) == 0:
        raise EncodingError("a size is 0, and padding needs data to go around", "fill the buffer in a core")


def _require_alignment(chain: Chain, limits: TileLimits) -> None:
    """Where the first descriptor starts is known only at run time. This is about the distance to the others."""
    for words in (*(step for _, step in chain.loops), *(descriptor.offset for descriptor in chain.body)):
        if (apart := abs(words) * chain.word_bytes) % limits.alignment_bytes:
            raise EncodingError(
                f"it takes descriptors that start {apart} bytes apart, and each has to start at a multiple "
                f"of {limits.alignment_bytes}",
                f"use strides that are multiples of {limits.alignment_bytes} bytes, and rearrange on the chip",
            )


def _merged(axes: Iterable[_Axis]) -> _Axes:
    """The same walk in the fewest dimensions. Padding passes inwards, to a dimension that has none."""
    merged: list[_Axis] = []
    for axis in axes:
        if axis.length == 1:
            continue
        if merged and not axis.padded and (merged[-1].size == 1 or merged[-1].step == axis.size * axis.step):
            size, _, before, after = merged.pop()
            axis = _Axis(size * axis.size, axis.step, before * axis.size, after * axis.size)
        merged.append(axis)
    return tuple(merged)


def _in_words(dims: Dims, padding: Padding, itemsize: int, word: int) -> _Axes:
    def words(size_bytes: int, what: str) -> int:
        if size_bytes % word:
            amount = f"{size_bytes} byte{'s' * (size_bytes != 1)}"
            raise EncodingError(
                f"{what} is {amount}, and a DMA moves only whole words of {word} bytes",
                f"move runs and strides that are multiples of {word} bytes, and rearrange narrow elements in a core",
            )
        return size_bytes // word

    given = [_Axis(size, stride * itemsize, *pad) for (size, stride), pad in zip(dims, padding, strict=True)]
    outer = list(_merged([*given, _Axis(itemsize, 1)]))
    run = outer.pop() if outer and (outer[-1].step == 1 or outer[-1].size == 1) else _Axis(1, 1)
    size = words(run.size, "each contiguous run")
    inner = _Axis(size, 1, words(run.before, "the padding"), words(run.after, "the padding"))
    return _merged([*(a._replace(step=words(a.step, "a stride") if a.size > 1 else 1) for a in outer), inner])


def _factors(number: int, most: int) -> list[int]:
    """Those from 2 to `most`, the largest first."""
    last = min(most, math.isqrt(number), _LARGEST_TRIAL_DIVISOR)
    small = [n for n in range(1, last + 1) if number % n == 0]
    return sorted({n for low in small for n in (low, number // low) if 1 < n <= most}, reverse=True)


def _cuts(axes: _Axes, most: int) -> Iterator[tuple[_Axis, _Axes]]:
    """Each way to take at most `most` steps off the inside of a walk, with what is left of the walk."""
    outer, (size, step, before, after) = axes[:-1], axes[-1]
    if axes[-1].length <= most:
        yield axes[-1], outer
    for n in _factors(math.gcd(size, before, after), most):
        rest = _Axis(size // n, step * n if n < size else 1, before // n, after // n)
        if rest.length > 1:
            yield _Axis(n, step), (*outer, rest)


def _can_step(axes: _Axes, limits: TileLimits) -> bool:
    return bool(axes) and 1 <= axes[-1].step <= limits.max_step


def _fillings(axes: _Axes, limits: TileLimits) -> Iterator[tuple[_Axes, _Axes]]:
    """Each way to fill a descriptor's dimensions from the inside, the fewest first, with what is left of the walk."""
    yield (), axes
    growing: list[tuple[_Axes, _Axes]] = [((), axes)]
    seen = set()
    for fields, left in growing:
        level = len(fields)
        if level == limits.dimensions or not _can_step(left, limits):
            continue
        most_padding = limits.max_padding[level] if level < len(limits.max_padding) else 0
        for field, rest in _cuts(left, limits.max_length // math.prod(axis.length for axis in fields)):
            # The outermost dimension needs no wrap, because it ends with the length. Padding does need one.
            wraps = field.size <= limits.max_wrap
            pads = wraps and max(field.before, field.after) <= most_padding
            if rest in seen or (field.padded and not pads):
                continue
            yield (field, *fields), rest
            if wraps:
                seen.add(rest)
                growing.append(((field, *fields), rest))


def _completions(fields: _Axes, left: _Axes, limits: TileLimits) -> Iterator[Chain]:
    """Each way to go on with the iteration and the repeat. What is left then becomes copies of the descriptor."""
    dims = tuple((axis.size, axis.step) for axis in fields) or ((1, 1),)
    padding = tuple((axis.before, axis.after) for axis in fields) if any(a.padded for a in fields) else ()
    choices = [(_Axis(1, 0), left)]
    if _can_step(left, limits):
        choices += itertools.islice(_cuts(left, min(limits.max_iterations, limits.max_repeat)), 1)
    for iteration, rest in choices:
        repeat = _Axis(1, 0)
        if rest and rest[-1].step == 0:
            # Each iteration uses up one of the task's repeats.
            repeat, rest = next(_cuts(rest, limits.max_repeat // iteration.size), (repeat, rest))
        descriptor = Descriptor(0, dims, (iteration.size, iteration.step), repeat.size, padding)
        yield Chain(limits.word_bytes, tuple((axis.size, axis.step) for axis in rest), (descriptor,))


def _fit(axes: _Axes, limits: TileLimits) -> Chain:
    """The fewest equal descriptors. Taking the largest factor for each field can miss them, so all are tried."""
    best: tuple[tuple[int, int], Chain] | None = None
    for fields, left in _fillings(axes, limits):
        for chain in () if any(axis.padded for axis in left) else _completions(fields, left, limits):
            cost = chain.size, chain.body[0].iteration[0]
            if cost == (1, 1):
                return chain
            if best is None or cost < best[0]:
                best = cost, chain
    if best is None:
        raise EncodingError(_why_not_padded(axes, limits), "pad less, or fill the border in a core")
    chain = min([best[1], *_cut_run(axes, limits)], key=lambda chain: chain.size)
    return chain if chain.size == 1 else chain._replace(reason=_why_split(axes, chain, limits))


def _cut_run(axes: _Axes, limits: TileLimits) -> list[Chain]:
    """A contiguous run that is too long can also be cut into unequal pieces, whatever its factors."""
    size, step, _, _ = axes[-1]
    longest = limits.max_length - limits.max_length % max(1, limits.alignment_bytes // limits.word_bytes)
    is_plain_run = step == 1 and not any(axis.padded for axis in axes)
    if not is_plain_run or not limits.max_length < size <= longest * _MOST_PIECES:
        return []
    pieces = tuple(Descriptor(at, ((min(longest, size - at), 1),)) for at in range(0, size, longest))
    return [Chain(limits.word_bytes, tuple((axis.size, axis.step) for axis in axes[:-1]), pieces)]


def _why_split(axes: _Axes, chain: Chain, limits: TileLimits) -> str:
    size, step, _, _ = axes[-1]
    if step == 1 and size > limits.max_length:
        return f"a run of {size} words is longer than {limits.max_length}"
    count, step = chain.loops[-1]
    if step == 0:
        if limits.max_repeat == 1:
            return "a step cannot be 0, and a task cannot repeat"
        tasks = count * chain.body[0].repeat * chain.body[0].iteration[0]
        return f"a task repeats at most {limits.max_repeat} times, and this needs {tasks}"
    if chain.body[0].repeat > 1:
        return "only the outermost dimension can have stride 0"
    if limits.dimensions == limits.max_step == 1:
        return "a descriptor there is one contiguous run"
    if not 1 <= step <= limits.max_step:
        return f"a step of {step} words is outside 1 to {limits.max_step}"
    return (
        f"the sizes {[axis.size for axis in axes]}, in words, do not fit {limits.dimensions} dimensions with wraps of "
        f"at most {limits.max_wrap}, a length of {limits.max_length} and {limits.max_iterations} iterations"
    )


def _why_not_padded(axes: _Axes, limits: TileLimits) -> str:
    """Everything from the outermost padded dimension inwards has to fit one descriptor."""
    block = axes[next(i for i, axis in enumerate(axes) if axis.padded) :]
    if len(block) > (most := min(len(limits.max_padding), limits.dimensions)):
        return f"padding spans {len(block)} dimensions, and the limit is {most}"
    for level, axis in enumerate(reversed(block)):
        for what, value, low, high in (
            ("padding", max(axis.before, axis.after), 0, limits.max_padding[level]),
            ("size", axis.size, 1, limits.max_wrap),
            ("step", axis.step, 1, limits.max_step),
        ):
            if not low <= value <= high:
                return f"the {what} of dimension D{level} of the padded block is {value}, outside {low} to {high}"
    return f"the padded block is {math.prod(axis.length for axis in block)} words, over {limits.max_length}"


def dram_runs(byte_dims: Dims) -> tuple[int, int]:
    """The length of a walk's contiguous runs and the distance between them, which is 0 if it does not jump."""
    return byte_dims[-1][0], abs(byte_dims[-2][1]) if len(byte_dims) > 1 else 0
