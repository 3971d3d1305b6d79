"""A stream that sleeps through the gets which cannot free it equals one that looks again at each."""

import random

import numpy as np

import herdsim
from herdsim.simulator.engine.streams import StreamProcess
from support.air_text import add, alloc, dma, function, get, herd, i32, l1, launch, put, segment
from support.twins import difference, outcome

LENGTH = 1024


def pieces(rng):
    """Starts and sizes. Some fit a receiver's FIFO, and some do not."""
    starts = sorted({0, *(32 * rng.randrange(LENGTH // 32) for _ in range(rng.randrange(9)))})
    return [(start, stop - start) for start, stop in zip(starts, [*starts[1:], LENGTH], strict=True)]


def uneven_broadcast(rng, cores):
    """Each core takes the stream in its own pieces, and is busy with each for its own time."""
    flat, rows, tile = i32(LENGTH), i32(cores, LENGTH), l1(LENGTH)
    body = alloc("p", tile) + alloc("q", tile)
    for core in range(cores):
        steps = "".join(
            get("fan[%x, %y]", f"%p[0] [{size}] [1]", tile)
            + add("q", "p", "p", tile) * rng.randrange(4)
            + dma(f"%b[%x, {start}] [1, {size}] [{LENGTH}, 1]", rows, f"%p[0] [{size}] [1]", tile)
            for start, size in pieces(rng)
        )
        body += f"%is{core} = arith.cmpi eq, %x, %c{core} : index\nscf.if %is{core} {{\n{steps}}}\n"
    puts = "".join(put("fan", f"%a[{start}] [{size}] [1]", flat) for start, size in pieces(rng))
    inside = launch(puts + segment(herd(body, (cores, 1), b=rows), b=rows), a=flat, b=rows)
    return function(inside, f"air.channel @fan [1, 1] {{broadcast_shape = [{cores}, 1]}}", a=flat, b=rows)


def test_a_broadcast_goes_on_in_the_cycle_that_it_can(monkeypatch):
    data, build = np.arange(LENGTH, dtype=np.int32), StreamProcess.__init__

    def always_looking(stream, *arguments):
        build(stream, *arguments)
        stream.get_queues = []

    for seed in range(25):
        program = herdsim.compile(uneven_broadcast(random.Random(seed), 2 + seed % 3))
        result = herdsim.run(program, data)
        with monkeypatch.context() as patch:
            patch.setattr(StreamProcess, "__init__", always_looking)
            assert difference(outcome(result), outcome(herdsim.run(program, data))) is None, seed
        assert (result.arguments[1] == data).all()
