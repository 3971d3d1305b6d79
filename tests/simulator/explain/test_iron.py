"""Mistakes in IRON designs are explained in IRON's words, at the user's line.

A test that names an issue or a pull request of Xilinx/mlir-aie is that report's mistake, in a design of our own.
"""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from herdsim.simulator.diagnostics import HerdsimError
from support.command import herdsim_command
from support.iron_designs import (
    Buffer,
    N,
    NPU2Col1,
    ObjectFifo,
    TensorAccessPattern,
    Tile,
    Worker,
    WorkerRuntimeBarrier,
    add,
    adder,
    compiled,
    copier,
    counting,
    dispatches,
    fifo,
    output,
    range_,
    source_line,
    through,
    warnings,
    words,
)
from support.manual import blocks

PAGE = Path(__file__).parents[3] / "docs" / "iron-diagnostics.md"


def failure(code, action, *arguments):
    with pytest.raises(HerdsimError) as caught:
        action(*arguments)
    assert caught.value.diagnostic.code == code
    return caught.value.diagnostic


def hang(program, times=1):
    return failure("deadlock", dispatches, program, *[None] * times)


def only_warning(result):
    (found,) = warnings(result)
    return found


def part(total, start, size):
    return TensorAccessPattern((1, total), start, [1, 1, 1, size], [0, 0, 0, 1])


def skip_connection(depth):
    """One branch needs 6 objects of a broadcast before the other may take its first."""
    source, summary, sink = fifo("in", 256), fifo("summary", 256), fifo("out", 256)

    def gather(source, summary):
        total = summary.acquire(1)
        for _ in range_(6):
            add(source.acquire(1), total, size=256)
            source.release(1)
        summary.release(1)

    def apply(source, summary, sink):
        total = summary.acquire(1)
        for _ in range_(6):
            add(source.acquire(1), total, sink.acquire(1), size=256)
            source.release(1)
            sink.release(1)
        summary.release(1)

    workers = [
        Worker(gather, [source.cons(), summary.prod()]),
        Worker(apply, [source.cons(depth=depth), summary.cons(), sink.prod()]),
    ]
    return through(workers, source, sink, 6 * 256)


def test_a_broadcast_that_is_too_shallow_gets_the_least_depth_that_clears_it():
    """Pull request 3257."""
    found = hang(skip_connection(2))
    assert "form a cycle" in found.message and "in has 2 buffers on core (0, 3)" in found.message
    assert "in.cons(depth=6) for apply (4,096 bytes more" in found.hint
    assert "apply waits for 1 more object of summary" in found.message
    assert "gather waits for 1 more object of in, and holds 1 of summary" in [
        other.message for other in found.related
    ]
    assert "acquire(1)" in source_line(found.location)
    hang(skip_connection(5))
    output(skip_connection(6), counting(6 * 256))


def test_workers_that_each_wait_for_the_other_get_no_depth():
    source, there, back, sink = map(fifo, ("in", "there", "back", "out"))

    def first(source, back, there, sink):
        add(source.acquire(1), back.acquire(1), there.acquire(1))
        sink.acquire(1)
        for end in (source, back, there, sink):
            end.release(1)

    workers = [
        Worker(first, [source.cons(), back.cons(), there.prod(), sink.prod()]),
        Worker(adder, [there.cons(), back.prod()]),
    ]
    found = hang(through(workers, source, sink, N))
    assert "the waits on back, there form a cycle: first waits for 1 more object of back" in found.message
    assert "holds 1 of in" in found.message and "depth" not in found.hint


def test_a_second_dispatch_to_a_core_that_has_ended():
    """Issues 2878 and 317."""
    program = copier(N, while_true=False)
    assert (output(program, counting(N)) == counting(N)).all()
    found = hang(program, times=2)
    assert "adder has run to its end" in found.message and "dispatch 2 stops" in found.message
    assert "while_true=True" in found.hint and "Worker(" in source_line(found.location)


def test_a_core_whose_loop_is_too_short():
    found = hang(copier(2 * N, while_true=False))
    assert "it acquired 1 of in and 1 of out in all" in found.message and "while_true" not in found.hint


@pytest.mark.parametrize(("released", "blamed"), [(["in"], "out"), (["out"], "in"), ([], "out")])
def test_an_acquire_with_no_release(released, blamed):
    def forgetful(source, sink):
        add(source.acquire(1), sink.acquire(1))
        for name in released:
            {"in": source, "out": sink}[name].release(1)

    program = copier(4 * N, body=forgetful)
    found = only_warning(*dispatches(program, counting(4 * N))) if blamed == "in" else hang(program)
    assert f"forgetful acquires {blamed} and never releases it" in found.message
    assert source_line(found.location) == "add(source.acquire(1), sink.acquire(1))"


def test_weights_that_are_kept_for_ever_are_no_mistake():
    weights, source, sink = map(fifo, ("weights", "in", "out"))

    def body(weights, source, sink):
        add(weights.acquire(1), source.acquire(1), sink.acquire(1))
        source.release(1)
        sink.release(1)

    def sequence(runtime, a, b):
        runtime.fill(weights.prod(), a, part(3 * N, 0, N))
        runtime.fill(source.prod(), a)
        runtime.drain(sink.cons(), b, wait=True)

    program = compiled([Worker(body, [weights.cons(), source.cons(), sink.prod()])], (3 * N, 3 * N), sequence)
    assert (output(program, counting(3 * N)) == counting(3 * N) + np.tile(counting(N), 3)).all()


def test_an_object_used_after_its_release():
    def hasty(source, sink):
        taken = source.acquire(1)
        source.release(1)
        add(taken, sink.acquire(1))
        sink.release(1)

    (found,) = copier(N, body=hasty).diagnostics
    assert found.code == "use-after-free" and "an object of in is used after its release" in found.message
    assert source_line(found.related[0].location) == "source.release(1)"


def test_a_release_of_more_than_is_held():
    """Pull request 2585."""

    def twice(source, sink):
        source.acquire(1)
        source.acquire(1)
        source.release(2)

    found = failure("invalid", copier, N, N, twice)
    assert found.message == "this releases 2 of in, and the core holds 1"
    assert source_line(found.location) == "source.release(2)"


def test_a_fill_that_ends_inside_an_object():
    """Pull request 3672."""
    program = copier(40, 48)
    (forecast,) = program.diagnostics
    assert "the fill of in comes to 40 i32 elements, which is 2.5 objects of 16" in forecast.message
    found = hang(program)
    assert "the fills of in come to 40 elements, too little for the drain of out" in found.message
    assert "runtime.fill" in source_line(found.location)
    assert found.related[0].message == "the drain of out is for 3 objects, and has received 2 objects"


def test_a_drain_that_is_too_short_leaves_data_for_the_next_dispatch():
    first, second = dispatches(copier(3 * N, 2 * N), counting(3 * N), -counting(3 * N))
    found = only_warning(first)
    assert "the drains of out have taken 2 objects" in found.message and "drain" in source_line(
        found.location
    )
    assert (second.arguments[1][:N] == counting(3 * N)[-N:]).all()


def test_a_fill_that_reaches_past_its_argument():
    source, sink = fifo("in"), fifo("out")

    def sequence(runtime, a, b):
        runtime.fill(source.prod(), a, part(4 * N, N, 2 * N))
        runtime.drain(sink.cons(), b, wait=True)

    program = compiled([Worker(adder, [source.cons(), sink.prod()])], (2 * N, 2 * N), sequence)
    found = failure("out-of-bounds", dispatches, program, counting(2 * N))
    assert found.message.startswith("the fill of in reads element 47 of arg0, which has 32")
    assert "runtime.fill" in source_line(found.location)


def test_a_fill_that_is_too_long():
    found = only_warning(*dispatches(copier(3 * N, N, while_true=False), counting(3 * N)))
    assert "the fill of in sends more than adder takes: it has acquired 1 object" in found.message


def test_a_wait_that_stands_before_the_fill_that_it_needs():
    """Issue 2653."""
    source, sink = fifo("in"), fifo("out")

    def sequence(runtime, a, b):
        first, second = runtime.task_group(), runtime.task_group()
        runtime.drain(sink.cons(), b, wait=True, task_group=first)
        runtime.finish_task_group(first)
        runtime.fill(source.prod(), a, task_group=second)
        runtime.finish_task_group(second)

    found = hang(compiled([Worker(adder, [source.cons(), sink.prod()])], (N, N), sequence))
    assert "the host waits for the drain of out, which needs the fill of in" in found.message


def many_fills(count, group_size, wait=False):
    source, sink = fifo("in", 1024), fifo("out", 1024)

    def sequence(runtime, a, b):
        last = runtime.task_group()
        runtime.drain(sink.cons(), b, wait=True, task_group=last)
        for first in range(0, count, group_size):
            group = runtime.task_group()
            for i in range(first, first + group_size):
                runtime.fill(
                    source.prod(), a, part(count * 1024, i * 1024, 1024), task_group=group, wait=wait
                )
            runtime.finish_task_group(group)
        runtime.finish_task_group(last)

    worker = Worker(lambda *ends: adder(*ends, size=1024), [source.cons(), sink.prod()])
    return compiled([worker], (count * 1024, count * 1024), sequence)


def test_more_live_tasks_than_a_shim_has_descriptors():
    """Issue 2218."""
    many_fills(15, 15)
    found = failure("channel-limit", many_fills, 16, 16)
    assert "shim (0, 0) has 16 descriptors" in found.message and "runtime.fill" in source_line(found.location)


def test_a_descriptor_that_is_freed_and_reused_while_it_runs():
    """Pull request 1919."""
    found = only_warning(*dispatches(many_fills(4, 1), counting(4096)))
    assert "is written over descriptor 1 of shim (0, 0), while the fill of in" in found.message
    assert "wait=True" in found.hint
    assert (output(many_fills(4, 1, wait=True), counting(4096)) == counting(4096)).all()


def test_a_fill_that_is_freed_after_its_drain_is_safe():
    source, sink = fifo("in"), fifo("out")

    def sequence(runtime, a, b):
        for i in range(20):
            group = runtime.task_group()
            runtime.fill(source.prod(), a, part(20 * N, i * N, N), task_group=group)
            runtime.drain(sink.cons(), b, part(20 * N, i * N, N), wait=True, task_group=group)
            runtime.finish_task_group(group)

    program = compiled([Worker(adder, [source.cons(), sink.prod()])], (20 * N, 20 * N), sequence)
    assert len(program.iron.reuses) == 19
    assert (output(program, counting(20 * N)) == counting(20 * N)).all()


def with_parameter(body, values):
    """The host writes each value in turn, and sends one object after it."""
    source, sink = fifo("in"), fifo("out")
    factor = Buffer(words(2), name="factor", use_write_rtp=True, initial_value=np.zeros(2, np.int32))
    barrier = WorkerRuntimeBarrier()

    def sequence(runtime, a, b):
        for i, value in enumerate(values):
            runtime.inline_ops(lambda factor, value: factor.__setitem__(0, value), [factor, value])
            runtime.set_barrier(barrier, 1)
            group, tap = runtime.task_group(), part(len(values) * N, i * N, N)
            runtime.fill(source.prod(), a, tap, task_group=group)
            runtime.drain(sink.cons(), b, tap, wait=True, task_group=group)
            runtime.finish_task_group(group)

    worker = Worker(body, [source.cons(), sink.prod(), factor, barrier])
    program = compiled([worker], (len(values) * N,) * 2, sequence)
    return dispatches(program, *[np.ones(len(values) * N, np.int32)] * 2)


def scale(source, sink, by):
    a, b = source.acquire(1), sink.acquire(1)
    for i in range_(N):
        b[i] = a[i] * by
    source.release(1)
    sink.release(1)


def test_a_parameter_that_is_read_before_the_host_writes_it():
    """Pull request 2122."""

    def eager(source, sink, factor, barrier):
        scale(source, sink, factor[0])

    first, second = with_parameter(eager, [3])
    found = only_warning(first)
    assert "eager reads factor without waiting for the host" in found.message
    assert source_line(found.location) == "scale(source, sink, factor[0])"
    assert (first.arguments[1][0], second.arguments[1][0]) == (0, 3) and warnings(second) == []


def test_a_barrier_that_is_never_released_lets_a_stale_parameter_through():
    """Pull request 2284."""

    def body(source, sink, factor, barrier):
        barrier.wait_for_value(1)
        scale(source, sink, factor[0])

    first, _ = with_parameter(body, [3, 5])
    assert "release_with_value" in only_warning(first).hint and first.arguments[1][::N].tolist() == [3, 3]
    assert [warnings(result) for result in with_parameter(body, [3, 3])] == [[], []]


def test_a_barrier_that_is_set_to_another_value_is_no_cycle():
    def body(source, sink, factor, barrier):
        barrier.wait_for_value(2)
        barrier.release_with_value(1)
        scale(source, sink, factor[0])

    found = failure("deadlock", with_parameter, body, [3])
    assert found.message.startswith("body waits for barrier to be 2, and it is 1; the host has made all")
    assert source_line(found.location) == "barrier.wait_for_value(2)"


def test_parameters_that_are_read_in_time_give_no_warning():
    def with_barrier(source, sink, factor, barrier):
        barrier.wait_for_value(1)
        by = factor[0]
        barrier.release_with_value(1)
        scale(source, sink, by)

    def after_input(source, sink, factor, barrier):
        source.acquire(1)
        scale(source, sink, factor[0])

    for body in (with_barrier, after_input):
        for result in with_parameter(body, [3, 5]):
            assert warnings(result) == [] and result.arguments[1][::N].tolist() == [3, 5]


def test_a_core_that_polls_its_trip_count_sleeps_until_the_host_writes():
    def body(source, sink, factor, barrier):
        for _ in range_(factor[0]):
            scale(source, sink, 2)

    for result in with_parameter(body, [1]):
        assert warnings(result) == [] and result.arguments[1][0] == 2


def test_three_inputs_to_one_core():
    """Issue 2373."""
    inputs, sink = [fifo(name) for name in "abc"], fifo("out")

    def sequence(runtime, a, b):
        for each in inputs:
            runtime.fill(each.prod(), a)
        runtime.drain(sink.cons(), b, wait=True)

    worker = Worker(adder, [*(each.cons() for each in inputs), sink.prod()])
    found = failure("channel-limit", compiled, [worker], (N, N), sequence)
    assert found.message == "core (0, 2) needs 3 incoming DMA channels and has 2\nthey are for a, b, c"


def test_two_splits_and_a_join_on_one_memtile():
    """Issue 2126."""
    a, b, sink = (fifo(name, 3 * N) for name in ("a", "b", "out"))
    options = {"offsets": [0, N, 2 * N], "obj_types": [words(N)] * 3}
    parts = zip(
        a.cons().split(**options), b.cons().split(**options), sink.prod().join(**options), strict=True
    )
    workers = [Worker(adder, [x.cons(), y.cons(), z.prod()]) for x, y, z in parts]

    def sequence(runtime, first, second):
        runtime.fill(a.prod(), first)
        runtime.fill(b.prod(), first)
        runtime.drain(sink.cons(), second, wait=True)

    found = failure("channel-limit", compiled, workers, (3 * N, 3 * N), sequence, NPU2Col1)
    assert "memtile (0, 1) needs 7 outgoing DMA channels and has 6" in found.message
    assert (output(compiled(workers, (3 * N, 3 * N), sequence), counting(3 * N)) == 2 * counting(3 * N)).all()


def test_objects_that_do_not_fit_a_core():
    """Pull request 1427."""

    def design(size, depth=2):
        source, sink = ObjectFifo(words(size), name="in", depth=depth), fifo("out", 4096)
        return through([Worker(adder, [source.cons(), sink.prod()])], source, sink, size, 4096)

    found = failure("out-of-memory", design, 4096)
    assert "core (0, 2) needs 66,560 bytes and has 65,536: 1,024 too many" in found.message
    assert "32,768  in (2 of 4096xi32, which is one more than its largest acquire)" in found.message
    assert "shrink each object of in to 15,872 bytes or fewer; give in depth=1" in found.hint
    design(15_872 // 4)
    design(4096, depth=1)


def test_a_depth_that_takes_more_descriptors_than_a_memtile_channel_reaches():
    """Issues 2304 and 2667."""

    def design(depth):
        source = fifo("in", depth=depth)
        return through([], source, source.cons().forward(name="out"), N)

    design(12)
    found = failure("channel-limit", design, 13)
    assert "memtile (0, 1) needs 26 descriptors for its even channels and has 24" in found.message


def test_a_buffer_that_a_core_cannot_reach():
    table = Buffer(words(N), name="table", tile=Tile(1, 2))
    source, sink = fifo("in"), fifo("out")
    body = lambda source, sink, table: add(source.acquire(1), table, sink.acquire(1))  # noqa: E731
    worker = Worker(body, [source.cons(), sink.prod(), table], tile=Tile(0, 2))
    found = failure("invalid", through, [worker], source, sink, N)
    assert found.message == "core (0, 2) cannot reach table, which is on core (1, 2)"


def test_a_drain_that_nothing_waits_for():
    source, sink = fifo("in"), fifo("out")

    def sequence(runtime, a, b):
        runtime.fill(source.prod(), a)
        runtime.drain(sink.cons(), b)

    found = only_warning(
        *dispatches(compiled([Worker(adder, [source.cons(), sink.prod()])], (N, N), sequence), None)
    )
    assert "the dispatch ends before the drain of out has" in found.message and "wait=True" in found.hint


def test_the_manual_s_hang_prints_what_the_page_shows_and_its_fix_works(tmp_path, monkeypatch):
    """HERDSIM_UPDATE_DOCS=1 writes the output into the page."""
    monkeypatch.chdir(tmp_path)
    (script,), (shown,) = blocks(PAGE, "python"), blocks(PAGE, "console")
    Path("rows.py").write_text(script)
    real = "$ herdsim run rows.py\n" + re.sub(
        r"cycle [\d,]+", "cycle N", herdsim_command("run", "rows.py").stderr
    )
    if os.environ.get("HERDSIM_UPDATE_DOCS"):
        PAGE.write_text(PAGE.read_text().replace(shown, real))
    assert blocks(PAGE, "console") == [real]
    Path("rows.py").write_text(
        script.replace("[rows.cons(), sums.cons()", "[rows.cons(depth=6), sums.cons()")
    )
    assert herdsim_command("run", "--strict", "rows.py").exit_code == 0
