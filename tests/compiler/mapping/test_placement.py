import itertools

import numpy as np
import pytest

import herdsim
from herdsim.simulator.program.model import Herd, walk
from support.air_text import (
    alloc,
    dma,
    function,
    herd,
    i32,
    in_herd,
    in_segment,
    l1,
    l2,
    launch,
    loop,
    segment,
)

TILE = l1(16)
CORE = alloc("p", TILE) + dma("%p", TILE, "%a", i32(16))


def used(name, type):
    return (
        alloc(name, type)
        + f"%zero_{name} = arith.constant 0 : i32\nlinalg.fill ins(%zero_{name} : i32) outs(%{name} : {type})\n"
    )


def cores(program):
    return [entry.cores for entry in walk(program.body) if isinstance(entry, Herd)]


def herds(*shapes_and_names):
    return in_segment(
        "".join(herd(CORE, shape, name, a=i32(16)) for shape, name in shapes_and_names), a=i32(16)
    )


def test_the_first_id_runs_along_the_columns():
    assert cores(herdsim.compile(herds(((2, 2), "h")), device="npu1")) == [((0, 2), (0, 3), (1, 2), (1, 3))]
    assert cores(herdsim.compile(herds(((1, 1), "h")), device="xcvc1902")) == [((0, 1),)]


def test_herds_of_one_name_share_their_cores_and_others_do_not():
    first, second, third = cores(
        herdsim.compile(herds(((2, 4), "h"), ((2, 4), "other"), ((2, 4), "h")), device="npu1")
    )
    assert first == third
    assert len({*first, *second}) == 16


def test_herds_that_together_exceed_the_array_do_not_fit():
    with pytest.raises(herdsim.FitError, match="other herds take 16") as caught:
        herdsim.compile(herds(((4, 4), "big"), ((1, 1), "more")), device="npu1")
    assert caught.value.diagnostic.code == "does-not-fit"


def test_fewer_columns_can_be_asked_for():
    with pytest.raises(herdsim.FitError, match="num_device_cols=2"):
        herdsim.compile(herds(((3, 1), "h")), columns=2)


def test_each_copy_of_an_unrolled_segment_has_its_own_cores():
    a = i32(16)
    text = function(launch(segment(herd(CORE, (1, 2), a=a), copies=3, a=a), a=a), a=a)
    assert len({core for group in cores(herdsim.compile(text)) for core in group}) == 6


def test_addresses_start_after_the_stack_and_do_not_overlap():
    text = in_herd(used("p", TILE) + used("q", l1(100)) + used("r", TILE), a=i32(16))
    assert [buffer.homes[0].address for buffer in herdsim.compile(text).buffers[1:]] == [1024, 1088, 1488]
    assert herdsim.compile(text, stack_bytes=2048).buffers[1].homes[0].address == 2048


def test_a_buffer_that_exactly_fills_l1_fits():
    assert herdsim.run(in_herd(used("p", l1(16128)), a=i32(16))).memory[0].reserved_bytes == 65536
    with pytest.raises(herdsim.FitError, match="4 too many"):
        herdsim.compile(in_herd(used("p", l1(16129)), a=i32(16)))


def test_each_launch_is_allocated_alone():
    def one(size):
        return launch(segment(herd(used("p", l1(size)))))

    assert [use.reserved_bytes for use in herdsim.run(function(one(12000) + one(10000))).memory] == [
        1024 + 48000
    ]


def test_a_device_without_memtiles_has_no_l2():
    with pytest.raises(herdsim.FitError, match="xcvc1902 has no memtiles"):
        herdsim.compile(in_segment(used("s", l2(16)), a=i32(16)), device="xcvc1902")


def test_l2_that_is_larger_than_a_memtile_goes_on_in_its_neighbour():
    stage, rows, data = l2(200000), i32(200000), np.arange(200000, dtype=np.int32)
    text = in_segment(
        alloc("s", stage) + dma("%s", stage, "%a", rows) + dma("%b", rows, "%s", stage), a=rows, b=rows
    )
    result = herdsim.run(text, data)
    assert [use.peak_bytes for use in result.memory] == [524288, 800000 - 524288]
    assert np.array_equal(result.arguments[1], data)


def test_the_size_of_a_program_does_not_grow_with_its_trips():
    def listing(trips):
        return str(herdsim.compile(in_herd(loop("i", trips, CORE), a=i32(16)))).splitlines()

    assert len(listing(10)) == len(listing(10**12))


@pytest.mark.parametrize("spare", [l1(16000), l1(1 << 20)])
def test_a_buffer_that_nothing_uses_takes_no_room(spare):
    body = alloc("stage", l2(1 << 22)) + herd(alloc("spare", spare) + CORE, a=i32(16))
    result = herdsim.run(in_segment(body, a=i32(16)))
    assert not [d for d in result.diagnostics if d.severity != "note"]
    assert [use.reserved_bytes for use in result.memory] == [1024 + 64]


def pinned(*herds_and_pins, region="", copies=None):
    """A segment of herds, each given as its name, its shape, and its x_loc and y_loc or None."""
    body = ""
    for name, shape, pin in herds_and_pins:
        attributes = f" attributes {{x_loc = {pin[0]}, y_loc = {pin[1]}}}" if pin else ""
        body += herd(CORE, shape, name, a=i32(16)).replace(" {\n", f"{attributes} {{\n", 1)
    text = segment(body, copies, a=i32(16)).replace(" {\n", f" attributes {{{region}}} {{\n", 1)
    program = herdsim.compile(function(launch(text, a=i32(16)), a=i32(16)), device="npu1")
    return cores(program), [d.message for d in program.diagnostics if d.code == "toolchain"]


def test_a_pinned_herd_has_its_cores_and_the_others_go_round_it():
    assert pinned(("free", (1, 2), None), ("fixed", (2, 1), (0, 3))) == (
        [((0, 4), (0, 5)), ((0, 3), (1, 3))],
        [],
    )


def test_a_segment_keeps_its_herds_in_its_region():
    assert pinned(("h", (1, 2), None), region="x_loc = 2, y_loc = 3") == ([((2, 3), (2, 4))], [])


def test_each_copy_of_a_segment_counts_columns_from_its_own_share():
    assert pinned(("h", (1, 1), (1, 4)), copies=2) == ([((1, 4),), ((3, 4),)], [])


@pytest.mark.parametrize(
    ("herds_and_pins", "region", "words"),
    [
        ([("h", (2, 1), (3, 2))], "", "(3, 2) puts it outside the cores of npu1"),
        ([("h", (1, 1), (0, 1))], "", "(0, 1) puts it outside the cores of npu1"),
        ([("h", (1, 1), (0, 2))], "x_loc = 1", "outside its segment"),
        ([("g", (2, 2), (0, 2)), ("h", (1, 1), (1, 3))], "", "overlaps the herd g"),
        ([("h", (1, 1), (0, 2)), ("h", (1, 1), (1, 2))], "", "pinned to different cores"),
        ([("h", (2, 2), None)], "x_size = 1, y_size = 2", "leave 2 free cores"),
    ],
)
def test_a_pin_that_cannot_be_kept_is_a_warning(herds_and_pins, region, words):
    placed, (message,) = pinned(*herds_and_pins, region=region)
    assert words in message
    assert all(core in itertools.product(range(4), range(2, 6)) for group in placed for core in group)
