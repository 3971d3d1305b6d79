"""Random tiled designs, with their inputs and the values that they should give."""

import numpy as np
from hypothesis import strategies as st

from support.air_text import (
    add,
    alloc,
    dealloc,
    dma,
    function,
    get,
    herd,
    i32,
    l1,
    l2,
    launch,
    loop,
    put,
    segment,
)

designs = st.fixed_dictionaries(
    {
        "shape": st.tuples(st.integers(1, 4), st.integers(1, 3)),
        "points": st.integers(1, 6),
        "outer": st.integers(1, 3),
        "inner": st.integers(1, 3),
        "width": st.sampled_from([4, 32, 160]),
        "route": st.sampled_from(["direct", "staged", "staged by columns", "channel"]),
        "allocated_in_loop": st.booleans(),
        "accumulates": st.booleans(),
    }
)


def write(shape, points, outer, inner, width, route, allocated_in_loop, accumulates):
    """Core (x, y) adds row x of `a` to row y of `b`, tile by tile, and may keep a running sum of the tiles."""
    (columns, rows), tile, span = shape, l1(width), inner * width
    length = points * outer * span
    a, b, c = i32(columns, length), i32(rows, length), i32(columns, rows, length)
    by_columns = route == "staged by columns"
    stage = l2(inner, columns * width) if by_columns else l2(columns, span)
    at = f"affine.apply affine_map<()[p, o, i] -> (p * {outer * span} + o * {span} + i * {width})>()"
    fetch = {
        "direct": dma("%p", tile, f"%a[%x, %at] [1, {width}] [{length}, 1]", a),
        "staged": dma("%p", tile, f"%stage[%x, %i, 0] [1, 1, {width}] [{span}, {width}, 1]", stage),
        "staged by columns": dma(
            "%p", tile, f"%stage[%i, %x, 0] [1, 1, {width}] [{columns * width}, {width}, 1]", stage
        ),
        "channel": get("feed[%x, %y]", "%p", tile),
    }[route]
    allocs, frees = ("".join(op(name, tile) for name in "pqr") for op in (alloc, dealloc))
    trip = (
        f"%at = {at}[%point, %o, %i]\n"
        + fetch
        + dma("%q", tile, f"%b[%y, %at] [1, {width}] [{length}, 1]", b)
    )
    trip += add("r", "p", "q", tile) + add("sum", "sum", "r", tile) * accumulates
    trip += dma(
        f"%c[%x, %y, %at] [1, 1, {width}] [{rows * length}, {length}, 1]",
        c,
        "%sum" if accumulates else "%r",
        tile,
    )
    core = (
        loop("i", inner, allocs + trip + frees)
        if allocated_in_loop
        else allocs + loop("i", inner, trip) + frees
    )
    core = (
        alloc("sum", tile)
        + f"%zero = arith.constant 0 : i32\nlinalg.fill ins(%zero : i32) outs(%sum : {tile})\n"
        + core
    )
    buffers = {"a": a, "b": b, "c": c}
    body = herd(core, shape, point="index", o="index", stage=stage, **buffers)
    if route == "channel":
        body += "".join(
            put(f"feed[%c{x}, %c0]", f"%stage[{x}, 0] [1, {span}] [{span}, 1]", stage) for x in range(columns)
        )
    walk = f"[0, 0, %from] [{inner}, {columns}, {width}] [{width}, {length}, 1]"
    walk = walk if by_columns else f"[0, %from] [{columns}, {span}] [{length}, 1]"
    body = (
        f"%from = {at}[%point, %o, %c0]\n" + dma("%stage", stage, f"%a{walk}", a) * (route != "direct") + body
    )
    body = alloc("stage", stage) + loop("o", outer, body) + dealloc("stage", stage)
    channel = f"air.channel @feed [{columns}, 1] {{broadcast_shape = [{columns}, {rows}]}}"
    text = function(launch(segment(body, point="index", **buffers), points, **buffers), channel, **buffers)

    rng = np.random.default_rng(0)
    x, y = (rng.integers(-99, 99, (n, length), dtype=np.int32) for n in shape)
    tiles = (x[:, None] + y[None]).reshape(columns, rows, -1, inner, width)
    return text, (x, y), (tiles.cumsum(axis=3) if accumulates else tiles).reshape(columns, rows, length)
