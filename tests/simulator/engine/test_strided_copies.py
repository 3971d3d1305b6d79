"""Strided copies from MLIR text to data, against an index-by-index reference."""

import itertools
import math
import random
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import herdsim
from herdsim.simulator.engine.layout import Layout
from support.air_text import alloc, function, get, i32, l2, launch, loop, put, segment

LEVELS = {"L3": "", "L2": ", 1", "L1": ", 2"}
LENGTH = 2048


def addresses(offsets, sizes, strides):
    return [
        sum((offset + i) * stride for offset, i, stride in zip(offsets, index, strides, strict=True))
        for index in itertools.product(*map(range, sizes))
    ]


def random_pattern(rng, sizes, grain):
    """Offsets, sizes and strides that stay in the buffer. The last dimension of narrow elements is whole words."""
    while True:
        strides = [grain * rng.choice([0, 1, 1, 2, 3, 4, 7, 16, 33, 64, -1, -5]) for _ in sizes]
        offsets = [
            rng.randint(0, 3) if s >= 0 else rng.randint(-2, 0) - n + 1
            for n, s in zip(sizes, strides, strict=True)
        ]
        if grain > 1:
            strides[-1], offsets[-1] = 1, grain * rng.randint(0, 3)
        if max(addresses(offsets, sizes, strides)) < LENGTH:
            return offsets, sizes, strides


def regrouped(rng, factors, rank, grain):
    sizes = [1] * rank
    for position, factor in enumerate(rng.sample(factors, len(factors))):
        sizes[position if position < rank else rng.randrange(rank)] *= factor
    sizes[-1] *= grain
    return sizes


def copy_program(route, dtype, source, destination):
    """Both buffers are filled from the host, and the destination is read back whole."""
    host = f"memref<{LENGTH}x{dtype}>"
    types = [f"memref<{LENGTH}x{dtype}{LEVELS[level]}>" for level in route]
    outer, inner, names = [], [], []
    for argument, level, memref in zip("ab", route, types, strict=True):
        names.append(f"%{argument}" if level == "L3" else f"%{argument}_{level}")
        if level != "L3":
            (outer if level == "L2" else inner).append(f"{names[-1]} = memref.alloc() : {memref}")
            inner.append(f"air.dma_memcpy_nd ({names[-1]}[] [] [], %{argument}[] [] []) : ({memref}, {host})")
    sides = [
        f"{name}{' '.join(map(str, pattern))}"
        for name, pattern in zip(names, (source, destination), strict=True)
    ]
    inner.append(f"air.dma_memcpy_nd ({sides[1]}, {sides[0]}) : ({types[1]}, {types[0]})")
    if route[1] != "L3":
        inner.append(f"air.dma_memcpy_nd (%b[] [] [], {names[1]}[] [] []) : ({host}, {types[1]})")
    passed = {"%a": host, "%b": host} | {
        n: t for n, t, level in zip(names, types, route, strict=True) if level == "L2"
    }
    if "L1" in route:
        arguments = f"args({', '.join(f'{name}={name}' for name in passed)}) : {', '.join(passed.values())}"
        inner = [f"air.herd @herd tile (%x, %y) in (%w=%one, %h=%one) {arguments} {{", *inner, "}"]
    body = "\n".join([*outer, *inner])
    return f"""
    func.func @main(%in: {host}, %out: {host}) {{
      air.launch () in () args(%la=%in, %lb=%out) : {host}, {host} {{
        air.segment @segment args(%a=%la, %b=%lb) : {host}, {host} {{
          %one = arith.constant 1 : index
          {body}
        }}
      }}
      return
    }}"""


@pytest.mark.parametrize("route", list(itertools.product(LEVELS, repeat=2)), ids="->".join)
@pytest.mark.parametrize("rank", range(1, 7))
def test_a_strided_copy_moves_each_element_to_its_place(route, rank):
    rng = random.Random(f"{route} {rank}")
    for width, device in zip((4, 2, 1, 8), itertools.cycle(["npu1", "npu2", "xcve2802"])):
        grain, factors = (
            max(1, 4 // width),
            [rng.choice([2, 2, 3, 5] if rank < 5 else [2, 2, 3]) for _ in range(rank)],
        )
        source, destination = (
            random_pattern(rng, regrouped(rng, factors, n, grain), grain) for n in (rank, rng.randint(1, 6))
        )
        assert math.prod(source[1]) == math.prod(destination[1])
        a, b = np.random.default_rng(rank).integers(0, 256, (2, LENGTH * width), np.uint8).view(f"i{width}")
        expected = b.copy()
        for read, written in zip(addresses(*source), addresses(*destination), strict=True):
            expected[written] = a[read]
        text = copy_program(route, f"i{8 * width}", source, destination)
        result = herdsim.run(herdsim.compile(text, device=device), a, b)
        assert np.array_equal(result.arguments[1], expected), text
        assert np.array_equal(result.arguments[0], a)
        assert {d.code for d in result.diagnostics if d.severity != "note"} <= {"channel-limit"}, text


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data())
def test_a_part_of_a_walk_is_that_part_of_the_whole(data):
    sizes = data.draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    dims = tuple((size, data.draw(st.integers(0, 5))) for size in sizes)
    pads = st.tuples(st.integers(0, 1), st.integers(0, 1))
    layout = Layout(dims, tuple(data.draw(pads) for _ in dims) if data.draw(st.booleans()) else ())
    view = layout.view(np.arange(1, 99, dtype=np.uint8), 0)
    start = data.draw(st.integers(0, layout.size_bytes - 1))
    stop = data.draw(st.integers(start + 1, layout.size_bytes))
    assert np.array_equal(layout.gather_part(view, start, stop), layout.gather(view)[start:stop])


def test_a_put_and_a_get_that_repeat_are_never_built_whole():
    """Each is 64 MiB long, and the last pass of the get is what stays."""
    flat, again = i32(4096), "[0, 0] [4096, 4096] [0, 1]"
    stage = alloc("s", l2(4096)) + loop("i", 4096, get("in", "%s", l2(4096)) + put("out", "%s", l2(4096)))
    body = put("in", f"%a{again}", flat) + segment(stage) + get("out", f"%b{again}", flat)
    channels = "air.channel @in [1]\nair.channel @out [1]"
    program = herdsim.compile(function(launch(body, a=flat, b=flat), channels, a=flat, b=flat))
    tracemalloc.start()
    try:
        result = herdsim.run(program, np.arange(4096, dtype=np.int32))
        assert tracemalloc.get_traced_memory()[1] < 24 << 20
    finally:
        tracemalloc.stop()
    assert result.arguments[1].tolist() == list(range(4096))
