"""The meanings of L1 that is allocated outside a herd."""

import numpy as np

import herdsim
from support.air_text import add, alloc, dma, herd, i32, in_segment, l1, loop

TILE, ROWS = l1(16), i32(4, 16)
DATA = np.arange(64, dtype=np.int32).reshape(4, 16)


def row(name, index):
    return f"%{name}[{index}, 0] [1, 16] [16, 1]"


def run(body, shared=TILE, warnings=()):
    result = herdsim.run(in_segment(alloc("s", shared) + body, a=ROWS, b=ROWS), DATA)
    assert tuple(d.code for d in result.diagnostics if d.severity != "note") == warnings
    return result, result.program.buffers[2]


PRODUCE = alloc("p", TILE) + loop("i", 4, dma("%p", TILE, row("a", "%i"), ROWS) + add("s", "p", "p", TILE))
CONSUME = alloc("q", TILE) + loop("i", 4, add("q", "s", "s", TILE) + dma(row("b", "%i"), ROWS, "%q", TILE))


def test_herds_of_different_names_share_it_trip_by_trip():
    producer, consumer = herd(PRODUCE, name="one", a=ROWS, s=TILE), herd(CONSUME, name="two", b=ROWS, s=TILE)
    for body in (producer + consumer, consumer + producer):
        result, buffer = run(body)
        assert np.array_equal(result.arguments[1], 4 * DATA)
        assert (buffer.shared, len(buffer.homes)) == (True, 1)


def test_a_writing_core_and_a_reading_core_of_one_herd_share_it():
    roles = f"%first = arith.cmpi eq, %y, %c0 : index\nscf.if %first {{\n{PRODUCE}}} else {{\n{CONSUME}}}"
    result, buffer = run(herd(roles, (1, 2), a=ROWS, b=ROWS, s=TILE))
    assert np.array_equal(result.arguments[1], 4 * DATA)
    assert buffer.shared


def test_each_core_keeps_its_copy_between_herds_of_one_name():
    first = herd(dma("%s", TILE, row("a", "%x"), ROWS), (4, 1), a=ROWS, s=TILE)
    result, buffer = run(first + herd(dma(row("b", "%x"), ROWS, "%s", TILE), (4, 1), b=ROWS, s=TILE))
    assert np.array_equal(result.arguments[1], DATA)
    assert (buffer.shared, [home.size_bytes for home in buffer.homes]) == (False, [64] * 4)


def test_a_slice_is_found_through_the_indices_of_loads_and_stores():
    whole = l1(4, 16)
    double = f"%v = memref.load %s[%x, %j] : {whole}\n%w = arith.addi %v, %v : i32\n"
    double += f"memref.store %w, %s[%x, %j] : {whole}\n"
    body = dma(row("s", "%x"), whole, row("a", "%x"), ROWS) + loop("j", 16, double)
    result, buffer = run(
        herd(body + dma(row("b", "%x"), ROWS, row("s", "%x"), whole), (4, 1), a=ROWS, b=ROWS, s=whole), whole
    )
    assert np.array_equal(result.arguments[1], 2 * DATA)
    assert [home.size_bytes for home in buffer.homes] == [64] * 4


def test_cores_read_each_other_s_slices_after_a_barrier():
    whole = l1(4, 16)
    body = (
        dma(row("s", "%x"), whole, row("a", "%x"), ROWS)
        + "gpu.barrier\n%other = arith.subi %c3, %x : index\n"
    )
    result, _ = run(
        herd(body + dma(row("b", "%x"), ROWS, row("s", "%other"), whole), (4, 1), a=ROWS, b=ROWS, s=whole),
        whole,
        warnings=("hardware",),
    )
    assert np.array_equal(result.arguments[1], DATA[::-1])


def test_the_segment_itself_may_fill_and_empty_it():
    whole = l1(4, 16)
    body = (
        dma("%s", whole, "%a", ROWS) + herd(add("s", "s", "s", whole), s=whole) + dma("%b", ROWS, "%s", whole)
    )
    assert np.array_equal(run(body, whole)[0].arguments[1], 2 * DATA)


def test_a_writer_with_a_prologue_hands_on_each_access():
    def produce(index):
        return dma("%p", TILE, row("a", index), ROWS) + add("s", "p", "p", TILE)

    producer = alloc("p", TILE) + produce(0) + f"scf.for %i = %c1 to %c4 step %c1 {{\n{produce('%i')}}}"
    result, _ = run(herd(producer, name="one", a=ROWS, s=TILE) + herd(CONSUME, name="two", b=ROWS, s=TILE))
    assert np.array_equal(result.arguments[1], 4 * DATA)
