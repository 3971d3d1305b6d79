"""A design that IRON rejects is told so at its own line, and one that is not modelled is refused by name."""

import importlib
import sys

import pytest

from support.command import run_with_report
from support.iron import iron_session, script, served

FIFOS = """
source, sink = ObjectFifo(ints(4)), ObjectFifo(ints(4))

def resolve(sequence, *workers):
    return Program(iron.get_current_device(), Runtime(sequence, [ints(4)] * 2), workers).resolve_program()

def both(a, b):
    source.prod().fill(a)
    sink.cons().drain(b, wait=True)

def idle(*handles):
    pass

"""
WORKER = "Worker(idle, [source.cons(), sink.prod()])"

INVALID = {
    "is given to no Worker": f"source.cons()  # here\nresolve(both, {WORKER})",
    "has no producer": "lone = ObjectFifo(ints(4))  # here\nresolve(idle, Worker(idle, [lone.cons()]))",
    "already belongs to a Worker": f"{WORKER}\nWorker(idle, [sink.prod()])  # here",
    "is given the fifo `source` itself": "Worker(idle, [source])  # here",
    "too little to acquire 3": "def work(a, b):\n    a.acquire(3)  # here\n"
    "resolve(both, Worker(work, [source.cons(), sink.prod()]))",
    "has 2 arguments for `work`": "def work(a): pass\n"
    "worker = Worker(work, [source.cons(), sink.prod()])  # here\nresolve(both, worker)",
    "the name `x` is given twice": "source = ObjectFifo(ints(4), name='x')\n"
    f"sink = ObjectFifo(ints(4), name='x')  # here\nresolve(both, {WORKER})",
    "is never finished": f"def sequence(a, b):\n    TaskGroup()  # here\nresolve(sequence, {WORKER})",
    "is in no task group": "def sequence(a, b):\n    group = TaskGroup()\n    source.prod().fill(a)  # here\n"
    f"    sink.cons().drain(b, group=group)\n    group.finish()\nresolve(sequence, {WORKER})",
    "must be an argument of the sequence": "rt = Runtime()\nrt.fill(source.prod(), np.zeros(4))  # here\n"
    "Program(iron.get_current_device(), rt).resolve_program()",
    "`fill` does not work on the cons()": "source.cons().fill(None)  # here",
    "belongs in the runtime sequence": "source.prod().fill(None)  # here",
    "has 2 offsets, and 1 values": "source.cons().split([0, 2], obj_types=[ints(2)])  # here",
    "is given to two workers": "shared = Buffer(ints(1))\nWorker(idle, [shared])\nWorker(idle, [shared])  # here",
    "must be an array type": "ObjectFifo(np.zeros(4))  # here",
    "use_write_rtp=True": "plain = Buffer(ints(1))\ndef sequence(a, b):\n    plain[0] = 1  # here\n"
    "resolve(sequence, Worker(idle, [plain]))",
}
REFUSED = {
    "aie.iron.PacketFifo": "from aie.iron import PacketFifo  # here",
    "aie.iron.experimental": "import aie.iron.experimental  # here",
    "aie.iron.kernels.cascade_mm": "iron.kernels.cascade_mm()  # here",
    "keyword `colour` for `ObjectFifo`": "ObjectFifo(ints(4), colour=1)  # here",
    "ObjectFifoHandle.peek": "source.cons().peek()  # here",
    "`npu_write32` writes a register": "from aie.dialects.aiex import *\nnpu_write32(0, 0)  # here",
    "`ScratchpadParameter`": "ScratchpadParameter('p', np.int32)  # here",
    "v8bfp16ebs8": "from aie.dialects.aiex import *\nObjectFifo(np.ndarray[(4,), np.dtype[v8bfp16ebs8]])  # here",
    "xcve2302": "iron.device.XCVE2302()  # here",
    "packets of the hardware's trace": "from aie.utils.trace import *\nparse_trace([1, 2], '')  # here",
}


@pytest.mark.parametrize(
    ("words", "status"), [*((words, 1) for words in INVALID), *((words, 3) for words in REFUSED)]
)
def test_the_error_names_the_cause_at_its_line(tmp_path, words, status):
    path, line_of = script(tmp_path, FIFOS + (INVALID | REFUSED)[words])
    done, report = run_with_report(tmp_path, path)
    (found,) = report["diagnostics"]
    assert words in found["message"] + found["hint"]
    assert (done.exit_code, found["file"], found["line"]) == (status, str(path), line_of("# here"))


def test_setting_up_a_trace_is_only_a_note(tmp_path):
    text = """
    source = ObjectFifo(ints(4))
    sink, rt = source.cons().forward(), Runtime()
    with rt.sequence(ints(4), ints(4)) as (a, b):
        rt.enable_trace(8192, coretile_events=[__import__("aie").utils.trace.events.CoreEvent.LOCK_STALL])
        rt.fill(source.prod(), a)
        rt.drain(sink.cons(), b, wait=True)
    Program(iron.get_current_device(), rt).resolve_program()
    """
    done, report = run_with_report(tmp_path, script(tmp_path, text)[0], "--strict")
    assert (done.exit_code, len(report["runs"])) == (0, 1)
    assert [found["severity"] for found in report["diagnostics"]] == ["note"]


def test_aie_is_served_only_inside_a_run():
    with iron_session():
        assert served("iron").ObjectFifo is served("iron.dataflow.objectfifo").ObjectFifo
        assert callable(served("iron.algorithms.reduce").reduce) and callable(
            served("iron.algorithms").reduce
        )
    assert [name for name in sys.modules if name.partition(".")[0] == "aie"] == []
    with pytest.raises(ModuleNotFoundError, match="No module named 'aie'"):
        importlib.import_module("aie")
