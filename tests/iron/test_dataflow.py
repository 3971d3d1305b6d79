"""Fifos, workers and both runtimes, from Python to the data that comes out."""

import numpy as np
import pytest

import herdsim
from support.iron import ints, one_worker, output_of, served


def copy_with(step):
    def work(inputs, outputs):
        given, made = inputs.acquire(1), outputs.acquire(1)
        for i in served("iron.controlflow").range_(given.shape[0]):
            made[i] = given[i] + step
        inputs.release(1)
        outputs.release(1)

    return work


def through(iron, first, last, sizes, workers=(), **fill):
    """A module that fills one fifo and drains another."""

    def sequence(a, b):
        first.prod().fill(a, **fill)
        last.cons().drain(b, wait=True)

    runtime = iron.Runtime(sequence, [ints(size) for size in sizes])
    return iron.Program(iron.get_current_device(), runtime, workers).resolve_program()


def test_split_and_join_share_each_object_among_workers(iron):
    source, sink = iron.ObjectFifo(ints(4)), iron.ObjectFifo(ints(4))
    parts = source.cons().split([0, 2], obj_types=[ints(2)] * 2)
    sums = sink.prod().join([0, 2], obj_types=[ints(2)] * 2)
    workers = [iron.Worker(copy_with(100 * (i + 1)), [parts[i].cons(), sums[i].prod()]) for i in range(2)]
    assert [part.name for part in parts] == ["source_split0", "source_split1"]
    module = through(iron, source, sink, (8, 8), workers)
    assert output_of(module, range(8)) == [100, 101, 202, 203, 104, 105, 206, 207]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({"dims_to_stream": [(3, 1), (2, 3)]}, [0, 3, 1, 4, 2, 5]),
        ({"repeat_count": 2}, [0, 1, 2, 3, 4, 5] * 2),
        (
            {"obj_type": ints(8), "dims_to_stream": [(2, 3), (3, 1)], "pad_dimensions": [(0, 0), (1, 0)]},
            [0, 0, 1, 2, 0, 3, 4, 5],
        ),
    ],
)
def test_a_memtile_forwards_reorders_repeats_and_pads(iron, options, expected):
    source = iron.ObjectFifo(ints(6))
    module = through(iron, source, source.cons().forward(**options), (6, len(expected)))
    assert output_of(module, range(6)) == expected


def test_a_window_slides_over_a_fifo(iron):
    source, sink = iron.ObjectFifo(ints(1), depth=3), iron.ObjectFifo(ints(1))

    def work(inputs, outputs):
        window, made = inputs.acquire(3), outputs.acquire(1)
        made[0] = window[0][0] * 100 + window[1][0] * 10 + window[2][0]
        inputs.release(1)
        outputs.release(1)

    module = through(iron, source, sink, (5, 3), [iron.Worker(work, [source.cons(), sink.prod()])])
    assert output_of(module, [1, 2, 3, 4, 5]) == [123, 234, 345]


def test_a_fill_follows_its_pattern(iron):
    source = iron.ObjectFifo(ints(2))
    tap = served("helpers.taplib").TensorAccessPattern((2, 4), 1, [2, 1, 2, 2], [0, 0, 4, 1])
    module = through(iron, source, source.cons().forward(), (8, 8), tap=tap)
    assert output_of(module, range(8)) == [1, 2, 5, 6, 1, 2, 5, 6]


def test_a_buffer_starts_with_its_value_and_keeps_what_is_stored(iron):
    def accumulate(given, made, total):
        total[0] += given[0]
        made[0] = total[0]

    total = iron.Buffer(initial_value=np.int32([1000]))
    assert output_of(one_worker(accumulate, ints(1), ints(1), total, size=ints(3)), [1, 2, 3]) == [
        1001,
        1003,
        1006,
    ]


def test_a_worker_makes_its_own_buffer_in_the_old_spelling(iron):
    def look_up(given, made):
        made[0] = iron.LocalBuffer(ints(2), np.int32([7, 9]))[given[0]]

    assert output_of(one_worker(look_up, ints(1), ints(1), size=ints(2)), [1, 0]) == [9, 7]


def scaled(iron, spelling):
    """One design with a run-time parameter, a barrier and a task group, in a spelling of the Runtime."""
    tile = served("iron.device").Tile
    source = iron.ObjectFifo(ints(2), **{"default_depth" if spelling == "placement" else "depth": 2})
    sink, barrier = iron.ObjectFifo(ints(2)), iron.WorkerRuntimeBarrier()
    factor = iron.Buffer(ints(1), use_write_rtp=True)

    def work(inputs, outputs, factor, barrier):
        barrier.wait_for_value(1)
        given, made = inputs.acquire(1), outputs.acquire(1)
        made[0], made[1] = given[0] * factor[0], given[1] * factor[0]
        barrier.release_with_value(1)
        inputs.release(1)
        outputs.release(1)

    def set_factor(factor):
        factor[0] = 3

    def sequence(a, b, handles, value):
        factor[0] = value
        barrier.set(1)
        group = iron.TaskGroup()
        handles[0].fill(a, group=group)
        handles[1].drain(b, wait=True, group=group)
        group.finish()

    where = "placement" if spelling == "placement" else "tile"
    worker = iron.Worker(work, [source.cons(), sink.prod(), factor, barrier], **{where: tile(1, 3)})
    if spelling == "function":
        handles = [source.prod(tile=tile(1, 0)), sink.cons(tile=tile(1, 0))]
        runtime = iron.Runtime(sequence, [ints(2), ints(2), handles, 3])
        return iron.Program(iron.get_current_device(), runtime, workers=[worker]).resolve_program()
    runtime = iron.Runtime()
    with runtime.sequence(ints(2), ints(2)) as (a, b):
        runtime.start(worker)
        runtime.inline_ops(set_factor, [factor])
        runtime.set_barrier(barrier, 1)
        group = runtime.task_group()
        runtime.fill(source.prod(), a, task_group=group, **{where: tile(1, 0)})
        runtime.drain(sink.cons(), b, task_group=group, wait=True, **{where: tile(1, 0)})
        runtime.finish_task_group(group)
    placer = [served("iron.placers").SequentialPlacer()] if spelling == "placement" else []
    return iron.Program(iron.get_current_device(), runtime).resolve_program(*placer)


def test_every_spelling_of_the_runtime_gives_one_design(iron):
    modules = [scaled(iron, spelling) for spelling in ("function", "tile", "placement")]
    assert [output_of(module, [5, 6]) for module in modules] == [[15, 18]] * 3
    assert len({herdsim.run(module).cycles for module in modules}) == 1


def test_a_group_waits_and_then_frees_where_it_finishes(iron):
    source = iron.ObjectFifo(ints(2))
    sink = source.cons().forward()

    def sequence(a, b):
        first, second = iron.TaskGroup(), iron.TaskGroup()
        for group in (first, second):
            source.prod().fill(a, group=group)
            sink.cons().drain(b, wait=True, group=group)
        first.finish()
        second.finish()

    module = iron.Program(iron.get_current_device(), iron.Runtime(sequence, [ints(2)] * 2)).resolve_program()
    verbs = [op.name.split("_")[1] for op in module.op.walk() if op.name.endswith("_task")]
    assert verbs == ["start"] * 4 + ["await", "free"] * 2
    (fifo,) = [op for op in module.op.walk() if op.attr("sym_name") == "source_fwd"]
    assert len(fifo.operands) == 2, "the runtime's two handles are one consumer"


def test_a_placer_of_the_users_own_fixes_tiles(iron):
    tile = served("iron.device").Tile

    class TopRight(served("iron.placers").Placer):
        def make_placement(self, device, rt, workers, object_fifos):
            workers[0].place(device.get_compute_tiles()[-1])

    source, sink = iron.ObjectFifo(ints(2)), iron.ObjectFifo(ints(2))
    worker, runtime = iron.Worker(copy_with(1), [source.cons(), sink.prod()]), iron.Runtime()
    with runtime.sequence(ints(2), ints(2)) as (a, b):
        runtime.start(worker)
        runtime.fill(source.prod(), a)
        runtime.drain(sink.cons(), b, wait=True)
    module = iron.Program(iron.get_current_device(), runtime).resolve_program(TopRight())
    assert worker.tile == tile(7, 5)
    assert output_of(module, [1, 2]) == [2, 3]


def test_explicit_locks_descriptors_and_flows(iron):
    tile, dialect, aiex = served("iron.device").Tile, served("dialects.aie"), served("dialects.aiex")
    shim, core = tile(0, 0), tile(0, 2)
    data = iron.Buffer(ints(4), tile=core)
    empty, filled, ready = iron.Lock(core, init=1), iron.Lock(core), iron.Lock(core)

    def work(data, filled, ready):
        filled.acquire()
        data[0] = data[3] * 2
        ready.release()

    def channel(direction, takes, gives):
        return iron.DmaChannel(
            direction, 0, [iron.Bd(data, acquires=[iron.Acquire(takes)], releases=[iron.Release(gives)])]
        )

    def sequence(a, b):
        aiex.npu_dma_memcpy_nd("up", 0, a.op, sizes=[1, 1, 1, 8])
        aiex.npu_dma_memcpy_nd("down", 1, b.op, sizes=[1, 1, 1, 8])
        aiex.dma_wait("down")

    runtime, directions = iron.Runtime(sequence, [ints(8)] * 2), dialect.DMAChannelDir
    runtime.add_flow(iron.Flow(shim, core, shim_symbol="up"))
    runtime.add_flow(iron.Flow(core, shim, shim_symbol="down"))
    runtime.add_tile_dma(
        iron.TileDma(core, [channel(directions.S2MM, empty, filled), channel(directions.MM2S, ready, empty)])
    )
    worker = iron.Worker(work, [data, filled, ready], tile=core)
    module = iron.Program(iron.get_current_device(), runtime, [worker]).resolve_program()
    assert output_of(module, range(8)) == [6, 1, 2, 3, 14, 5, 6, 7]
