"""IRON designs with one planted fault each: iron_faults.py FAULT SIZE [mended]. See air_faults.py."""

import sys

import aie.iron as iron
import numpy as np
from aie.helpers.taplib import TensorAccessPattern
from aie.iron import Kernel, ObjectFifo, Program, Runtime, TaskGroup, Worker
from aie.iron.controlflow import range_

import herdsim

fault, size, mended = sys.argv[1], int(sys.argv[2]), sys.argv[3:] == ["mended"]
TILE = 1024


def array_of(count):
    return np.ndarray[(count,), np.dtype[np.int32]]


@herdsim.kernel(cycles=lambda a, c, cycles: cycles, reads=(0,), writes=(1,))
def work(a, c, cycles):
    c[...] = a


def design(tiles, sequence=None, *, cores=1, cycles=(500,), depth=2, held=None, body=None, width=None):
    """Each core copies `tiles` tiles, and takes each of `cycles` in turn for one."""
    tile, total = array_of(TILE), cores * tiles * TILE
    inputs = [ObjectFifo(tile, depth=depth, name=f"in{n}") for n in range(cores)]  # fault: depth_one bursts
    outputs = [ObjectFifo(tile, depth=depth, name=f"out{n}") for n in range(cores)]  # fault: depth_one bursts
    kernel = Kernel("work", "work.o", [tile, tile, np.int32])

    def copy(given, made, kernel):
        for cost in cycles:
            a, c = given.acquire(1), made.acquire(1)
            body(a, c) if body else kernel(a, c, cost)
            given.release(1)
            made.release(1)

    def whole(a, c, inputs, outputs):
        for core in range(cores):
            share = run(total, core * tiles * TILE, tiles * TILE)
            inputs[core].prod().fill(a, share)  # fault: one_stream
            outputs[core].cons().drain(c, share, wait=True)  # fault: one_stream

    workers = [
        Worker(copy, [given.cons(depth=held), made.prod(depth=held), kernel])
        for given, made in zip(inputs, outputs, strict=True)
    ]
    runtime = Runtime(lambda a, c: (sequence or whole)(a, c, inputs, outputs), [array_of(width or total)] * 2)
    return Program(iron.get_current_device(), runtime, workers).resolve_program()


def run(total, start, length, repeats=1):
    return TensorAccessPattern((1, total), start, [repeats, 1, 1, length], [0, 0, 0, 1])


def tuned():
    return design(size * 64, cores=8)


def depth_one():
    return design(size * 128, depth=2 if mended else 1, cycles=(700,))


def bursts():
    """One tile in four is slow, and the others wait for the stream."""
    return design(size * 256, cycles=(1800, 50, 50, 50), held=4 if mended else None)


def one_stream():
    return design(size * 256 // (1 + mended), cores=1 + mended, cycles=(50,))


def early_wait():
    rounds, length = size * 16, 16 * TILE

    def sequence(a, c, inputs, outputs):
        running = None
        for start in range(0, rounds * length, length):
            group, part = TaskGroup(), run(rounds * length, start, length)
            inputs[0].prod().fill(a, part, group=group)
            outputs[0].cons().drain(c, part, wait=True, group=group)  # fault: early_wait
            if not mended:
                group.finish()
            elif running:
                running.finish()
            running = group
        if mended:
            running.finish()

    return design(rounds * 16, sequence, cycles=(700,))


def many_tasks():
    """A task for each tile, where one strided task would do."""
    tiles, cores = 7, 2 + 2 * size
    total = cores * tiles * TILE

    def sequence(a, c, inputs, outputs):
        for core in range(cores):
            outputs[core].cons().drain(c, run(total, core * tiles * TILE, tiles * TILE), wait=True)
        length = tiles * TILE if mended else TILE
        for start in range(0, tiles * TILE, length):
            for core in range(cores):
                part = run(total, core * tiles * TILE + start, length)
                inputs[core].prod().fill(a, part)  # fault: many_tasks

    return design(tiles, sequence, cores=cores)


def aliasing():
    """Each core walks down its own band of columns, 128 bytes wide."""
    rows, stride = size * 512, 4096 + 16 * mended

    def sequence(a, c, inputs, outputs):
        for core in range(8):
            sizes, strides = [1, 8, rows // 2, 32], [0, 32, stride, 1]
            start = core % 2 * rows // 2 * stride + core // 2 * 1024
            band = TensorAccessPattern((rows, stride), start, sizes, strides)
            inputs[core].prod().fill(a, band)  # fault: aliasing
            outputs[core].cons().drain(c, run(rows * stride, core * rows * 128, rows * 128), wait=True)

    return design(rows // 8, sequence, cores=8, cycles=(50,), width=rows * stride)


def rolled_loop():
    """Scalar code that cannot be vectorised, since it gathers."""

    def body(a, c):
        for i in range_(0, TILE // 2, 4 if mended else 1):  # fault: rolled_loop
            for at in [i, *(i + more for more in (1, 2, 3) if mended)]:
                c[at] = a[at * 2] * 3 + 1

    return design(size * 32, body=body)


module = globals()[fault]()
