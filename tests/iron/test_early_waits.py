"""A `wait=True` in no group takes effect at the end of the sequence, unless the sequence needs the older meaning."""

import numpy as np
import pytest

import herdsim
from support.iron import ints, iron_session, served

IDENTITY = list(range(80))


def run(steps):
    """The warnings and the output of a sequence on one fifo. A step is a verb, an argument, an offset and a size."""
    with iron_session() as session:
        iron, taps = served("iron"), served("helpers.taplib")
        source, rt = iron.ObjectFifo(ints(4)), iron.Runtime()
        sink = source.cons().forward()
        with rt.sequence(ints(80), ints(80)) as arguments:
            for verb, argument, offset, size in steps:
                tap = taps.TensorAccessPattern((1, 80), offset, [1, 1, 1, size], [0, 0, 0, 1])
                if verb == "fill":
                    rt.fill(source.prod(), arguments[argument], tap)
                else:
                    rt.drain(sink.cons(), arguments[argument], tap, wait=True)
        module = iron.Program(iron.get_current_device(), rt).resolve_program()
        result = herdsim.run(module, np.arange(80, dtype=np.int32), np.zeros(80, np.int32))
        found = {*session.diagnostics, *result.diagnostics}
    return [one.code for one in found if one.severity != "note"], result.arguments[1].tolist()


def rounds(size):
    return [(verb, n, at, size) for at in range(0, 80, size) for n, verb in enumerate(("fill", "drain"))]


def test_more_rounds_than_a_shim_has_descriptors():
    assert run(rounds(4)) == (["toolchain"], IDENTITY)


def test_a_fill_that_reads_what_an_earlier_drain_wrote():
    steps = [("fill", 0, 0, 40), ("drain", 1, 0, 40), ("fill", 1, 0, 40), ("drain", 1, 40, 40)]
    assert run(steps) == (["toolchain"], IDENTITY[:40] * 2)


@pytest.mark.parametrize(
    "steps",
    [
        rounds(20),
        [("drain", 1, 0, 80), ("fill", 0, 0, 80)],
        [("fill", 0, 0, 20), ("drain", 1, 0, 40), ("fill", 0, 20, 60), ("drain", 1, 40, 40)],
    ],
)
def test_other_sequences_wait_at_their_end(steps):
    assert run(steps) == ([], IDENTITY)
