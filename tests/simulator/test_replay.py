"""A dispatch that is played from an earlier one equals one that is simulated."""

import itertools
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import herdsim
from herdsim.compiler.pipeline import SCHEDULING_PASSES
from herdsim.loaded import Loaded
from herdsim.session import Session
from herdsim.simulator.dispatch import LoadedDesign
from herdsim.simulator.kernels import registry_scope
from support import iron_designs as iron
from support import random_fifos
from support.air_text import add, alloc, dma, function, herd, i32, in_herd, l1, launch, loop
from support.random_designs import designs, write
from support.twins import outcome, random_arguments, twin_dispatches

CASES = Path(__file__).parents[1] / "cases"
TILE, HOST = l1(64), i32(64)


def is_played(program, **options):
    """Hold five dispatches on new data against their plain twins, and say whether the last was played."""
    return not twin_dispatches(program, 5, **options)[-1]._was_simulated


@settings(derandomize=True, deadline=None, max_examples=12, phases=[Phase.generate])
@given(designs, st.sets(st.sampled_from(SCHEDULING_PASSES)), st.booleans())
def test_random_designs(design, without, timing_only):
    assert is_played(herdsim.compile(write(**design)[0], without=without), timing_only=timing_only)


@pytest.mark.parametrize(
    "name",
    [
        *("get_before_producer", "gemm_async", "herd_barrier", "one_put_three_gets", "padded_rows"),
        *("repeat_inner_dimension", "returned_buffer", "ring_put_first", "stranded_data", "sum_never_zeroed"),
        *("transpose_i32", "missing_token", "l2_across_memtiles"),
    ],
)
def test_every_kind_of_transfer(name):
    assert is_played(herdsim.compile(CASES / f"{name}.mlir", device="npu1"))


def summing(target):
    return (
        alloc("p", TILE)
        + alloc("s", TILE)
        + dma("%p", TILE, "%a", HOST)
        + add("s", "s", "p", TILE)
        + dma(target, HOST, "%s", TILE)
    )


def test_each_of_several_launches_finds_the_chip_cleared():
    launches = (launch(herd(summing(name), a=HOST, b=HOST), a=HOST, b=HOST) for name in ("%b", "%a"))
    assert is_played(herdsim.compile(function("".join(launches), a=HOST, b=HOST)))


def test_a_design_that_its_data_steers_is_always_simulated():
    steered = f"%v = memref.load %p[%c0] : {TILE}\n%n = arith.index_cast %v : i32 to index\n"
    steered += loop("i", 99, add("p", "p", "p", TILE)).replace("%c99", "%n")
    body = alloc("p", TILE) + dma("%p", TILE, "%a", HOST) + steered + dma("%b", HOST, "%p", TILE)
    assert not is_played(herdsim.compile(in_herd(body, a=HOST, b=HOST)))


def test_other_scalars_are_simulated_afresh():
    body = alloc("p", TILE) + loop("i", 99, dma("%p", TILE, "%a", HOST)).replace("%c99", "%n")
    design = LoadedDesign(herdsim.compile(in_herd(body, a=HOST, n="index")))
    moved = [design.dispatch([None, trips]).bytes_moved["L3->L1"] // 256 for trips in (2, 2, 2, 2, 3, 2)]
    assert moved == [2, 2, 2, 2, 3, 2]


def test_a_fault_in_a_played_dispatch_names_its_core():
    divide = f"%v = memref.load %p[%c0] : {TILE}\n%q = arith.divsi %v, %v : i32\nmemref.store %q, %p[%c0] : {TILE}\n"
    body = alloc("p", TILE) + dma("%p", TILE, "%a", HOST) + divide + dma("%a", HOST, "%p", TILE)
    design = LoadedDesign(herdsim.compile(in_herd(body, a=HOST)))
    for _ in range(3):
        design.dispatch([np.ones(64, np.int32)])
    assert design._replay is not None
    with pytest.raises(herdsim.ProgramError, match=r"(?s)by zero.*core \(0, 2\)"):
        design.dispatch([np.zeros(64, np.int32)])


def played(results):
    return [number for number, result in enumerate(results) if not getattr(result, "_was_simulated", True)]


@pytest.mark.parametrize("seed", range(8))
def test_random_iron_designs(seed):
    """The one that is watched makes the engine catch up, in or between periods."""
    rng = random.Random(seed)
    design = random_fifos.random_design(seed) | {"objects": rng.randint(1, 4), "size": 8, "flaw": None}
    design |= {"gathers": rng.randint(1, 3), "parts": rng.randint(1, 2)}
    watched, program = rng.randint(8, 10), random_fifos.streaming(**design)
    found = played(twin_dispatches(program, 12, watched=[watched], timing_only=seed % 4 == 3))
    assert watched - 1 in found and watched not in found


def running_total(body=None, **options):
    """Each dispatch is one object of a fifo that has two, and the worker keeps a sum of them all."""
    source, sink = iron.fifo("in"), iron.fifo("out")

    def work(inputs, outputs, total):
        given, made = inputs.acquire(1), outputs.acquire(1)
        iron.add(given, total, total)
        (body or iron.add)(given, total, made)
        inputs.release(1)
        outputs.release(1)

    total = iron.Buffer(iron.words(iron.N), name="total", initial_value=np.zeros(iron.N, np.int32))
    return iron.through(
        [iron.Worker(work, [source.cons(), sink.prod(), total], **options)], source, sink, iron.N
    )


@pytest.mark.parametrize("watched", [7, 8])
def test_a_resident_design_that_comes_round_in_two_dispatches(watched):
    assert {5, 6, 13} <= set(played(twin_dispatches(running_total(), 14, watched=[watched])))


def test_a_fault_in_a_played_dispatch_of_a_resident_design_names_its_trip():
    def divide(given, total, made):
        for i in iron.range_(iron.N):
            made[i] = total[i] // given[i]

    numbers = itertools.cycle(range(10))

    def zeros_at_last(program, rng):
        return [array * (next(numbers) < 9) for array in random_arguments(program, rng)[:1]]

    *fine, problem = twin_dispatches(running_total(divide), 10, zeros_at_last)
    assert 8 in played(fine)
    assert "by zero" in str(problem) and "trip 9 of" in str(problem)


def test_a_worker_that_ends_is_played_no_further():
    def nine_times(*ends):
        for _ in iron.range_(9):
            iron.adder(*ends)

    *fine, problem = twin_dispatches(iron.copier(iron.N, body=nine_times, while_true=False), 10)
    assert len(fine) == 9 and isinstance(problem, herdsim.DeadlockError)


def test_a_design_that_is_loaded_for_each_call_starts_afresh_and_is_played():
    """Its sum is never zeroed, so it shows what the chip held. The last load gets two calls."""
    program, session = herdsim.compile(in_herd(summing("%b"), a=HOST, b=HOST)), Session()
    results = []
    for calls in (1, 1, 1, 1, 2, 1):
        loaded, plain = Loaded(program), LoadedDesign(program, skip_repeats=False)
        for _ in range(calls):
            arguments = random_arguments(program, np.random.default_rng(len(results)))
            results.append(session.run(loaded, arguments))
            assert outcome(results[-1]) == outcome(plain.dispatch(arguments))
        loaded.unload()
    assert played(results) == [3, 4]


def test_a_stand_in_that_is_declared_between_two_loads_is_used():
    declaration = f'func.func private @zero_f32_mn({TILE}) attributes {{link_with = "mm.o"}}'
    body = alloc("p", TILE) + f"func.call @zero_f32_mn(%p) : ({TILE}) -> ()\n" + dma("%a", HOST, "%p", TILE)
    with registry_scope():
        program, session = herdsim.compile(in_herd(body, before=declaration, a=HOST)), Session()
        assert [session.run(program, []).arguments[0][0] for _ in range(4)] == [0] * 4
        herdsim.kernel("zero_f32_mn", cycles=1)(lambda tile: tile.fill(7))
        assert session.run(program, []).arguments[0][0] == 7


def test_a_fault_in_a_later_dispatch_comes_with_what_was_found_before_it():
    divide = f"%v = memref.load %p[%c0] : {TILE}\n%q = arith.divsi %v, %v : i32\nmemref.store %q, %p[%c0] : {TILE}\n"
    body = alloc("p", TILE) + alloc("s", TILE) + dma("%b", HOST, "%s", TILE) + dma("%p", TILE, "%b", HOST)
    body += dma("%p", TILE, "%a", HOST) + divide + dma("%a", HOST, "%p", TILE)
    numbers = itertools.cycle(range(5))

    def zeros_at_last(program, rng):
        is_last = next(numbers) == 4
        return [array * (not is_last) for array in random_arguments(program, rng)]

    *_, problem = twin_dispatches(herdsim.compile(in_herd(body, a=HOST, b=HOST)), 5, zeros_at_last)
    assert [found.severity for found in problem.diagnostics] == ["error", "warning"]
