from pathlib import Path

import pytest

import herdsim
from herdsim.calibrate.parameters import with_values
from herdsim.simulator.device import load
from herdsim.simulator.device.load import with_fields
from support.air_text import dma, function, i32, launch, segment


def looping(op):
    return f"""func.func @main() {{
      %one = arith.constant 1 : index
      air.herd @herd tile (%x, %y) in (%w=%one, %h=%one) {{
        %t = memref.alloc() : memref<64xbf16, 2>
        %zero = arith.constant 0.0 : bf16
        linalg.fill ins(%zero : bf16) outs(%t : memref<64xbf16, 2>)
        affine.for %i = 0 to 64 step 16 {{
          %v = vector.transfer_read %t[%i], %zero {{in_bounds = [true]}} : memref<64xbf16, 2>, vector<16xbf16>
          %r = {op} : vector<16xbf16>
          vector.transfer_write %r, %t[%i] {{in_bounds = [true]}} : vector<16xbf16>, memref<64xbf16, 2>
        }}
      }}
      return
    }}"""


def run(device, op="arith.addf %v, %v"):
    return herdsim.run(herdsim.compile(looping(op), device=device), timing_only=True)


def test_a_calibrated_run_states_the_recorded_error():
    record, result = herdsim.load_device("npu2").calibration, run("npu2")
    reported = result.to_dict()["expected_error"]
    assert (reported["known"], reported["median"], reported["p90"]) == (
        True,
        record.median_error,
        record.p90_error,
    )
    assert f"error    {record.median_error:.0%} median, {record.p90_error:.0%} at the 90th" in str(result)


@pytest.mark.parametrize("name", ["npu1", "xcvc1902", "xcve2802"])
def test_a_device_that_is_not_calibrated_says_so(name):
    result = run(name)
    assert f"unknown: {name} is not calibrated" in str(result)
    assert result.to_dict()["expected_error"]["median"] is None


def test_an_op_that_no_measured_run_had_is_named():
    expected = run("npu2", "math.exp %v").expected_error
    assert (expected.median, expected.uncalibrated) == (None, ("core.vector.exp",))
    assert "not calibrated for vector.exp" in str(expected)


@pytest.mark.parametrize(
    ("changes", "changed"),
    [
        ({"dram.read_bytes_per_cycle": 5, "clock_hz": 1e9}, ("clock_hz", "dram")),
        ({"core.load_cycles": 1}, ("core",)),
        ({"columns": 4, "name": "half", "kernels.exp.cycles_per_unit": 3}, ()),
    ],
)
def test_only_a_change_to_the_timing_voids_the_error(changes, changed):
    expected = run(with_fields(herdsim.load_device("npu2"), changes)).expected_error
    assert (expected.changed, expected.median is None) == (changed, bool(changed))


def test_npu2_is_its_published_figures_with_the_fitted_fields():
    """If this fails, a figure under the preset has changed: make the preset again with benchmarks/accuracy.py."""
    npu2 = herdsim.load_device("npu2")
    published = herdsim.load_device(Path(load.__file__).parent / "presets" / "published" / "npu2.toml")
    values = {}
    for name in npu2.calibration.fitted:
        value = npu2.model_dump()
        for key in name.split("."):
            value = value[key]
        values[tuple(name.split("."))] = value
    assert with_values(published, values) == npu2.model_copy(update={"calibration": None})


def test_a_dispatch_of_several_launches_borrows_no_error_from_those_of_one():
    copy = launch(segment(dma("%b", i32(64), "%a", i32(64)), a=i32(64), b=i32(64)), a=i32(64), b=i32(64))
    one, two = (herdsim.run(function(copy * count, a=i32(64), b=i32(64))).expected_error for count in (1, 2))
    assert one.p90 is not None
    assert (two.p90, two.uncalibrated) == (None, ("several launches",))
