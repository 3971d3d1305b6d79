"""Files that earlier releases wrote. They are never regenerated: a new version gets a new folder."""

import json
import platform
from pathlib import Path

import numpy as np
import pytest

import herdsim
from herdsim.simulator.program.storage import PROGRAM_FORMAT
from herdsim.sweep import journal
from support.binaries import RAMP, buffer, fetched, from_elf, from_xclbin


def each_version_of(name):
    """A folder holds only the formats that have reached its number."""
    folders = sorted(path.parent for path in Path(__file__).parent.glob(f"*/{name}"))
    assert folders, name
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: folder.name)


def test_the_present_format_of_programs_has_a_sample():
    sample = Path(__file__).parent / str(PROGRAM_FORMAT) / "program.json"
    assert json.loads(sample.read_text())["format"] == PROGRAM_FORMAT


@each_version_of("program.json")
def test_a_saved_program_runs(folder):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 16, 16), dtype=np.int32)
    result = herdsim.run(herdsim.load_program(folder / "program.json"), a, b)
    assert np.array_equal(result.arguments[2], a @ b)
    assert result.program.device.name == "npu1"


@each_version_of("locks.json")
def test_cores_still_take_turns_on_a_shared_buffer(folder):
    """One core writes twice a row, a second adds the row, and two more each double a half of that."""
    rows = np.arange(64, dtype=np.int32).reshape(4, 16)
    result = herdsim.run(herdsim.load_program(folder / "locks.json"), rows)
    assert np.array_equal(result.arguments[1], 6 * rows)
    assert result.cycles == 4920  # As the release that wrote format 1 counted them.
    assert {found.severity for found in result.diagnostics} <= {"note"}


@each_version_of("ring.json")
def test_a_ring_still_goes_round(folder):
    data = np.arange(256, dtype=np.int32)
    assert np.array_equal(herdsim.run(herdsim.load_program(folder / "ring.json"), data).arguments[1], data)


@each_version_of("iron.json")
def test_a_resident_design_runs(folder):
    x = np.arange(65536, dtype=np.int32)
    assert np.array_equal(
        herdsim.run(herdsim.load_program(folder / "iron.json"), x, 2 * x).arguments[2], 3 * x
    )


@each_version_of("native.json")
def test_compiled_cxx_runs_only_if_it_is_trusted(folder):
    """It was built for any x86-64 from: `static int calls; ++calls; tile[i] = 2 * tile[i] + calls;`."""
    ramp = np.arange(16, dtype=np.int32)
    with pytest.raises(herdsim.InputError, match="native code"):
        herdsim.run(herdsim.load_program(folder / "native.json"), ramp)
    program = herdsim.load_program(folder / "native.json", run_native_code=True)
    if platform.machine() != "x86_64":
        pytest.skip("the sample holds x86-64 code")
    result = herdsim.run(program, ramp)
    assert np.array_equal(result.arguments[0], 2 * ramp + 1)
    assert result.to_dict()["kernels"] == [{"name": "count", "by": "compiled"}]


@each_version_of("sweep.jsonl")
def test_every_point_of_a_journal_is_found(folder, monkeypatch):
    points = [json.loads(line) for line in (folder / "sweep.jsonl").read_text().splitlines()[1:]]
    monkeypatch.setattr(journal, "digest", points[0]["outcome"]["reads"].get)
    opened = journal.Journal(str(folder / "sweep.jsonl"))
    assert [opened.find(point["key"], None).figures.cycles for point in points] == [37564, 25923]


@each_version_of("report.json")
def test_a_report_can_be_compared_and_its_keys_are_still_written(folder):
    (stored,) = json.loads((folder / "report.json").read_text())["runs"]
    result = herdsim.run(herdsim.load_program(folder / "program.json"))
    (compared,) = herdsim.compare(folder / "report.json", result).to_dict()["runs"]
    assert compared["time"]["cycles"]["before"] == stored["cycles"]
    assert result.bytes_moved == stored["bytes_moved"]
    assert stored.keys() <= result.to_dict().keys()


@each_version_of("device.toml")
def test_a_device_file_loads_with_its_calibration(folder):
    device = herdsim.load_device(folder / "device.toml")
    assert (device.columns, device.control.dispatch_us) == (8, 74.77)
    assert device.calibration is not None


@each_version_of("add.elf")
def test_binaries_load_and_run(folder):
    for add in (from_elf(folder / "add.elf"), from_xclbin(folder / "add.xclbin", folder / "add.insts.bin")):
        add(buffer(RAMP), output := buffer())
        assert np.array_equal(fetched(output), RAMP + 1)
