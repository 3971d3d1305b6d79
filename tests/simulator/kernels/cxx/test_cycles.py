"""The scheduled cycles of C++, worked out by hand for the core of npu2."""

from pathlib import Path

import numpy as np
import pytest

import herdsim
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.kernels.cxx import build, flags, paths
from herdsim.simulator.kernels.cycles import binding
from herdsim.simulator.kernels.cycles.outline import read_outline
from herdsim.simulator.kernels.cycles.pricing import Pricing
from support.cxx import compiled, design, line_of

SOURCE = Path(__file__).with_name("loops.cc").resolve()
CALL, BRANCH = 30, 6
# A load, a multiply and a store.
TRIP = 7 + 6 + 1


@pytest.fixture(scope="module")
def price():
    unit = build.compile_unit(str(SOURCE), flags.parse([]), "aie2p")
    symbols = {name: symbol for name, symbol in unit.symbols.items() if not name.startswith(("_", "asan"))}
    functions = {one.name: one for one in build.link([unit], symbols, Location()).functions}

    def price(name, *numbers):
        pricing = Pricing(read_outline(functions[name].outline), herdsim.load_device("npu2").core)
        return pricing.price([1 << 32, 2 << 32, *numbers], 4096)

    return price


@pytest.mark.parametrize(
    ("name", "interval"), [("square_promised", 1), ("square_aliased", TRIP), ("square_unpromised", TRIP)]
)
def test_a_loop_is_pipelined_only_with_restrict_and_a_least_count(price, name, interval):
    assert [price(name, trips).cycles for trips in (32, 10**9)] == [
        CALL + BRANCH + (trips - 1) * interval + TRIP for trips in (32, 10**9)
    ]
    assert price(name, 0).cycles == CALL + BRANCH


def test_a_hint_to_unroll_is_followed(price):
    assert price("square_unrolled", 128).cycles - price("square_unrolled", 64).cycles == 16 * (TRIP + 3)


def test_the_profile_names_the_line_and_counts_the_arithmetic(price):
    cycles, profile, doubt = price("divide", 100)
    place, kind = max(profile.lines, key=profile.lines.get)
    assert (place.line, kind, doubt) == (line_of(SOURCE, "division"), "software", "")
    assert sum(profile.lines.values()) == pytest.approx(cycles)
    assert profile.operations == 100


def test_a_traced_product_is_met_with_no_constant_of_its_own(price):
    """vegah/Npu-Embeddings traced a loop nest of this form at 954.7 cycles."""
    cycles, profile, _ = price("multiply")
    assert cycles - CALL == pytest.approx(954.7, rel=0.25)
    assert profile.operations == 2 * 64 * 64 * 32


def test_a_count_from_memory_gives_one_pass_over_the_largest_buffer(price):
    cycles, _, doubt = price("square_unpromised", None)
    assert cycles == price("square_unpromised", 4096 // 64).cycles
    assert doubt == "an argument that steers it is read from memory"


def test_undefined_and_constant_vectors_are_scheduled(price):
    assert [price(name).cycles for name in ("sum_of_nothing", "add_to_lanes")] == [CALL + 1, CALL + 7 + 2 + 1]


def test_a_kernel_runs_even_if_scheduling_it_fails(monkeypatch):
    monkeypatch.delenv("HERDSIM_DEBUG", raising=False)
    monkeypatch.setattr(Pricing, "_schedule", lambda *_: {}["a fault"])
    monkeypatch.setattr(binding, "_MOST_STORED", 0)
    result = herdsim.run(compiled(design("rounds_rolled"), SOURCE), np.zeros((1, 64), np.int32))
    (note,) = result.diagnostics
    assert note.message.endswith("rough count, because its code could not be scheduled")


def test_a_branch_on_data_goes_to_a_loop_and_not_to_more_lines(price):
    assert price("loop_or_not", 1100).cycles - price("loop_or_not", 100).cycles == 1000 * (7 + 1)


def test_an_argument_settles_a_condition_that_it_shares_with_data(price):
    assert price("loop_if_asked", 0).cycles < price("loop_if_asked", 1).cycles < 2 * CALL


def test_a_copy_goes_by_words_however_its_length_is_known(price):
    cycles, _, doubt = price("copy_read")
    assert doubt == "data decides the length of a copy"
    assert cycles == pytest.approx(price("copy_given", 4096).cycles, abs=10)
    assert price("copy_short").cycles == CALL + 7 + 256 // 4


def test_counting_bits_is_no_call_of_the_library(price):
    assert price("count_bits").cycles == CALL + 7 + 12 + 1


def test_a_call_through_a_pointer_is_named_in_words(price):
    assert price("call_through").doubt == "the cost of a call through a pointer is not known"


def test_a_function_that_cannot_fit_in_program_memory_is_warned_of():
    data = np.zeros((1, 64), np.int32)
    small, large = (
        herdsim.run(compiled(design(name), SOURCE), data) for name in ("rounds_rolled", "rounds_unrolled")
    )
    assert small.diagnostics == ()
    (warning,) = large.diagnostics
    assert (warning.code, "16 KiB" in warning.message) == ("hardware", True)
    assert "@rounds_unrolled" in warning.related[0].message


def test_a_library_kernel_takes_its_traced_cycles_and_grows_as_its_schedule_does():
    source = paths.LIBRARY / "aie_kernels" / "aie2" / "reduce_add.cc"

    def cycles(length):
        text = design("reduce_add_vector", f"{length} : i32", link_with="reduce_add.o")
        result = herdsim.run(compiled(text, source), timing_only=True)
        return sum(cycles for _, cycles, _ in result._account.runs)

    assert cycles(1024) == CALL + 215
    assert cycles(4096) - CALL == pytest.approx(4 * 215, rel=0.2)
