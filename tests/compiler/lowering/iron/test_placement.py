"""Free tiles go where mlir-aie's placers put them."""

import pytest

from herdsim.simulator.diagnostics import FitError
from support.iron_designs import (
    N,
    NPU2Col1,
    SequentialPlacer,
    Tile,
    Worker,
    adder,
    compiled,
    counting,
    fifo,
    output,
    through,
)


def lanes(count, fixed=None, **options):
    """Workers side by side, each fed through a memtile and drained straight to a shim."""
    sources, sinks = ([fifo(f"{stem}{i}") for i in range(count)] for stem in ("in", "out"))
    workers = [
        Worker(adder, [source.cons().forward(name=f"near{i}").cons(), sink.prod()], tile=(fixed or {}).get(i))
        for i, (source, sink) in enumerate(zip(sources, sinks, strict=True))
    ]

    def sequence(runtime, a, b):
        for source, sink in zip(sources, sinks, strict=True):
            runtime.fill(source.prod(), a)
            runtime.drain(sink.cons(), b, wait=True)

    return {each.name: each for each in compiled(workers, (N, N), sequence, **options).iron.fifos}


def cores(fifos, count):
    return [fifos[f"out{i}"].producer.tile for i in range(count)]


def test_workers_fill_one_column_after_another_around_the_fixed_ones():
    assert cores(lanes(6, {5: Tile(0, 3)}), 6) == [(0, 2), (0, 4), (0, 5), (1, 2), (1, 3), (0, 3)]


def test_a_worker_may_name_only_its_column():
    assert cores(lanes(2, {1: Tile(col=3)}), 2) == [(0, 2), (3, 2)]


def test_cores_per_column():
    assert cores(lanes(3, placer=SequentialPlacer(cores_per_col=2)), 3) == [(0, 2), (0, 3), (1, 2)]


def test_links_and_shim_ends_go_to_the_nearest_tile_with_a_channel():
    fifos = lanes(6)
    assert [fifos[f"near{i}"].producer.tile[0] for i in range(6)] == [0, 0, 0, 0, 1, 1]
    assert [fifos[f"in{i}"].producer.tile[0] for i in range(6)] == [0, 0, 1, 1, 2, 2]


def test_the_python_placer_starts_a_shim_end_that_has_no_core_at_the_first_column():
    fixed = {0: Tile(5, 2)}
    assert lanes(1, fixed)["in0"].producer.tile == (5, 0)
    assert lanes(1, fixed, placer=SequentialPlacer())["in0"].producer.tile == (0, 0)


def test_a_worker_with_more_inputs_than_channels_is_put_beside_its_producers():
    source, sink, parts = fifo("in"), fifo("out"), [fifo(f"part{i}") for i in range(4)]
    workers = [Worker(adder, [source.cons(), part.prod()]) for part in parts]
    workers.append(Worker(adder, [*(part.cons() for part in parts), sink.prod()]))
    assert (output(through(workers, source, sink, N), counting(N)) == 4 * counting(N)).all()


def test_more_workers_than_cores():
    with pytest.raises(FitError, match="the design has 5 and 4 cores"):
        lanes(5, device=NPU2Col1)
