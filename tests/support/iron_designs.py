"""Small IRON designs, and a way to dispatch one several times."""

import linecache

import numpy as np

import herdsim
from herdsim.simulator.dispatch import LoadedDesign

with herdsim.serving_air():
    from aie.helpers.taplib import TensorAccessPattern
    from aie.iron import Buffer, ObjectFifo, Program, Runtime, Worker, WorkerRuntimeBarrier
    from aie.iron.controlflow import range_
    from aie.iron.device import NPU2, NPU2Col1, Tile
    from aie.iron.placers import SequentialPlacer

__all__ = ["Buffer", "NPU2Col1", "SequentialPlacer", "TensorAccessPattern", "Tile", "WorkerRuntimeBarrier"]

N = 16


def words(*shape):
    return np.ndarray[shape, np.dtype[np.int32]]


def counting(count):
    return np.arange(1, count + 1, dtype=np.int32)


def fifo(name, size=N, **options):
    return ObjectFifo(words(size), name=name, **options)


def add(*terms, size=N):
    """The last object becomes the sum of the others."""
    for i in range_(size):
        terms[-1][i] = sum((term[i] for term in terms[1:-1]), terms[0][i])


def adder(*ends, size=N):
    """A worker's function: one object of each input, added into one of the last fifo."""
    add(*[end.acquire(1) for end in ends], size=size)
    for end in ends:
        end.release(1)


def compiled(workers, sizes, sequence, device=NPU2, **options):
    """`sequence` gets the runtime, and a host buffer of each size."""
    runtime = Runtime()
    with runtime.sequence(*map(words, sizes)) as buffers:
        runtime.start(*workers)
        sequence(runtime, *(buffers if len(sizes) > 1 else [buffers]))
    return herdsim.compile(
        Program(device(), runtime).resolve_program(**options), device=device.__name__[:4].lower()
    )


def through(workers, source, sink, sent, taken=None, **options):
    """A design with one fill and one drain."""

    def sequence(runtime, a, b):
        runtime.fill(source.prod(), a)
        runtime.drain(sink.cons(), b, wait=True)

    return compiled(workers, (sent, taken or sent), sequence, **options)


def copier(sent, taken=None, body=adder, **options):
    """One worker between the fifos `in` and `out`."""
    source, sink = fifo("in"), fifo("out")
    return through([Worker(body, [source.cons(), sink.prod()], **options)], source, sink, sent, taken)


def dispatches(program, *inputs, **options):
    """The results of one loaded design, which is given each of the arrays as its first argument in turn."""
    design = LoadedDesign(program, **options)
    try:
        return [design.dispatch(entry if isinstance(entry, list) else [entry]) for entry in inputs]
    finally:
        design.unload()


def warnings(result):
    return [found for found in result.diagnostics if found.severity != "note"]


def output(program, data):
    """The last argument after one dispatch, which must give no warning."""
    (result,) = dispatches(program, data)
    assert warnings(result) == []
    return result.arguments[-1]


def source_line(location):
    """The text of the line that a diagnostic names."""
    return linecache.getline(location.file, location.line).strip()
