"""Small IRON designs for tests, built through the names that a script imports."""

import importlib
import textwrap
from contextlib import contextmanager

import numpy as np

import herdsim
from herdsim.session import Session
from herdsim.simulator.device.load import load_device
from herdsim.simulator.kernels import registry_scope

HEADER = """
import numpy as np
import aie.iron as iron
from aie.iron import *
from aie.iron.controlflow import range_

def ints(*shape):
    return np.ndarray[shape, np.dtype[np.int32]]
"""


@contextmanager
def iron_session(device="npu2", **options):
    with Session(load_device(device), **options).opened() as session, registry_scope():
        yield session


def served(name):
    return importlib.import_module(f"aie.{name}")


def ints(*shape):
    return np.ndarray[shape, np.dtype[np.int32]]


def script(folder, text, name="design.py"):
    """A script with the usual imports, and a function that finds the number of a line by its text."""
    path, whole = folder / name, HEADER + textwrap.dedent(text)
    path.write_text(whole)
    return path, lambda words: next(n for n, line in enumerate(whole.splitlines(), 1) if words in line)


def one_worker(body, given, made, *extra, size=None, depth=2):
    """A module whose worker calls `body(object in, object out, *extra)`. The host's buffers have the type `size`."""
    iron = served("iron")
    source, sink = iron.ObjectFifo(given, depth), iron.ObjectFifo(made, depth)

    def work(inputs, outputs, *extra):
        body(inputs.acquire(1), outputs.acquire(1), *extra)
        inputs.release(1)
        outputs.release(1)

    def sequence(a, b):
        source.prod().fill(a)
        sink.cons().drain(b, wait=True)

    worker = iron.Worker(work, [source.cons(), sink.prod(), *extra])
    runtime = iron.Runtime(sequence, [size or given, size or made])
    return iron.Program(iron.get_current_device(), runtime, [worker]).resolve_program()


def output_of(module, *inputs):
    """The last argument after one dispatch, which must give no warning."""
    result = herdsim.run(module, *(np.asarray(values, np.int32) for values in inputs))
    assert [str(found) for found in result.diagnostics if found.severity != "note"] == []
    return result.arguments[-1].tolist()
