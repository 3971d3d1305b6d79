"""What the AIE API tells the runtime: each access to memory, each misuse, and what is not modelled."""

import functools

import numpy as np
import pytest

from support.aie_api import Library, Stopped, aligned

# A statement on `int16 *p`, and its accesses as (byte offset, bytes, alignment on AIE2, on AIE2P, is a write).
ACCESSES = {
    "store_v(p + 8, load_v<8>(p));": [(0, 16, 16, 16, 0), (16, 16, 16, 16, 1)],
    "load_v<16>(p);": [(0, 32, 32, 32, 0)],
    "load_v<64>(p);": [(0, 128, 32, 64, 0)],
    "load_unaligned_v<32>(p + 4, 4);": [(8, 64, 8, 8, 0)],
    "*(v32int16 *)(p + 32) = *(const v32int16 *)p;": [(0, 64, 32, 64, 0), (64, 64, 32, 64, 1)],
    "auto it = begin_vector<16>(p); it[1] = add(*it, 1);": [(0, 32, 32, 32, 0), (32, 32, 32, 32, 1)],
    "((v32int16 *)p)->insert(1, zeros<int16, 16>());": [(32, 32, 32, 32, 1)],
    "block_vector_input_buffer_stream<bfp16ebs8, 64> s((bfp16ebs8 *)p); s.seek(1); s.pop();": [
        (72, 72, 1, 1, 0)
    ],
    "v32int16 local = zeros<int16>(), copy = local; local = mul(copy, copy).to_vector<int16>(); (void)p;": [],
}
STOPS = {
    "load_v<16>(p + 8);": "misaligned",
    "v16int16 v = *(v16int16 *)(p + 8); (void)v;": "misaligned",
    "load_v<16>(p)[16 + *p] = 1;": "The index of the lane is beyond",
    "load_v<16>(p).extract<8>(2);": "The index of the part is beyond",
    "transpose(load_v<16>(p), 4, 8);": "must cover the vector exactly",
    "shuffle_up(load_v<16>(p), 17);": "no more than the length",
    "filter_even(load_v<16>(p), 3);": "a power of two",
    "shuffle(load_v(p), 38);": "this shuffle mode",
    "acquire_greater_equal(*p, 1);": r"a lock inside a C\+\+ kernel \(acquire_greater_equal\)",
    "put_ms(*p);": "a stream inside",
}
STATE = """set_rounding(rounding_mode::conv_odd); set_symsat();
    p[0] = int(swap_rounding(rounding_mode::ceil)), p[1] = get_rnd(), p[2] = int(tile::current().get_saturation());
    p[3] = tile::current().id().col, p[4] = tile::current().id().row, p[5] = tile::current().global_id().row;
    const auto start = get_cycles(); while (tile::current().cycles() < start + 9) ++p[6];"""
STATEMENTS = [*ACCESSES, *STOPS, STATE]


@functools.cache
def library(architecture):
    source = "".join(f'extern "C" void f{n}(int16 *p) {{ {text} }}\n' for n, text in enumerate(STATEMENTS))
    return Library(source, "", architecture)


def run(statement, architecture=21):
    memory = aligned(np.zeros(128, np.int16))
    library(architecture).call(f"f{STATEMENTS.index(statement)}", memory)
    return memory


@pytest.mark.parametrize("architecture", [20, 21])
@pytest.mark.parametrize("statement", ACCESSES)
def test_accesses_are_announced(statement, architecture):
    start = run(statement, architecture).ctypes.data
    expected = [
        (start + at, size, aligns[architecture - 20], w) for at, size, *aligns, w in ACCESSES[statement]
    ]
    assert library(architecture).accesses() == expected


@pytest.mark.parametrize("statement", STOPS)
def test_a_misuse_stops_the_kernel(statement):
    with pytest.raises(Stopped, match=STOPS[statement]):
        run(statement)


def test_modes_place_and_clock_belong_to_the_core():
    assert run(STATE)[:7].tolist() == [13, 1, 3, 3, 1, 4, 8]
