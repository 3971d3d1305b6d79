"""Compiled kernels in trips and dispatches that are played, where several calls share a trip to the worker."""

from pathlib import Path

import pytest

from herdsim.simulator.engine import array
from herdsim.simulator.kernels.cxx.worker import Worker
from support.cxx import TILE, compiled, design
from support.twins import twin_dispatches

SOURCE = Path(__file__).with_name("kernels.cc").resolve()


@pytest.fixture(autouse=True)
def short_loops_settle(monkeypatch):
    monkeypatch.setattr(array, "WINDOW", 12)


def halves(capsys):
    lines = capsys.readouterr().out.splitlines()
    return lines[: len(lines) // 2], lines[len(lines) // 2 :]


def test_statics_and_printed_lines_are_those_of_the_plain_run(capsys, monkeypatch):
    queued, send = [], Worker.send_queue
    monkeypatch.setattr(Worker, "send_queue", lambda *given: queued.append(len(given[1])) or send(*given))
    results = twin_dispatches(compiled(design("tell", "999 : i32", cores=3, trips=80), SOURCE), 4)
    ours, theirs = halves(capsys)
    assert ours == theirs and len(ours) == 3 * (4 * 80 // 7)
    assert results[0]._trace.repeats and not results[-1]._was_simulated
    assert max(queued) >= 3


def test_a_fault_names_the_core_and_the_trip_of_its_own_call(capsys):
    (problem,) = twin_dispatches(compiled(design("tell", "150 : i32", cores=3, trips=200), SOURCE))
    ours, theirs = halves(capsys)
    assert ours == theirs
    assert "trip 149 of" in str(problem)


def test_a_static_that_steers_the_run_is_never_taken_to_repeat():
    """The loop inside has no trips until the fiftieth call."""
    call = f"""%n = func.call @ticket(%row) : ({TILE}) -> i32
      %count = arith.index_cast %n : i32 to index
      scf.for %again = %zero to %count step %step {{ memref.copy %row, %out : {TILE} to {TILE} }}
      func.call @count"""
    text = f'func.func private @ticket({TILE}) -> i32 attributes {{link_with = "kernels.o"}}\n'
    text += design("count", trips=20).replace("func.call @count", call).replace("(%row) :", "(%own) :")
    text = text.replace("%out = memref.alloc()", f"%own = memref.alloc() : {TILE}\n%out = memref.alloc()")
    for timing_only in (False, True):
        results = twin_dispatches(compiled(text, SOURCE), 5, timing_only=timing_only)
        assert results[-1].cycles > results[0].cycles
