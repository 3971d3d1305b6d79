"""Random AIR designs with long loops or many launch points, some of them faulty."""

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
from support.devices import round_device

DESIGNS = {
    "shape": [(1, 1), (2, 1), (4, 1), (2, 2)],
    "size": [(1, 60), (1, 97), (9, 1), (8, 3), (6, 40)],
    "width": [8, 64, 200],
    "route": ["direct", "direct", "strided", "staged", "halves", "one put"],
    "work": ["add", "sum", "stale sum", "index", "divide", "slot", "unwritten", "carried"],
    "allocated_in_loop": [False, True],
    "gap": [0, 0, 0, 4],
}
DEVICES = {
    "streams": {"hop_cycles": [0, 4], "lock_cycles": [0, 3]},
    "control": {"push_cycles": [0, 90], "read_start_cycles": [0, 50]},
    "dram": {"read_bytes_per_cycle": [1000, 8]},
}


def pick(rng, choices):
    if isinstance(choices, dict):
        return {key: pick(rng, value) for key, value in choices.items()}
    return rng.choice(choices)


def random_design(rng):
    """The text of a design, and a device for it."""
    return write(**pick(rng, DESIGNS)), round_device(**pick(rng, DEVICES))


def _work(kind, tile, width):
    """Makes `r` from `p`. `kept` and `wide` outlive a trip."""

    def each(formula):
        return loop(
            "e", width, f"%v = memref.load %p[%e] : {tile}\n{formula}\nmemref.store %w, %r[%e] : {tile}\n"
        )

    index = "%n = arith.index_cast %at : index to i32\n%w = arith.addi %v, %n : i32"
    slot = f"%s = arith.remui %i, %c2 : index\n%w = memref.load %wide[%s, %e] : {l1(2, width)}\n"
    running = add("kept", "kept", "p", tile) + add("r", "kept", "p", tile)
    carried = f"%first = memref.load %p[%c0] : {tile}\n"
    return {
        "add": add("r", "p", "p", tile),
        "sum": running,
        "stale sum": running,
        "index": each(index),
        "divide": each("%k = arith.constant 840 : i32\n%w = arith.divsi %k, %v : i32"),
        "slot": each(f"{slot}memref.store %v, %wide[%s, %e] : {l1(2, width)}"),
        "unwritten": f"%v = memref.load %p[%c0] : {tile}\nmemref.store %v, %r[%c1] : {tile}\n",
        "carried": carried + "MOVE" + each("%w = arith.addi %v, %first : i32"),
    }[kind]


def write(shape, size, width, route, work, allocated_in_loop, gap):
    """Each core works through its column's row of `a`, tile by tile. `size` is the launch points and their trips."""
    (columns, rows), (points, trips), tile, half = shape, size, l1(width), width // 2
    length, out = points * trips * width, points * trips * (width + gap)
    a, c, stage = i32(columns, 2 * length), i32(columns, rows, out), l2(columns, width)
    at = f"affine.apply affine_map<()[p, i] -> ((p * {trips} + i) * {width})>()"
    fetch = {
        "direct": dma("%p", tile, f"%a[%x, %at] [1, {width}] [{2 * length}, 1]", a),
        "strided": dma("%p", tile, f"%a[%x, 0, %at] [1, 2, {half}] [{2 * length}, {length}, 1]", a),
        "halves": "".join(get("feed[%x, %y]", f"%p[{start}] [{half}] [1]", tile) for start in (half, 0)),
    }.get(route, get("feed[%x, %y]", "%p", tile))
    code = _work(work, tile, width)
    trip = f"%at = {at}[%point, %i]\n" + fetch + code.replace("MOVE", fetch * (route == "direct"))
    trip += f"%to = affine.apply affine_map<()[p, i] -> ((p * {trips} + i) * {width + gap})>()[%point, %i]\n"
    trip += dma(f"%c[%x, %y, %to] [1, 1, {width}] [{rows * out}, {out}, 1]", c, "%r", tile)
    allocs, frees = ("".join(op(name, tile) for name in "pr") for op in (alloc, dealloc))
    core = alloc("kept", tile) + alloc("wide", l1(2, width)) + "%zero = arith.constant 0 : i32\n"
    core += f"linalg.fill ins(%zero : i32) outs(%kept : {tile})\n" * (work == "sum")
    core += f"linalg.fill ins(%zero : i32) outs(%wide : {l1(2, width)})\n" * (work == "slot")
    core += (
        loop("i", trips, allocs + trip + frees)
        if allocated_in_loop
        else allocs + loop("i", trips, trip) + frees
    )
    body = herd(core, shape, point="index", a=a, c=c)
    if route in ("staged", "halves"):
        feed = f"%from = {at}[%point, %j]\n"
        feed += dma("%stage", stage, f"%a[0, %from] [{columns}, {width}] [{2 * length}, 1]", a)
        feed += "".join(
            put(f"feed[%c{x}, %c0]", f"%stage[{x}, 0] [1, {width}] [{width}, 1]", stage)
            for x in range(columns)
        )
        body += alloc("stage", stage) + loop("j", trips, feed) + dealloc("stage", stage)
    body = segment(body, point="index", a=a, c=c)
    if route == "one put":
        walk = f"[1, {trips * width}] [{2 * length}, 1]"
        puts = (put(f"feed[%c{x}, %c0]", f"%a[{x}, %from] {walk}", a) for x in range(columns))
        body = f"%from = {at}[%point, %c0]\n" + "".join(puts) + body
    channel = f"air.channel @feed [{columns}, 1] {{broadcast_shape = [{columns}, {rows}]}}"
    return function(launch(body, points, a=a, c=c), channel, a=a, c=c)
