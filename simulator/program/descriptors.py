"""Encodes an access pattern as the buffer descriptors that one kind of tile can hold."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from herdsim.simulator.device.model import TileLimits
from herdsim.simulator.program import patterns
from herdsim.simulator.program.patterns import Dims

Padding = tuple[tuple[int, int], ...]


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
        padding = self.padding or ((0, 0),) * len(self.dims)
        return math.prod(size + sum(pad) for (size, _), pad in zip(self.dims, padding, strict=True))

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

    def unrolled(self) -> Iterator[Descriptor]:
        for start in patterns.addresses(self.loops).tolist():
            for descriptor in self.body:
                yield descriptor._replace(offset=descriptor.offset + start)

    def __str__(self) -> str:
        loops = "".join(f"{size} x, {step} words apart: " for size, step in self.loops)
        return loops + "; ".join(map(str, self.body))


class EncodingError(ValueError):
    """No sequence of descriptors can do the transfer. The arguments are the reason and a way out."""


@functools.lru_cache(maxsize=4096)
def encode(dims: Dims, itemsize: int, limits: TileLimits, padding: Padding = ()) -> Chain:
    """Descriptors that visit the addresses of `dims`, which is in elements, in the same order."""
    word = limits.word_bytes
    if patterns.count(dims) == 0:
        return Chain(word, (), ())
    if any(map(any, padding)):
        return _encode_padded(dims, itemsize, limits, padding)
    *outer, (run_bytes, _) = patterns.in_bytes(dims, itemsize)
    _require_words(run_bytes, "each contiguous run", word)
    for _, stride in outer:
        _require_words(stride, "a stride", word)
    words = [*((size, stride // word) for size, stride in outer), (run_bytes // word, 1)]
    return _fit(list(patterns.merge(words)) or [(1, 1)], limits)


def _require_words(size_bytes: int, what: str, word: int) -> None:
    if size_bytes % word:
        raise EncodingError(
            f"{what} is {size_bytes} bytes, and a DMA moves only whole words of {word} bytes",
            f"move runs and strides that are multiples of {word} bytes, and rearrange narrow elements in a core",
        )


def _largest_factor(size: int, most: int) -> int:
    if size <= most:
        return size
    root = min(most, math.isqrt(size))
    small = [factor for factor in range(1, root + 1) if size % factor == 0]
    return max(factor for pair in small for factor in (pair, size // pair) if factor <= most)


def _take(dims: list[tuple[int, int]], most: int) -> tuple[int, int]:
    """Remove the innermost dimension, or the largest factor of it that is at most `most`."""
    size, stride = dims.pop()
    taken = _largest_factor(size, most)
    if taken < size:
        dims.append((size // taken, stride * taken))
    return taken, stride


def _fit(dims: list[tuple[int, int]], limits: TileLimits) -> Chain:
    """Fill one descriptor from the inside out. What is left over becomes copies of it."""
    size, stride = dims[-1]
    longest = limits.max_length
    if stride == 1 and size > longest:
        pieces = (Descriptor(at, ((min(longest, size - at), 1),)) for at in range(0, size, longest))
        reason = f"a run of {size} words is longer than {longest}"
        return Chain(limits.word_bytes, tuple(dims[:-1]), tuple(pieces), reason)
    # A wrap field is narrow, so the best choice of outermost dimension, which has none, is found by trying.
    candidates = (_fit_with(list(dims), limits, n) for n in range(min(limits.dimensions, 2 * len(dims) + 2)))
    return min(
        candidates, key=lambda chain: (chain.size, chain.body[0].iteration[0], len(chain.body[0].dims))
    )


def _fit_with(dims: list[tuple[int, int]], limits: TileLimits, wrapped: int) -> Chain:
    def steps_fit() -> bool:
        return bool(dims) and 1 <= dims[-1][1] <= limits.max_step

    inner: list[tuple[int, int]] = []
    for level in range(wrapped + 1):
        room = limits.max_length // patterns.count(tuple(inner))
        if steps_fit():
            inner.insert(0, _take(dims, room if level == wrapped else min(room, limits.max_wrap)))
    iteration = _take(dims, min(limits.max_iterations, limits.max_repeat)) if steps_fit() else (1, 0)
    # Each iteration uses up one of the task's repeats.
    repeat = _take(dims, limits.max_repeat // iteration[0])[0] if dims and dims[-1][1] == 0 else 1
    walk = tuple(dim for dim in inner if dim[0] > 1) or ((1, 1),)
    descriptor = Descriptor(0, walk, iteration if iteration[0] > 1 else (1, 0), repeat)
    return Chain(limits.word_bytes, tuple(dims), (descriptor,), _why_split(dims, repeat, limits))


def _why_split(left: list[tuple[int, int]], repeat: int, limits: TileLimits) -> str:
    if not left:
        return ""
    stride = left[-1][1]
    if stride == 0:
        return f"a task repeats at most {limits.max_repeat} times"
    if repeat > 1:
        return "only the outermost dimension can have stride 0"
    if not 1 <= stride <= limits.max_step:
        return f"a step of {stride} words is outside 1 to {limits.max_step}"
    return (
        f"a descriptor has {limits.dimensions} dimensions, wraps of at most {limits.max_wrap}, "
        f"{limits.max_length} words and {limits.max_iterations} iterations"
    )


def _encode_padded(dims: Dims, itemsize: int, limits: TileLimits, padding: Padding) -> Chain:
    """Padding ties a dimension to a field of the descriptor, so those dimensions cannot merge or split."""
    word = limits.word_bytes
    in_core = "pad less, or fill the border in a core"
    if not limits.max_padding:
        raise EncodingError(
            "only a memtile pads, as it sends", "stage the data in L2, and pad on the way out"
        )
    first = next(i for i, pad in enumerate(padding) if any(pad))
    kept = [
        (dim, pad) for dim, pad in zip(dims[first:], padding[first:], strict=True) if dim[0] > 1 or any(pad)
    ]
    (size, stride), pad = kept[-1]
    if stride != 1 and size > 1 and itemsize != word:
        kept.append(((1, 1), (0, 0)))
        (size, stride), pad = kept[-1]
    for amount, what in ((size, "each contiguous run"), (pad[0], "the padding"), (pad[1], "the padding")):
        _require_words(amount * itemsize, what, word)
    outer = [*patterns.merge(dims[:first]), *((n, step if n > 1 else word) for (n, step), _ in kept[:-1])]
    for _, step in outer:
        _require_words(step * itemsize, "a stride", word)
    walk = [(n, step * itemsize // word) for n, step in outer] + [
        (size * itemsize // word, stride if size > 1 else 1)
    ]
    pads = [*(p for _, p in kept[:-1]), (pad[0] * itemsize // word, pad[1] * itemsize // word)]
    loops, walk = walk[: -len(pads)], walk[-len(pads) :]
    if len(pads) > len(limits.max_padding):
        raise EncodingError(
            f"padding spans {len(pads)} dimensions, and the limit is {len(limits.max_padding)}", in_core
        )
    for level, ((n, step), (before, after)) in enumerate(zip(walk[::-1], pads[::-1], strict=True)):
        for what, value, low, high in (
            ("padding", max(before, after), 0, limits.max_padding[level]),
            ("padding", min(before, after), 0, limits.max_padding[level]),
            ("size", n, 1, limits.max_wrap),
            ("step", step, 1, limits.max_step),
        ):
            if not low <= value <= high:
                raise EncodingError(
                    f"the {what} of padded dimension D{level} is {value}, outside {low} to {high}", in_core
                )
    descriptor = Descriptor(0, tuple(walk), padding=tuple(pads))
    if descriptor.length > limits.max_length:
        raise EncodingError(
            f"the padded block is {descriptor.length} words, over {limits.max_length}", in_core
        )
    while loops and len(walk) < limits.dimensions and 1 <= loops[-1][1] <= limits.max_step:
        walk.insert(0, _take(loops, min(limits.max_wrap, limits.max_length // descriptor.length)))
        pads.insert(0, (0, 0))
        descriptor = Descriptor(0, tuple(walk), padding=tuple(pads))
    return Chain(word, tuple(loops), (descriptor,), _why_split(loops, 1, limits))


def dram_runs(byte_dims: Dims) -> tuple[int, int]:
    """The length of a walk's contiguous runs and the distance between them, which is 0 if it does not jump."""
    return byte_dims[-1][0], abs(byte_dims[-2][1]) if len(byte_dims) > 1 else 0
