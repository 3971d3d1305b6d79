"""Mistakes from the issues of Xilinx/mlir-aie, each in a design of our own that uses the dialect builders."""

import pytest

from support.command import run_with_report
from support.iron import script

DESIGN = """
import sys
from aie.dialects.aie import *
from aie.dialects.aiex import *
from aie.extras.context import mlir_mod_ctx

with mlir_mod_ctx() as built:
    @device(AIEDevice.npu1_1col)
    def _():
        shim, middle, worker = tile(0, 0), tile(0, 1), tile(0, 2)
        staged = object_fifo("staged", shim, middle, {depth}, ints({size}))
        rows = object_fifo("rows", middle, worker, 2, ints({size}))
        object_fifo_link(staged, rows)
        heads = object_fifo("heads", worker, shim, 2, ints(1))

        @core(worker)
        def first_words():
            for _ in range_({trips}):
                heads.acquire(ObjectFifoPort.Produce, 1)[0] = rows.acquire(ObjectFifoPort.Consume, 1)[0]
                rows.release(ObjectFifoPort.Consume, 1)
                heads.release(ObjectFifoPort.Produce, 1)

        @runtime_sequence(ints(2 * {size}), ints(2))
        def sequence(a, b):
            npu_dma_memcpy_nd(staged, 0, a, sizes=[1, 1, 1, 2 * {size}])
            for n in range(2):
                npu_dma_memcpy_nd(heads, 1 + n, b, offsets=[0, 0, 0, n], sizes=[1, 1, 1, 1])
            for _ in range({waits}):
                dma_wait(heads)

loaded = iron.jit(lambda a, b: built.module)
for _ in range(2):
    loaded(iron.ones(2 * {size}, dtype=np.int32), iron.zeros(2, dtype=np.int32))
"""
RIGHT = {"depth": 2, "size": 256, "trips": "sys.maxsize", "waits": 2}
MISTAKES = {
    "issue 2187": ({"waits": 1}, "race", "ends before the drain of heads has", "(heads, 1 + n"),
    "issue 2557": ({"size": 8192}, "out-of-memory", "rows (2 of 8192xi32", 'object_fifo("rows"'),
    "issue 2667": ({"depth": 30}, "channel-limit", "24", 'object_fifo("staged"'),
    "issue 2878": ({"trips": 2}, "deadlock", "a later dispatch does not start it again", "@core"),
}


def findings(tmp_path, **changes):
    path, line_of = script(tmp_path, DESIGN.format(**RIGHT | changes))
    _, report = run_with_report(tmp_path, path)
    return [found for found in report["diagnostics"] if found["severity"] != "note"], line_of


def test_the_right_design_is_quiet(tmp_path):
    assert findings(tmp_path)[0] == []


@pytest.mark.parametrize("report", MISTAKES)
def test_the_mistake_is_named_at_its_line(tmp_path, report):
    changes, code, words, source = MISTAKES[report]
    (found, *_), line_of = findings(tmp_path, **changes)
    assert words in found["message"]
    assert (found["code"], found["line"]) == (code, line_of(source))
