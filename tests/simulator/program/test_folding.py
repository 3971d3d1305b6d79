"""The listing of a program, with what is alike folded."""

import re
from pathlib import Path

import herdsim
from herdsim.simulator.program.listing import format_program
from herdsim.simulator.program.model import Transfer, walk
from support import air_text as air
from support.command import herdsim_command
from support.report_runs import doubling

CASES = Path(__file__).parents[2] / "cases"


def cores(listing):
    return [line.partition(":")[0] for line in listing.split("\n") if line.startswith("core (")]


def test_32_cores_that_are_alike_stand_once():
    program = herdsim.compile(doubling(cores=(8, 4)), device="npu2")
    assert cores(str(program)) == ["core (0, 2)"]
    assert "and 31 alike, but for names and ids: (0, 3), (0, 4)," in str(program)
    assert len(cores(format_program(program, fold=False))) == 32


def test_cores_whose_buffers_differ_stand_apart():
    def herd(name, size):
        tile = air.l1(size)
        body = air.alloc("held", tile) + air.dma("%held", tile, f"%a[0] [{size}] [1]", air.i32(64))
        return air.herd(body, (1, 2), name, a=air.i32(64))

    listing = str(herdsim.compile(air.in_segment(herd("h0", 16) + herd("h1", 32), a=air.i32(64))))
    assert (len(cores(listing)), listing.count("\nherd h")) == (2, 2)


def test_the_workers_of_an_iron_design_fold_unless_asked():
    folded, whole = (herdsim_command("compile", "iron_gemm", *more).stdout for more in ([], ["--unfold"]))
    assert (len(cores(folded)), folded.count("\nherd accumulate")) == (1, 1)
    assert (len(cores(whole)), whole.count("\nherd accumulate")) == (16, 16)


def test_a_split_buffer_names_the_part_that_its_streams_name():
    listing = format_program(herdsim.compile(CASES / "l2_across_memtiles.mlir"), fold=False)
    memtiles = [block for block in listing.split("\n\n") if block.startswith("memtile")]
    for part, block in enumerate(memtiles):
        assert f"part {part} (4 in all)" in block and f"a -> stage (part {part})" in block
    assert len(memtiles) == 4


def test_a_cascade_is_measured_in_bytes():
    assert "no descriptor: 4,096 bytes" in herdsim_command("compile", "cascade_reduction").stdout


def unrolled(sizes):
    """One line of source fills a buffer of each size, as a loop in Python does."""
    body = "".join(
        air.alloc(f"part{n}", air.l2(size))
        + air.dma(f"%part{n}", air.l2(size), f"%a[{64 * n}] [{size}] [1]", air.i32(512))
        for n, size in enumerate(sizes)
    )
    program = herdsim.compile(air.in_segment(body, a=air.i32(512)))
    for instruction in walk(program.body):
        if isinstance(instruction, Transfer):
            instruction.location = program.location
    return program


def test_the_controllers_steps_that_come_again_stand_once():
    program = unrolled([64] * 5)
    assert str(program).count("put dma") == 1
    assert "... and 4 more like the last 3 lines, but for names, ids and offsets" in str(program)
    assert format_program(program, fold=False).count("put dma") == 5


def test_steps_of_other_sizes_stand_apart():
    assert str(unrolled([64, 32, 16, 8])).count("put dma") == 4


def test_the_profiled_listing_gives_a_lines_share_once(tmp_path):
    (tmp_path / "a.mlir").write_text(doubling(40))
    listing = herdsim_command("compile", tmp_path / "a.mlir", "--profile").stdout
    lines = re.findall(r"# line (\d+): \S+ of the critical path", listing)
    assert len(set(lines)) == len(lines) == 2
    assert "100% of core cycles" in listing
