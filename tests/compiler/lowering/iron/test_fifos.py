"""Object fifos move the right data, with the buffers and channels that mlir-aie gives them."""

import numpy as np
import pytest

from support.iron_designs import (
    N,
    ObjectFifo,
    Tile,
    Worker,
    add,
    adder,
    compiled,
    copier,
    counting,
    dispatches,
    fifo,
    output,
    range_,
    through,
    warnings,
    words,
)


def described(program, name):
    return next(each for each in program.iron.fifos if each.name == name)


def two_stages(first, second, **options):
    source, middle, sink = fifo("in"), fifo("mid", **options), fifo("out")
    workers = [
        Worker(adder, [source.cons(), middle.prod()], tile=Tile(*first)),
        Worker(adder, [middle.cons(), sink.prod()], tile=Tile(*second)),
    ]
    return through(workers, source, sink, 5 * N)


@pytest.mark.parametrize(
    ("first", "second", "options", "home"),
    [
        ((0, 2), (0, 3), {}, (0, 2)),
        ((0, 3), (0, 2), {}, (0, 3)),
        ((0, 2), (1, 2), {}, (0, 2)),
        ((1, 2), (0, 2), {}, (0, 2)),
        ((0, 2), (0, 4), {}, None),
        ((0, 2), (1, 3), {}, None),
        ((0, 2), (0, 3), {"via_DMA": True}, None),
        ((0, 2), (0, 3), {"dims_to_stream": [(N, 1)]}, None),
    ],
)
def test_neighbours_share_the_memory_that_both_reach(first, second, options, home):
    program = two_stages(first, second, depth=3, **options)
    homes = [buffer.homes[0].tile for buffer in program.buffers if buffer.name.startswith("mid")]
    assert homes == ([home] * 3 if home else [first] * 2 + [second] * 2)
    assert bool(described(program, "mid").channel) == (home is None)
    assert (output(program, counting(5 * N)) == counting(5 * N)).all()


@pytest.mark.parametrize(
    ("depth", "own_depth", "acquired", "buffers"),
    [(4, None, 1, 2), (1, None, 1, 1), (4, None, 3, 4), (3, None, 3, 4), (2, 5, 1, 5), (2, 3, 3, 3)],
)
def test_the_buffer_count_of_a_dma_fifo_is_not_its_depth(depth, own_depth, acquired, buffers):
    def body(source, sink):
        source.acquire(acquired)
        source.release(acquired)

    source, sink = fifo("in", depth=depth), fifo("out")
    worker = Worker(body, [source.cons(depth=own_depth), sink.prod()])
    assert described(through([worker], source, sink, N), "in").consumers[0].buffers == buffers


def test_a_fifo_of_one_buffer_takes_turns_with_its_dma():
    def cycles(depth):
        source, sink = fifo("in", depth=depth), fifo("out", depth=depth)
        program = through([Worker(adder, [source.cons(), sink.prod()])], source, sink, 20 * N)
        assert (output(program, counting(20 * N)) == counting(20 * N)).all()
        return dispatches(program, None)[0].cycles

    assert cycles(1) > cycles(2) == cycles(4)


def test_a_sliding_window_carries_into_the_next_dispatch():
    def body(source, sink):
        window = source.acquire(3)
        add(window[0], window[1], window[2], sink.acquire(1))
        source.release(1)
        sink.release(1)

    def sequence(runtime, a, b):
        runtime.fill(source.prod(), a)
        runtime.drain(sink.cons(), b, wait=True)

    source, sink = fifo("in", depth=3), fifo("out")
    program = compiled([Worker(body, [source.cons(), sink.prod()])], (7 * N, 5 * N), sequence)
    rows = np.vstack([counting(7 * N).reshape(7, N)] * 2)
    sums = (rows[:-2] + rows[1:-1] + rows[2:]).ravel()
    first, second = dispatches(program, counting(7 * N), counting(7 * N))
    assert (first.arguments[1] == sums[: 5 * N]).all() and warnings(first) == []
    assert (second.arguments[1] == sums[5 * N : 10 * N]).all()
    assert [found.code for found in warnings(second)] == ["stranded-data"]


def test_a_split_and_a_join_of_unequal_parts():
    sizes, source, sink = [8, 24, 16], fifo("in", 48), fifo("out", 48)
    types, offsets = [words(size) for size in sizes], [0, 8, 32]
    parts, results = source.cons().split(offsets, obj_types=types), sink.prod().join(offsets, obj_types=types)

    def scaled(part, result, size):
        a, b = part.acquire(1), result.acquire(1)
        for i in range_(size):
            b[i] = a[i] * size
        part.release(1)
        result.release(1)

    workers = [Worker(scaled, [a.cons(), b.prod(), n]) for a, b, n in zip(parts, results, sizes, strict=True)]
    expected = counting(240).reshape(5, 48) * np.repeat(sizes, sizes)
    assert (output(through(workers, source, sink, 240), counting(240)) == expected.ravel()).all()


def test_a_broadcast_reaches_every_consumer():
    source, left, right, sink = map(fifo, ("in", "left", "right", "out"))
    workers = [Worker(adder, [source.cons(), side.prod()]) for side in (left, right)]
    workers.append(Worker(adder, [left.cons(), right.cons(), sink.prod()]))
    assert (output(through(workers, source, sink, 6 * N), counting(6 * N)) == 2 * counting(6 * N)).all()


def forwarded(sent, taken, size=N, **options):
    source = fifo("in", size)
    return through([], source, source.cons().forward(name="out", **options), sent, taken)


def test_a_layout_is_applied_to_each_object():
    program = forwarded(2 * N, 2 * N, dims_to_stream=[(8, 1), (2, 8)])
    expected = counting(2 * N).reshape(2, 2, 8).transpose(0, 2, 1)
    assert (output(program, counting(2 * N)) == expected.ravel()).all()


def test_a_receiver_writes_in_its_own_order():
    source, sink = fifo("in"), fifo("out")
    worker = Worker(adder, [source.cons(dims_from_stream=[(8, 1), (2, 8)]), sink.prod()])
    assert (
        output(through([worker], source, sink, N), counting(N)) == counting(N).reshape(8, 2).T.ravel()
    ).all()


@pytest.mark.parametrize("value", [0, 7])
def test_a_memtile_pads_as_it_sends(value):
    layout = {"dims_to_stream": [(4, 4), (4, 1)], "pad_dimensions": [(1, 0), (1, 2)], "pad_value": value}
    program = forwarded(N, 35, obj_type=words(35), **layout)
    assert {buffer.shape for buffer in program.buffers if buffer.level == "L2"} == {(N,)}
    padded = np.pad(counting(N).reshape(4, 4), [(1, 0), (1, 2)], constant_values=value)
    assert (output(program, counting(N)) == padded.ravel()).all()


@pytest.mark.parametrize("depth", [1, 2])
def test_each_object_is_repeated_before_the_next(depth):
    source = fifo("in", depth=depth)
    program = through([], source, source.cons().forward(depth=depth, repeat_count=3), 4 * N, 12 * N)
    assert (output(program, counting(4 * N)) == counting(4 * N).reshape(4, N).repeat(3, axis=0).ravel()).all()


def test_a_core_repeats_what_it_produces():
    source, sink = fifo("in"), fifo("out", repeat_count=2)
    program = through([Worker(adder, [source.cons(), sink.prod()])], source, sink, 5 * N, 10 * N)
    assert (output(program, counting(5 * N)) == counting(5 * N).reshape(5, N).repeat(2, axis=0).ravel()).all()


def test_a_link_of_unequal_sizes_keeps_the_larger_objects():
    source, sink = fifo("in", 4 * N), fifo("out")
    small = source.cons().forward(obj_type=words(N), name="small")
    program = through([Worker(adder, [small.cons(), sink.prod()])], source, sink, 12 * N)
    assert [buffer.shape for buffer in program.buffers if buffer.level == "L2"] == [(4 * N,)] * 2
    assert (output(program, counting(12 * N)) == counting(12 * N)).all()


def test_initial_values_start_a_feedback_loop():
    source, sink = fifo("in"), fifo("out")
    back = ObjectFifo(
        words(N), name="back", depth=2, init_values=[np.full(N, n, np.int32) for n in (100, 200)]
    )

    def body(source, earlier, later, sink):
        total = sink.acquire(1)
        add(source.acquire(1), earlier.acquire(1), total)
        earlier.release(1)
        add(total, later.acquire(1))
        for end in (source, later, sink):
            end.release(1)

    worker = Worker(body, [source.cons(), back.cons(), back.prod(), sink.prod()])
    sums = output(through([worker], source, sink, 4 * N), np.ones(4 * N, np.int32))
    assert sums[::N].tolist() == [101, 201, 102, 202]


def test_a_memtile_spills_whole_objects_to_its_emptier_neighbour():
    source = fifo("in", 50_000, depth=3)
    program = through([], source, source.cons().forward(tile=Tile(1, 1)), 200_000)
    assert [buffer.homes[0].tile for buffer in program.buffers[:3]] == [(1, 1), (1, 1), (0, 1)]
    assert (output(program, counting(200_000)) == counting(200_000)).all()


def test_a_timing_only_run_takes_the_same_cycles():
    program = copier(40 * N)
    whole, timed = (dispatches(program, None, None, timing_only=only) for only in (False, True))
    assert [result.cycles for result in whole] == [result.cycles for result in timed]
