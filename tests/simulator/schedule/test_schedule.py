"""Schedules small enough to work out by hand, on the core of npu2."""

import random

import pytest

from herdsim.simulator.device.load import load_device
from herdsim.simulator.schedule import Graph, loop, straight
from herdsim.simulator.schedule.timetable import Timetable, is_store, memory_order

CORE = load_device("npu2").core
LOAD, MULTIPLY, CONVERT, STORE = 7, 6, 2, 1


def product(array=None, times=1, core=CORE):
    graph = Graph(core)
    value = graph.load("bf16", 32, array=array)
    for _ in range(times):
        value = graph.apply("mul", "bf16", 32, value, graph.input("bf16", 32))
    graph.store(value, array=array)
    return graph


def test_a_store_converts_on_the_way_unless_the_vector_was_padded():
    assert straight(product()).length == LOAD + MULTIPLY + STORE
    padded = Graph(CORE, pads=True)
    padded.store(padded.apply("mul", "bf16", 16, *[padded.load("bf16", 16)] * 2))
    assert straight(padded).length == LOAD + MULTIPLY + CONVERT + STORE


@pytest.mark.parametrize(("least_trips", "interval"), [(0, 14), (2, 7), (7, 2), (64, 1)])
def test_trips_overlap_as_far_as_their_count_is_promised(least_trips, interval):
    assert loop(product(), least_trips=least_trips).cycles(64) == 63 * interval + 14


def test_a_load_that_may_see_the_last_store_waits_for_it():
    assert loop(product(array=0), least_trips=64).interval == 14
    assert loop(product(array=0), least_trips=16, unroll=4).interval == 4 * 14


def test_a_long_chain_has_two_trips_under_way():
    length = LOAD + 8 * MULTIPLY + 7 * CONVERT + STORE
    assert loop(product(times=8), least_trips=64)[:2] == (length / 2, length)


@pytest.mark.parametrize(("sums", "interval"), [(1, 2), (2, 2), (4, 4)])
def test_a_sum_is_bound_by_its_recurrence_and_several_by_the_unit(sums, interval):
    graph = Graph(CORE)
    factor = graph.load("bf16", 32)
    for _ in range(sums):
        total = graph.carried("f32", 32)
        graph.carry(total, graph.apply("fma", "f32", 32, factor, factor, total))
    assert loop(graph, least_trips=64).interval == interval


def test_only_one_port_fills_accumulators():
    def loads(dtype, lanes):
        graph = Graph(CORE)
        for _ in range(8):
            graph.load(dtype, lanes)
        return straight(graph).interval

    assert (loads("bf16", 32), loads("f32", 16)) == (4, 8)


@pytest.mark.parametrize(("values", "spills"), [(12, False), (20, True)])
def test_more_values_than_registers_are_spilled(values, spills):
    graph = Graph(CORE)
    for value in [graph.load("i8", 64) for _ in range(values)]:
        graph.store(value)
    work = Timetable(CORE, graph.instructions(), is_loop=False).work
    assert sum(work["store"].values()) == values + 8 * spills


def test_nothing_overlaps_a_call_of_the_library():
    graph = Graph(CORE)
    graph.store(graph.apply("div", "f32", 1, graph.load("f32", 1), graph.input("f32", 1)))
    schedule = loop(graph, least_trips=64)
    assert schedule.interval == LOAD + CORE.scalar["float_divide"] + STORE
    assert max(schedule.shares, key=schedule.shares.get).kind == "software"
    assert schedule.size_bytes < 64


@pytest.mark.parametrize("op", ["add", "mul", "div"])
def test_a_vector_of_doubles_is_hardly_faster_than_its_lanes(op):
    def cycles(lanes):
        graph = Graph(CORE)
        graph.apply(op, "f64", lanes, graph.input("f64", lanes), graph.input("f64", lanes))
        return straight(graph).interval

    assert cycles(16) == pytest.approx(16 * cycles(1), rel=0.1)


def test_a_product_in_software_is_calls_and_not_a_long_program():
    graph = Graph(CORE)
    graph.matmul("f64", 8, 8, 8, graph.input("f64", 64), graph.input("f64", 64))
    schedule = straight(graph)
    assert schedule.length == pytest.approx(8**3 * 2 * CORE.scalar["f32_multiply"], abs=10)
    assert schedule.size_bytes < CORE.program_bytes


@pytest.mark.parametrize(
    ("field", "value", "length"),
    [
        ("load_ports", 1e12, 14),
        ("vector_register_bytes", 1e12, 14),
        ("float_lanes", 2**-30, 32 * 2**30 + 13),
    ],
)
def test_a_device_may_give_any_figure(field, value, length):
    assert straight(product(core=CORE.model_copy(update={field: value}))).length == length


def random_graph(rng):
    graph = Graph(CORE, pads=rng.random() < 0.5)
    dtype, lanes = rng.choice(["bf16", "f32", "i8", "i16", "i32"]), rng.choice([1, 16, 32, 64])
    values = [carried := graph.carried(dtype, lanes), graph.input(dtype, lanes)]
    for graph.tag in range(rng.randrange(1, 30)):
        op = rng.choice(["load", "store", "add", "mul", "fma", "logic", "shift", "shuffle", "div", "tanh"])
        if op == "load":
            values.append(
                graph.load(dtype, lanes, array=rng.choice([None, 0, 1]), aligned=rng.random() < 0.9)
            )
        elif op == "store":
            graph.store(rng.choice(values), array=rng.choice([None, 0, 1]), aligned=rng.random() < 0.9)
        else:
            values.append(graph.apply(op, dtype, lanes, *rng.choices(values, k=2 + (op == "fma"))))
    graph.carry(carried, values[-1])
    return graph


@pytest.mark.parametrize("seed", range(4))
def test_any_schedule_respects_operands_memory_and_units(seed):
    rng = random.Random(seed)
    for graph in (random_graph(rng) for _ in range(40)):
        table = Timetable(CORE, body := graph.instructions(), is_loop=True)
        for one, issue in table.issues.items():
            assert all(issue.start + late >= table.issues[s].ready for s, late in one.operands if s.unit)
        for one, earlier in memory_order(body).items():
            assert all(table.issues[one].start >= table.issues[e].end for e in earlier if is_store(e))
        plain, pipelined = loop(graph), loop(graph, least_trips=64)
        assert table.busiest()[0] <= pipelined.interval <= plain.interval <= plain.length
        assert sum(pipelined.shares.values()) == pytest.approx(1 if table.issues else 0)
