import runpy
from pathlib import Path

import pytest

import herdsim
from herdsim.air_names import serving_air

SCRIPT = Path(__file__).parents[2] / "programs" / "buffer_reuse.py"


@pytest.fixture
def example():
    with serving_air():
        yield runpy.run_path(str(SCRIPT))


def test_it_fits_only_with_reuse(example):
    with pytest.raises(herdsim.FitError):
        herdsim.compile(example["build"](), without=["double-buffer"])
    program = herdsim.compile(example["build"](), reuse_buffers=True)
    (l1,) = herdsim.run(program, timing_only=True).memory
    tile_bytes = 4 * example["TILE"]
    assert (l1.peak_bytes, l1.reserved_bytes) == (2 * tile_bytes, 2 * tile_bytes + program.stack_bytes)


def test_it_draws_both_designs(example, tmp_path):
    example["compare"](None, tmp_path / "both.svg")
    picture = (tmp_path / "both.svg").read_text()
    assert "As written" in picture
    assert "With reuse" in picture
