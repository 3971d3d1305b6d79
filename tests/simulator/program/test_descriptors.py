"""Descriptors against an index-by-index walk, and against the hardware's limits as its driver states them."""

import itertools
import math
import random
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

from herdsim.simulator.device.load import PRESETS, load_device
from herdsim.simulator.engine.layout import Layout
from herdsim.simulator.program import patterns
from herdsim.simulator.program.descriptors import EncodingError, encode

WORD = 4
PAD = -(10**15)


def unrolled(chain):
    starts = patterns.addresses(chain.loops).tolist()
    return [bd._replace(offset=bd.offset + start) for start in starts for bd in chain.body]


class Hardware(NamedTuple):
    dimensions: int
    wrap: int
    step: int
    length: int
    iterations: int = 64
    repeats: int = 256
    padding: tuple = ()
    alignment: int = 4


# From aie-rt, and not from the presets, so that a slip in either shows.
AIE2 = {
    "core": Hardware(3, 255, 8192, 16383),
    "memtile": Hardware(4, 1023, 131072, 131071, padding=(63, 31, 15)),
    "shim": Hardware(3, 1023, 1048576, 2**32 - 1),
}
AIE1 = {"core": Hardware(2, 255, 8192, 8192, 1, 1), "shim": Hardware(1, 1, 1, 2**32 - 1, 1, 1, alignment=16)}
TILES = [(name, kind) for name in PRESETS for kind in (AIE1 if name == "xcvc1902" else AIE2)]
every_tile = pytest.mark.parametrize(("preset", "kind"), TILES)


def tile(preset, kind):
    return load_device(preset).limits(kind), (AIE1 if preset == "xcvc1902" else AIE2)[kind]


def walk(dims, itemsize, padding=(), start=0):
    """The address of every byte that is sent, or PAD."""
    shape = [size for size, _ in dims]
    first = start + sum(
        i * stride for i, (_, stride) in zip(np.indices(shape, sparse=True), dims, strict=True)
    )
    grid = first[..., None] * itemsize + np.arange(itemsize)
    if padding:
        grid = np.pad(grid, [*[(0, 0)] * (len(dims) - len(padding)), *padding, (0, 0)], constant_values=PAD)
    return grid.ravel()


def executed(chain):
    def one(bd):
        return walk([(bd.repeat, 0), bd.iteration, *bd.dims], WORD, bd.padding, bd.offset)

    if chain.size <= 16:
        return np.concatenate([one(bd) for bd in unrolled(chain)])
    # Unrolling thousands is slow, and the descriptors differ only in their offsets.
    body = np.concatenate([one(bd) for bd in chain.body])
    starts = walk(chain.loops or [(1, 0)], 1) * WORD
    return np.where(body == PAD, PAD, starts[:, None] + body).ravel()


def assert_within(chain, hardware):
    for _, step in chain.loops:
        assert step * WORD % hardware.alignment == 0
    for bd in chain.body:
        assert bd.offset * WORD % hardware.alignment == 0
        assert 1 <= len(bd.dims) <= hardware.dimensions
        assert 1 <= bd.length <= hardware.length
        assert all(size <= hardware.wrap for size, _ in bd.dims[1:])
        assert all(1 <= step <= hardware.step for _, step in bd.dims)
        assert 1 <= bd.iteration[0] <= hardware.iterations
        assert bd.iteration[0] == 1 or 1 <= bd.iteration[1] <= hardware.step
        assert 1 <= bd.repeat * bd.iteration[0] <= hardware.repeats
        for level, ((size, _), pad) in enumerate(zip(bd.dims[::-1], bd.padding[::-1], strict=False)):
            assert not any(pad) or (
                0 <= min(pad) <= max(pad) <= hardware.padding[level] and size <= hardware.wrap
            )


def moves_whole_words(stream):
    if len(stream) % WORD:
        return False
    words = stream.reshape(-1, WORD)
    data = (words[:, 0] % WORD == 0) & (words == words[:, :1] + np.arange(WORD)).all(axis=1)
    return bool((data | (words == PAD).all(axis=1)).all())


SIZES = [
    1,
    1,
    2,
    2,
    3,
    4,
    4,
    6,
    7,
    8,
    16,
    64,
    65,
    67,
    255,
    256,
    257,
    510,
    1023,
    1024,
    1031,
    8193,
    16384,
    16411,
]
STRIDES = [0, 0, 1, 1, 2, 3, 4, 8, 12, 64, 100, -1, -4, -64, 8192, 8193, 131072, 131076, 1048576, 4194308]


def random_pattern(rng, most=20_000):
    dims = []
    for _ in range(rng.randint(1, 6)):
        size = rng.choice([n for n in SIZES if n * math.prod(m for m, _ in dims) <= most])
        adjoining = dims[0][0] * dims[0][1] if dims else 1
        dims.insert(0, (size, adjoining if rng.random() < (0.25 if dims else 0.6) else rng.choice(STRIDES)))
    return tuple(dims), rng.choice([1, 2, 4, 4, 8])


def layout_walk(layout):
    return walk(list(zip(layout.shape, layout.strides, strict=True)), 1, layout.padding)


@every_tile
def test_descriptors_visit_the_pattern_in_order_within_the_limits(preset, kind):
    (limits, hardware), rng, verdicts = tile(preset, kind), random.Random(preset + kind), Counter()
    for _ in range(120):
        dims, itemsize = random_pattern(rng)
        expected = walk(dims, itemsize)
        # One-word descriptors can do any walk over whole words, if each may start where it has to.
        jumps = expected[1:][np.diff(expected) != 1]
        possible = moves_whole_words(expected) and not (jumps % hardware.alignment).any()
        if not possible:
            with pytest.raises(EncodingError):
                encode(dims, itemsize, limits)
            verdicts["impossible"] += 1
            continue
        chain = encode(dims, itemsize, limits)
        assert_within(chain, hardware)
        assert np.array_equal(executed(chain), expected), dims
        assert np.array_equal(layout_walk(Layout.of_descriptors(chain)), expected), dims
        assert chain.size_bytes == len(expected)
        assert bool(chain.reason) == (chain.size > 1)
        verdicts["split" if chain.size > 1 else "legal"] += 1
    assert len(verdicts) == 3
    assert min(verdicts.values()) >= 5


@pytest.mark.parametrize("preset", ["npu1", "npu2", "xcve2802"])
def test_padded_descriptors_send_zeros_in_the_right_places(preset):
    (limits, hardware), rng, encoded = tile(preset, "memtile"), random.Random(preset), 0
    for _ in range(200):
        dims, itemsize = random_pattern(rng, most=1100)
        padding = [(0, 0)] * len(dims)
        for position in rng.choices(range(len(dims))[-4:], k=2):
            padding[position] = rng.choice([0, 1, 2, 4, 16]), rng.choice([1, 4, 4, 32, 64])
        try:
            chain = encode(dims, itemsize, limits, tuple(padding))
        except EncodingError:
            continue
        expected, layout = walk(dims, itemsize, padding), Layout.of_descriptors(chain)
        assert_within(chain, hardware)
        assert np.array_equal(executed(chain), expected), (dims, padding)
        assert np.array_equal(layout_walk(layout), expected), (dims, padding)
        assert chain.size_bytes == layout.size_bytes == len(expected)
        encoded += 1
    assert encoded > 30


def random_descriptor(rng, hardware):
    """The walk and the padding of a descriptor that the hardware can hold. Its dimensions often adjoin."""

    def up_to(most):
        return rng.choice([most, rng.randint(1, most), rng.randint(1, min(most, 12))])

    def step():
        adjoining = dims[0][0] * dims[0][1] if dims else 1
        return adjoining if adjoining <= hardware.step and rng.random() < 0.6 else up_to(hardware.step)

    dims, padding, room = [], [], hardware.length
    count, pads = rng.randint(1, hardware.dimensions), hardware.padding if rng.random() < 0.5 else ()
    for level in range(count):
        padded = level < len(pads) and room > 2 * pads[level] and rng.random() < 0.5
        pad = (up_to(pads[level]), up_to(pads[level]) - 1) if padded else (0, 0)
        size = up_to(min(room - sum(pad), hardware.wrap if padded or level < count - 1 else 10**6))
        dims.insert(0, (size, step()))
        padding.insert(0, pad)
        room //= size + sum(pad)
    iterations = up_to(hardware.iterations)
    outer = (up_to(hardware.repeats // iterations), 0), (iterations, step())
    return (*outer, *dims), ((0, 0), (0, 0), *padding)


@every_tile
def test_what_one_descriptor_can_hold_is_never_split(preset, kind):
    (limits, hardware), rng = tile(preset, kind), random.Random(preset + kind)
    for _ in range(50):
        dims, padding = random_descriptor(rng, hardware)
        narrow = rng.choice([1, 2, 4])
        in_elements = (*((size, step * narrow) for size, step in dims), (narrow, 1))
        chain = encode(in_elements, WORD // narrow, limits, (*padding, (0, 0)))
        assert (chain.size, chain.reason) == (1, ""), (dims, padding)
        assert_within(chain, hardware)


@pytest.mark.parametrize(
    ("kind", "dims", "itemsize", "padding", "text"),
    [
        ("shim", [(512, 512), (512, 1)], 2, [], "+0 length 131072"),
        ("shim", [(32, 128), (32, 1)], 2, [], "+0 length 512, <32, 64> <16, 1>"),
        ("shim", [(8, 0), (64, 1)], 4, [], "+0 length 64, repeat 8"),
        ("shim", [(1, -7), (4, 1)], 1, [], "+0 length 1"),
        ("core", [(16384, 1)], 4, [], "+0 length 8192, iterate <2, 8192>"),
        ("core", [(16411, 1)], 4, [], "+0 length 16383; +16383 length 28"),
        ("memtile", [(4, 6), (6, 1)], 4, [(0, 0), (0, 2)], "+0 length 32, <4, 6> <6, 1>, pad 0+0 0+2"),
        ("memtile", [(4, 2), (2, 1)], 2, [(1, 0), (0, 0)], "+0 length 5, pad 1+0"),
        ("memtile", [(2048, 1)], 4, [(0, 512)], "+0 length 2560, <4, 512> <512, 1>, pad 0+1 0+0"),
    ],
)
def test_known_encodings(kind, dims, itemsize, padding, text):
    assert str(encode(tuple(dims), itemsize, tile("npu1", kind)[0], tuple(padding))) == text


@pytest.mark.parametrize(
    ("preset", "kind", "dims", "count", "reason"),
    [
        ("npu1", "shim", [(3, 2_000_000), (8, 1)], 3, "a step of 2000000 words is outside 1 to 1048576"),
        ("npu1", "shim", [(3, -8), (8, 1)], 3, "a step of -8 words"),
        ("npu1", "shim", [(3, 8), (5, 0), (8, 1)], 3, "only the outermost dimension can have stride 0"),
        ("npu1", "shim", [(512, 0), (8, 1)], 2, "at most 256 times, and this needs 512"),
        ("npu1", "core", [(2, 999), (2, 99), (2, 30), (2, 9), (2, 1)], 2, "do not fit 3 dimensions"),
        ("npu1", "memtile", [(131101, 1)], 2, "a run of 131101 words is longer than 131071"),
        ("xcvc1902", "shim", [(3, 8), (4, 1)], 3, "one contiguous run"),
        ("xcvc1902", "core", [(3, 0), (4, 1)], 3, "a task cannot repeat"),
    ],
)
def test_a_split_says_which_limit_it_met(preset, kind, dims, count, reason):
    chain = encode(tuple(dims), 4, tile(preset, kind)[0])
    assert chain.size == len(unrolled(chain)) == count
    assert reason in chain.reason


@pytest.mark.parametrize(
    ("preset", "kind", "dims", "itemsize", "padding", "reason"),
    [
        ("npu1", "shim", [(8, 1), (8, 8)], 2, [], "each contiguous run is 2 bytes.*words of 4 bytes"),
        ("npu1", "core", [(8, 6), (4, 1)], 1, [], "a stride is 6 bytes"),
        ("npu1", "shim", [(8, 1)], 4, [(1, 1)], "only a memtile pads"),
        ("npu1", "memtile", [(8, 1)], 2, [(1, 1)], "the padding is 2 bytes"),
        ("npu1", "memtile", [(7, 1)], 4, [(0, 64)], "padding of dimension D0.* is 64, outside 0 to 63"),
        ("npu1", "memtile", [(7, 1)], 4, [(-1, 0)], "cannot be negative"),
        ("npu1", "memtile", [(0, 1)], 4, [(1, 0)], "needs data"),
        (
            "npu1",
            "memtile",
            [(2, 99), (2, 30), (2, 9), (2, 1)],
            4,
            [(1, 0), *[(0, 0)] * 3],
            "spans 4.* limit is 3",
        ),
        ("npu1", "memtile", [(1000, 1000), (999, 1)], 4, [(1, 0), (0, 0)], "999999 words, over 131071"),
        ("xcvc1902", "shim", [(3, 10), (4, 1)], 4, [], "40 bytes apart.*multiple of 16"),
    ],
)
def test_an_impossible_pattern_gets_the_number_the_limit_and_a_way_out(
    preset, kind, dims, itemsize, padding, reason
):
    with pytest.raises(EncodingError, match=reason) as caught:
        encode(tuple(dims), itemsize, tile(preset, kind)[0], tuple(padding))
    assert caught.value.args[1]


def test_an_empty_pattern_takes_no_descriptor():
    chain = encode(((4, 8), (0, 1)), 4, tile("npu1", "core")[0])
    assert (chain.size, chain.size_bytes, Layout.of_descriptors(chain).size_bytes) == (0, 0, 0)


def test_a_mistaken_size_is_not_unrolled():
    for kind, stride in itertools.product(AIE2, (0, 1)):
        assert encode(((10**18 + 3, stride),), 4, tile("npu1", kind)[0]).size_bytes == 4 * (10**18 + 3)
