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


def beside_a_put(when, ordered_trip, trips=60):
    """The kernel writes `row` in one trip alone. A put reads it meanwhile, in all trips but one."""
    host = "memref<64xi32>"
    return f"""func.func private @write_once({TILE}, {TILE}, i32)
    func.func @main(%data: {host}) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      air.herd tile (%x, %y) in (%nx=%one, %ny=%one) args(%a=%data) : {host} {{
        %first = arith.constant 0 : index
        %step = arith.constant 1 : index
        %trips = arith.constant {trips} : index
        %ordered = arith.constant {ordered_trip} : index
        %when = arith.constant {when} : i32
        %row = memref.alloc() : {TILE}
        %out = memref.alloc() : {TILE}
        linalg.fill ins(%when : i32) outs(%row : {TILE})
        linalg.fill ins(%when : i32) outs(%out : {TILE})
        scf.for %trip = %first to %trips step %step {{
          %sent = air.dma_memcpy_nd async (%a[] [] [], %row[] [] []) : ({host}, {TILE})
          %waits = arith.cmpi eq, %trip, %ordered : index
          scf.if %waits {{ air.wait_all [%sent] }}
          %done = air.execute {{ func.call @write_once(%row, %out, %when) : ({TILE}, {TILE}, i32) -> () }}
          air.wait_all [%sent, %done]
        }}
      }}
      return
    }}"""


@pytest.mark.parametrize(("when", "ordered"), [(0, 0), (0, 1), (40, 0), (40, 40), (59, 0), (99, 0)])
def test_a_race_is_judged_by_what_that_very_call_did(when, ordered):
    (result,) = twin_dispatches(compiled(beside_a_put(when, ordered), SOURCE))
    races = [found.message for found in result.diagnostics if found.code == "race"]
    assert [f"trip {when} of" in message for message in races] == [True] * (when not in (ordered, 99))


def test_a_race_in_a_later_dispatch_is_not_played_over():
    results = twin_dispatches(compiled(beside_a_put(21, 0, trips=4), SOURCE), 7)
    raced = [any(found.code == "race" for found in result.diagnostics) for result in results]
    assert raced == [number == 5 for number in range(7)]


def test_a_warning_in_a_played_dispatch_has_its_place_among_the_earlier_ones():
    """The first of two calls reads past its operand in the sixth dispatch, and the second has done so at once."""
    call = f"func.call @read_past(%row, %out) : ({TILE}, {TILE}) -> ()\n"
    text = design("read_past").replace(call, call * 2)
    results = twin_dispatches(compiled(text, SOURCE), 7)
    overruns = [sum(found.code == "out-of-bounds" for found in one.diagnostics) for one in results]
    assert overruns == [1] * 5 + [2] * 2 and not results[5]._was_simulated
