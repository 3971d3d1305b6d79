"""The error that a run states, on a record of round numbers and on the presets."""

import math
import re
from pathlib import Path

import pytest

import herdsim
from herdsim.calibrate.parameters import with_values
from herdsim.simulator.device import load
from herdsim.simulator.device.load import with_fields
from herdsim.simulator.report.accuracy import Basis, basis_of, error_of_total, expected_error, margin
from herdsim.simulator.report.evidence import NOISE, OWN_KERNELS, PARTS, checksums
from herdsim.simulator.report.exposure import Exposure
from support.devices import round_device
from support.report_runs import doubling, launches, run_text

MEASURED = round_device(
    calibration={
        "runs": 9,
        "source": "",
        "median_error": 0.02,
        "p90_error": 0.05,
        "noise": 0.04,
        "parts": {"dispatch": {"p90_error": 0.2, "runs": 5}, "dram": {"p90_error": 0.1, "runs": 4}},
    }
)


def stated(*exposures):
    """For a run of 1,000 cycles. Each exposure is a part, its cycles on the critical path, and its busy cycles."""
    return expected_error(MEASURED, Basis([Exposure(*one, 1000) for one in exposures], 1000))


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


def test_each_part_is_in_doubt_for_its_share_and_the_doubts_add_as_squares():
    error = stated(("dispatch", 600, 0), ("dram", 400, 400))
    assert [(part.part, part.share, part.p90) for part in error.parts] == [
        ("dispatch", 0.6, 0.12),
        ("dram", 0.4, 0.04),
        ("noise", 0, 0.04),
    ]
    assert error.p90 == round(math.hypot(0.12, 0.04, 0.04), 4)
    assert str(error) == "up to 13% in 9 runs of 10, most of all from the host's dispatch"


def test_a_part_that_no_run_measured_widens_the_error_and_is_named():
    error = stated(("dram", 500, 500), ("core.scalar", 500, 500))
    assert error.parts[0].p90 == PARTS["core.scalar"].assumed / 2
    assert error.uncalibrated == ("core.scalar",)
    assert str(error).endswith("from scalar code, which no measured run checks")


def test_a_kernel_s_error_follows_where_its_cycles_come_from():
    exposures = [Exposure("kernels.@mine", 1000, 1000, 1000)]
    errors = [expected_error(MEASURED, Basis(exposures, 1000, {"kernels.@mine": one})) for one in OWN_KERNELS]
    assert [error.parts[0].p90 for error in errors] == pytest.approx([0.3, 0.6, 1])
    assert "a rough count of the C++ of mine" in str(errors[-1])


def test_a_record_from_before_the_parts_vouches_for_the_machine_and_not_for_core_code():
    covers = ["kernels.rope", "kernels.@mine"]
    old = round_device(
        calibration={"runs": 9, "source": "", "median_error": 0.02, "p90_error": 0.07, "covers": covers}
    )
    dram, mine, rope = (
        expected_error(old, Basis([Exposure(part, 1000, 0, 1000)], 1000)) for part in ("dram", *covers[::-1])
    )
    assert dram.p90 == mine.p90 == 0.07
    assert rope.p90 > 0.6 and str(rope).endswith("has to be calibrated again")


@pytest.mark.parametrize("part", ["core.matrix", "load"])
def test_such_a_record_asks_for_a_calibration_even_where_the_machine_is_most_in_doubt(part):
    old = round_device(calibration={"runs": 9, "median_error": 0.02, "p90_error": 0.12})
    error = expected_error(old, Basis([Exposure("dram", 900, 0, 1000), Exposure(part, 100, 0, 1000)], 1000))
    text = "up to 13% in 9 runs of 10, most of all from the machine as a whole; this device has to be calibrated again"
    assert error.text == error_of_total([(error.to_json(), 1)] * 2, 0)["text"] == text


@pytest.mark.parametrize(("busy", "doubt"), [(600, 0), (900, 0.35)])
def test_hidden_work_counts_once_its_error_could_outgrow_the_launch(busy, doubt):
    error = stated(("dram", 1000, 1000), ("core.scalar", 0, busy))
    assert {part.part: part.p90 for part in error.parts}["core.scalar"] == pytest.approx(doubt)


def test_a_total_adds_the_doubts_of_one_part_and_has_its_changes_of_design():
    host, memory = stated(("dispatch", 1000, 0)).to_json(), stated(("dram", 1000, 1000)).to_json()
    assert error_of_total([(host, 10), (host, 30)], 0)["p90"] == host["p90"]
    total = error_of_total([(host, 25), (memory, 50)], 25)
    assert {part["part"]: part["p90"] for part in total["parts"]} == pytest.approx(
        {"switch": PARTS["switch"].assumed / 4, "dispatch": 0.05, "dram": 0.05, "noise": 0.03}
    )
    assert total["uncalibrated"] == ["switch"]
    assert total["text"].endswith("from changes of design, which no measured run checks")
    unknown = run("xcvc1902").expected_error.to_json()
    assert error_of_total([(host, 10), (unknown, 10)], 5) == unknown


def test_what_two_variants_share_cancels_in_the_margin_between_them():
    short, long = (run_text(doubling(trips), device=MEASURED) for trips in (50, 100))
    assert margin(long, long) == NOISE
    assert NOISE < margin(long, short) < long.expected_error.p90
    assert margin(run_text(doubling()), long) is None


@pytest.mark.parametrize("name", ["npu1", "npu2"])
@pytest.mark.parametrize("text", [doubling(200), launches(2), looping("math.exp %v")], ids=range(3))
def test_every_run_on_an_npu_states_a_figure_in_plain_words(name, text):
    result = run_text(text, device=name, timing_only=True)
    error = result.to_dict()["expected_error"]
    assert error["known"] and 0 < error["median"] < error["p90"] < 1 and not error["changed"]
    assert sum(basis_of(result).shares().values()) == pytest.approx(1)
    assert f"error    up to {error['p90']:.0%} in 9 runs of 10" in str(result)
    assert not re.search(r"[_.@]", error["text"])


def test_a_run_in_which_nothing_takes_time_has_only_the_noise():
    assert [
        part.part for part in run_text("func.func @main() { return }", device="npu2").expected_error.parts
    ] == ["noise"]


@pytest.mark.parametrize("name", ["xcvc1902", "xcve2802"])
def test_a_device_that_is_not_calibrated_says_so(name):
    result = run(name)
    assert f"unknown: {name} is not calibrated" in str(result)
    assert result.to_dict()["expected_error"]["median"] is None


@pytest.mark.parametrize(
    ("changes", "changed"),
    [
        ({"control.dispatch_us": 80}, ("control",)),
        ({"core.call_cycles": 99, "dram.aliasing_efficiency": 1}, ("core", "dram")),
        ({"columns": 4, "name": "half"}, ()),
    ],
)
def test_only_a_change_to_the_timing_widens_the_error(changes, changed):
    npu2 = herdsim.load_device("npu2")
    before, after = (
        run_text(doubling(200), device=d).expected_error for d in (npu2, with_fields(npu2, changes))
    )
    assert (after.changed, after.p90 > before.p90) == (changed, bool(changed))
    assert ("differ from the calibrated ones" in str(after)) == bool(changed)


def doubt_after(changes, part, name="npu2"):
    """The doubt of a run that is all one part, and its changed tables."""
    device = with_fields(herdsim.load_device(name), changes)
    error = expected_error(device, Basis([Exposure(part, 1000, 0, 1000)], 1000))
    return next(one.p90 for one in error.parts if one.part == part), error.changed


@pytest.mark.parametrize(("part", "field"), [("dispatch", "dispatch_us"), ("load", "load_core_us")])
def test_the_host_s_costs_are_widened_only_by_their_own_fields(part, field):
    own, _ = doubt_after({}, part)
    assert doubt_after({"control.queue_depth": 8, "control.switch_core_us": 1}, part) == (own, ())
    widened = pytest.approx(math.hypot(own, PARTS[part].assumed), abs=1e-4)
    assert doubt_after({f"control.{field}": 1}, part) == (widened, ("control",))


@pytest.mark.parametrize(
    ("part", "family", "doubt"),
    [
        ("matmul_bf16", "matmul_bf16", 0.4243),
        ("matmul_i8", "matmul_output", 0.4243),
        ("@mine", "@mine", 0.4243),
    ],
)
def test_a_rate_for_a_kernel_that_no_measured_run_had_is_a_change(part, family, doubt):
    rate = {f"kernels.{family}.cycles_per_unit": 9}
    assert doubt_after(rate, f"kernels.{part}", "npu1") == (doubt, (f"kernels.{family}",))
    assert doubt_after(rate, "kernels.rope", "npu1") == (0.6, ())


def test_a_rate_that_the_device_had_when_it_was_calibrated_is_no_change():
    rate = {"kernels.exp.cycles_per_unit": 9}
    recorded = checksums(with_fields(herdsim.load_device("npu1"), rate), ())
    assert doubt_after(rate | {"calibration.checksums": recorded}, "kernels.exp", "npu1") == (0.6, ())


def test_faster_streams_are_told_though_they_leave_the_critical_path():
    assert doubt_after({"streams.bytes_per_cycle": 64}, "dram") == (doubt_after({}, "dram")[0], ("streams",))


def test_a_change_is_told_even_where_another_part_is_most_in_doubt():
    slow = with_fields(herdsim.load_device("npu2"), {"clock_hz": 1e9})
    text = str(run_text(doubling(), device=slow).expected_error)
    assert text.endswith("the host's dispatch; some of the device's figures differ from the calibrated ones")


def test_a_transfer_on_the_chip_borrows_no_error_from_whole_programs():
    on_chip, from_dram = (
        herdsim.dma(shape=(4096,), route=route, device="npu2").to_dict()["expected_error"]
        for route in ("L2:L1", "L3:L2")
    )
    assert {part["part"] for part in on_chip["parts"]} <= {"streams", "latency"}
    assert {part["runs"] for part in on_chip["parts"]} == {0}
    assert on_chip["p90"] == pytest.approx(PARTS["streams"].assumed, abs=0.005)
    assert from_dram["p90"] > on_chip["p90"]


@pytest.mark.parametrize("name", ["npu1", "npu2"])
def test_a_preset_is_its_published_figures_with_the_fitted_fields(name):
    """If this fails, a figure under the preset has changed: make the preset again with benchmarks/accuracy.py."""
    preset = herdsim.load_device(name)
    published = herdsim.load_device(Path(load.__file__).parent / "presets" / "published" / f"{name}.toml")
    values = {}
    for field in preset.calibration.fitted:
        value = preset.model_dump()
        for key in field.split("."):
            value = value[key]
        values[tuple(field.split("."))] = value
    assert with_values(published, values) == preset.model_copy(update={"calibration": None})
    assert preset.calibration.checksums == checksums(preset, preset.calibration.covers)
