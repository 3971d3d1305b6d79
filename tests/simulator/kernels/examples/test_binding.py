import math

import numpy as np
import pytest

from herdsim.simulator.diagnostics import ProgramError, UnsupportedError
from herdsim.simulator.kernels.costs import FAMILIES, Rate
from support.stand_ins import CALL_SITE, bind, bound, call, device, normal, zeros

TILES = zeros(8, 8, 8, 8), zeros(4, 8, 8, 8), zeros(4, 8, 8, 8, dtype=np.float32)
MATMUL = "op_has_no_registered_library_name"


def test_the_default_cost_agrees_with_a_traced_call():
    assert bound("mm.o", MATMUL, *TILES).cycles(TILES) == pytest.approx(954.7, abs=2)


def test_the_architecture_chooses_the_default():
    assert bound("mm.o", MATMUL, *TILES, on=device("aie2")).cycles(
        TILES
    ) == 30 + 64 * 64 * 32 // 128 + math.ceil(2048 * 0.2)


def test_the_devices_cost_wins_family_by_family():
    own = device("aie2", {"matmul_bf16": Rate(cycles_per_unit=0.5, cycles_per_call=7)})
    found = bound("mm.o", MATMUL, *TILES, on=own)
    assert found.cycles(TILES) == 7 + 65536 + math.ceil(2048 * 0.2)
    assert found.families == ("matmul_bf16", "matmul_output")
    assert (found.reads, found.writes) == ((0, 1, 2), (2,))


def test_a_count_sets_the_cost_of_each_call():
    own = device(kernels={"silu_mul": Rate(cycles_per_unit=2, cycles_per_call=5)})
    rows = [zeros(64)] * 3
    found = bound("silu_and_mul.o", "silu_and_mul_bf16", *rows, 0, on=own)
    assert [found.cycles([*rows, np.int32(count)]) for count in (16, 64, 16, -4)] == [37, 133, 37, 5]
    assert set(found.families) <= FAMILIES.keys()


def test_a_build_of_mm_may_carry_its_tile_size():
    tile = normal(8, dtype=np.float32)
    call("mm_m16_n240.o", "zero_f32_mn_m16_n240", tile)
    assert not tile.any()


def test_dynamic_shapes_come_from_the_arguments():
    found = bind("zero_f32_mn", "mm.o", [("f32", (None,))], [], device(), CALL_SITE)
    small, large = normal(16, dtype=np.float32), normal(160, dtype=np.float32)
    found.run([large])
    assert (found.cycles([small]), found.cycles([large]), large.any()) == (31, 40, False)


@pytest.mark.parametrize(
    ("object_file", "name", "args", "reason"),
    [
        ("mm.o", "other", [], "those shipped for mm.o are op_has"),
        ("", "softmax_bf16", [], "only for link_with = softmax.o"),
        ("mm.o", "f32_to_bf16_mn", [zeros(4), zeros(4)], r"takes \(f32\[\], bf16\[\]\)"),
        ("mm.o", "f32_to_bf16_mn", [zeros(4, dtype=np.float32), zeros(8)], "buffers of one size"),
        ("mm.o", "zero_f32_mn", [zeros(4, 4)[:, :2]], "strided view"),
        ("mm.o", "zero_f32_mn", [zeros(0)], "empty"),
        ("mm.o", MATMUL, [zeros(8, 8)] * 3, "packed tiles"),
        ("mm.o", MATMUL, [TILES[1], TILES[0], TILES[2]], "packed tiles"),
        ("mm.o", MATMUL, [TILES[2]] * 3, "bf16, i8 or i16 inputs"),
        ("ffn_kernels.o", "matmul_bf16", [zeros(6), zeros(10), zeros(14)], "M x K"),
        ("mv.o", "matvec_vectorized_bf16_bf16", [1, 40, 0, zeros(40), zeros(40), zeros(1)], "by 64"),
        ("dequant.o", "dequant_int4_bf16", [zeros(64, dtype=np.int8), zeros(128)], "nibbles"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_reason(object_file, name, args, reason):
    with pytest.raises(UnsupportedError, match=reason) as raised:
        call(object_file, name, *args)
    assert (raised.value.diagnostic.code, raised.value.diagnostic.location) == ("unknown-kernel", CALL_SITE)


def test_a_count_past_the_end_is_out_of_bounds():
    with pytest.raises(ProgramError, match="elements 0 to 47 of a buffer that has 32") as raised:
        call("silu_and_mul.o", "silu_and_mul_bf16", zeros(32), zeros(32), zeros(32), 48)
    assert (raised.value.diagnostic.code, raised.value.diagnostic.location) == ("out-of-bounds", CALL_SITE)


def test_a_scalar_from_memory_matters_only_if_it_sets_the_cost():
    buffers = zeros(128), zeros(64), zeros(2)
    found = bound("mv.o", "matvec_vectorized_bf16_bf16", 2, 64, 0, *buffers)
    assert found.cycles([2, 64, None, *buffers]) == 30 + math.ceil(256 * 0.07) + 2 * 41
    with pytest.raises(UnsupportedError, match="reads from memory"):
        found.cycles([None, 64, 0, *buffers])
