"""Small runs for the tests of plots, traces and pages."""

import herdsim
from herdsim.simulator.program.model import walk
from support import air_text as air
from support.devices import round_device

HOSTILE = """$a_{ </script><img src=x onerror="window.hacked=1"> & $b\\ \x07"""


def doubling(trips=4, cores=(1, 1), points=None, elements=64):
    """Each core loads `source`, doubles it into `twice` and stores that, on each trip."""
    tile, whole = air.l1(elements), air.i32(cores[0], cores[1], elements)
    row = f"[%x, %y, 0] [1, 1, {elements}] [{cores[1] * elements}, {elements}, 1]"
    trip = (
        air.alloc("source", tile)
        + air.alloc("twice", tile)
        + air.dma("%source", tile, f"%a{row}", whole)
        + air.add("twice", "source", "source", tile)
        + air.dma(f"%b{row}", whole, "%twice", tile)
        + air.dealloc("source", tile)
        + air.dealloc("twice", tile)
    )
    both = {"a": whole, "b": whole}
    herd = air.herd(air.loop("trip", trips, trip), cores, **both)
    return air.function(air.launch(air.segment(herd, **both), points, **both), **both)


def chain(sizes):
    """Each L1 buffer in turn is filled from `a`, copied to `b` and freed. One L2 buffer of 512 bytes is filled."""
    whole = air.i32(max(128, *sizes))
    both, steps = {"a": whole, "b": whole}, ""
    for number, size in enumerate(sizes):
        name, tile, part = f"step{number}", air.l1(size), f"[0] [{size}] [1]"
        steps += air.alloc(name, tile) + air.dma(f"%{name}", tile, f"%a{part}", whole)
        steps += air.dma(f"%b{part}", whole, f"%{name}", tile) + air.dealloc(name, tile)
    staged = air.alloc("staged", air.l2(128)) + air.dma("%staged", air.l2(128), "%a[0] [128] [1]", whole)
    return air.in_segment(staged + air.herd(steps, **both), **both)


def launches(count, trips=4, only=None, rounds=1):
    """Launches one after another, each with larger buffers. The odd ones compute, and the others only copy."""
    whole, body = air.i32(64 * count), ""
    both = {"a": whole, "b": whole}
    for n in range(count) if only is None else [only]:
        tile, part, into, out = air.l1(64 * (n + 1)), f"[0] [{64 * (n + 1)}] [1]", f"in{n}", f"out{n}"
        trip = air.alloc(into, tile) + air.dma(f"%{into}", tile, f"%a{part}", whole)
        trip += (air.alloc(out, tile) + air.add(out, into, into, tile)) * (n % 2)
        trip += air.dma(f"%b{part}", whole, f"%{out if n % 2 else into}", tile) + air.dealloc(into, tile)
        herd = air.herd(air.loop("trip", trips, trip + air.dealloc(out, tile) * (n % 2)), **both)
        body += air.launch(air.segment(herd, name=f"stage{n}", **both), **both)
    return air.function(air.loop("round", rounds, body) if rounds > 1 else body, **both)


def broadcast():
    """One put goes to two cores."""
    tile = air.l1(64)
    cores = air.herd(air.alloc("copy", tile) + air.get("fan[%x, %y]", "%copy", tile), (2, 1))
    body = air.launch(air.put("fan", "%a", air.i32(64)) + air.segment(cores), a=air.i32(64))
    return air.function(body, "air.channel @fan [1, 1] {broadcast_shape = [2, 1]}", a=air.i32(64))


def starved():
    """The core wants three chunks, and two arrive."""
    tile = air.l1(64)
    trip = air.alloc("chunk", tile) + air.get("feed", "%chunk", tile) + air.put("drain", "%chunk", tile)
    cores = air.segment(air.herd(air.loop("trip", 3, trip + air.dealloc("chunk", tile))))
    both = {"a": air.i32(128), "b": air.i32(192)}
    body = air.launch(air.put("feed", "%a", both["a"]) + cores + air.get("drain", "%b", both["b"]), **both)
    return air.function(body, "air.channel @feed [1]\nair.channel @drain [1]", **both)


def run_text(text, *, timing_only=False, device=None, **options):
    return herdsim.run(
        herdsim.compile(text, device=device or round_device(), **options), timing_only=timing_only
    )


def hostile_run():
    """Every name that a user can choose is markup, mathematics and a control character."""
    program = herdsim.compile(doubling(), device=round_device(name=HOSTILE))
    program.name = HOSTILE
    for buffer in program.buffers:
        buffer.name += HOSTILE
    for instruction in walk(program.body):
        if hasattr(instruction, "name"):
            instruction.name = HOSTILE
    result = herdsim.run(program)
    result.diagnostics = (herdsim.Diagnostic("warning", "race", HOSTILE, program.location, (), HOSTILE),)
    return result
