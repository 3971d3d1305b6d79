"""Files that earlier releases wrote. They are never regenerated: a new version gets a new folder."""

import json
from pathlib import Path

import numpy as np
import pytest

import herdsim
from support.binaries import RAMP, buffer, fetched, from_elf, from_xclbin

VERSIONS = sorted(path for path in Path(__file__).parent.iterdir() if path.name.isdecimal())
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


@each_version
def test_a_saved_program_runs(folder):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 16, 16), dtype=np.int32)
    result = herdsim.run(herdsim.load_program(folder / "program.json"), a, b)
    assert np.array_equal(result.arguments[2], a @ b)
    assert result.program.device.name == "npu1"


@each_version
def test_a_report_can_be_compared_and_its_keys_are_still_written(folder):
    (stored,) = json.loads((folder / "report.json").read_text())["runs"]
    result = herdsim.run(herdsim.load_program(folder / "program.json"))
    (compared,) = herdsim.compare(folder / "report.json", result).to_dict()["runs"]
    assert compared["time"]["cycles"]["before"] == stored["cycles"]
    assert result.bytes_moved == stored["bytes_moved"]
    assert stored.keys() <= result.to_dict().keys()


@each_version
def test_a_device_file_loads_with_its_calibration(folder):
    device = herdsim.load_device(folder / "device.toml")
    assert (device.columns, device.control.dispatch_us) == (8, 74.77)
    assert device.calibration is not None


@pytest.mark.parametrize("folder", [f for f in VERSIONS if (f / "add.elf").exists()], ids=lambda f: f.name)
def test_binaries_load_and_run(folder):
    for add in (from_elf(folder / "add.elf"), from_xclbin(folder / "add.xclbin", folder / "add.insts.bin")):
        add(buffer(RAMP), output := buffer())
        assert np.array_equal(fetched(output), RAMP + 1)
