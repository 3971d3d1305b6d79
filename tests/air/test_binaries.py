"""The files that XRTBackend.compile writes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import herdsim
from herdsim import pyxrt as xrt
from herdsim.air.backend.abc import AirBackendError
from herdsim.air.backend.xrt import XRTBackend, XRTCompileArtifact
from herdsim.air.backend.xrt_runner import XRTRunner
from herdsim.session import Session
from support.binaries import RAMP, TO, adder, buffer, compiled, fetched, from_xclbin

REAL = {"xclbin": b"xclbin2\0" + b"\xff" * 40, "elf": b"\x7fELF\1\1\1" + bytes(41)}


@pytest.fixture(autouse=True)
def session():
    with Session().opened() as opened:
        yield opened


def files():
    return sorted(path.name for path in Path().iterdir())


def output_of(artifact):
    return XRTBackend().load(artifact)(RAMP, np.zeros_like(RAMP))[1]


@pytest.mark.parametrize(
    ("options", "written"),
    [
        ({}, ["air.insts.bin", "air.xclbin"]),
        ({"output_format": "elf", "instance_name": "main"}, ["air.elf"]),
        ({"output_format": "pdi"}, ["air.insts.bin", "air.pdi"]),
        ({"emit_txn_cpp": True}, ["air.xclbin"]),
        ({"output_format": "none"}, []),
    ],
)
def test_each_format_writes_its_files_and_no_others(options, written):
    compiled(**options)
    assert files() == written


def test_a_runner_leaves_no_files():
    assert XRTRunner().run_test(adder(), [RAMP], [RAMP + 1]) == 0
    assert files() == []


def test_a_copy_runs_after_the_original_is_overwritten(session):
    shutil.copy(compiled(adder(5), output_format="elf", instance_name="main").output_binary, "kept.elf")
    compiled(adder(7), output_format="elf", instance_name="main")
    assert np.array_equal(output_of(XRTCompileArtifact("kept.elf", "main:main", None)), RAMP + 5)
    assert np.array_equal(herdsim.run(herdsim.load_program("kept.elf"), RAMP).arguments[1], RAMP + 5)
    assert session.diagnostics == []


def test_loading_what_a_later_compile_overwrote_is_a_warning(session):
    first, second, _ = compiled(adder(5)), compiled(adder(7)), compiled(adder(9), "other")
    assert np.array_equal(output_of(second), RAMP + 7)
    assert session.diagnostics == []
    assert np.array_equal(output_of(first), RAMP + 5)
    (warning,) = session.diagnostics
    assert (warning.code, "air.xclbin, which a later compile" in warning.message) == ("toolchain", True)


def test_a_file_that_cannot_be_written_does_not_stop_the_script(session):
    assert np.array_equal(output_of(compiled(name="missing/air")), RAMP + 1)
    assert {(entry.severity, entry.code) for entry in session.diagnostics} == {("warning", "toolchain")}
    assert files() == []


def test_a_real_binary_is_not_overwritten(session):
    Path("air.xclbin").write_bytes(REAL["xclbin"])
    assert np.array_equal(output_of(compiled()), RAMP + 1)
    assert Path("air.xclbin").read_bytes() == REAL["xclbin"]
    assert [entry.severity for entry in session.diagnostics] == ["note"]


@pytest.mark.parametrize("kind", REAL)
def test_a_real_binary_is_refused_by_name_even_if_the_script_catches_it(session, kind):
    Path(name := f"final.{kind}").write_bytes(REAL[kind])
    for load in (getattr(xrt, kind), lambda path: XRTBackend().load(XRTCompileArtifact(path))):
        with pytest.raises(herdsim.UnsupportedError, match=f"(?i){name} is an {kind} for a real NPU"):
            load(name)
    assert session.exit_status == 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:400], "cut short"),
        (lambda text: "", "is empty"),
        (lambda text: text.replace('"format": 1', '"format": 9', 1), "has format 9"),
        (lambda text: text.replace('"kernels"', '"other"', 1), "changed since it was built"),
        (lambda text: text.replace('"checksum": "', '"checksum": "0'), "damaged"),
    ],
)
def test_a_file_that_is_not_whole_is_refused(change, words):
    path = Path(compiled(output_format="elf").output_binary)
    path.write_text(change(path.read_text()))
    with pytest.raises(AirBackendError, match=words):
        XRTBackend().load(XRTCompileArtifact(str(path)))


def test_a_missing_file_is_refused():
    with pytest.raises(AirBackendError, match="cannot read the file"):
        XRTBackend().load(XRTCompileArtifact("absent.elf"))


def test_an_xclbin_that_is_added_to_has_both_kernels():
    compiled(adder(1), "one", kernel_name="ONE")
    compiled(adder(2), "two", kernel_name="TWO", xclbin_input="one.xclbin")
    assert [kernel.get_name() for kernel in xrt.xclbin("two.xclbin").get_kernels()] == ["ONE", "TWO"]
    from_xclbin("two.xclbin", "one.insts.bin", "ONE")(buffer(RAMP), output := buffer())
    assert np.array_equal(fetched(output), RAMP + 1)


def test_a_loaded_backend_has_the_handles_of_pyxrt(session):
    backend = XRTBackend(device=None)
    assert backend.kernel is None
    backend.load(compiled())
    backend.bo_instr.sync(TO)
    output = xrt.bo(backend.device, RAMP.nbytes, xrt.bo.host_only, backend.kernel.group_id(4))
    backend.kernel(3, backend.bo_instr, len(backend.instr_v), buffer(RAMP), output).wait()
    assert np.array_equal(fetched(output), RAMP + 1)
    backend.unload()
    assert (backend.kernel, session.diagnostics) == (None, [])


BUILD = """
import os, sys
from air.backend.xrt import XRTBackend
XRTBackend().compile(open("design.mlir").read())
print(os.stat(os.environ["PEANO_INSTALL_DIR"] + "/bin/clang")[6::2])
"""
HOST = """
import os, numpy as np, pyxrt as xrt
device, words = xrt.device(0), np.fromfile("air.insts.bin", np.uint32)
kernel = xrt.kernel(xrt.hw_context(device, "air.xclbin"), "MLIR_AIE")
instructions, a, b = (xrt.bo(device, size, xrt.bo.host_only, 0) for size in (words.nbytes, 256, 256))
instructions.write(words, 0)
instructions.sync(xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE)
kernel(3, instructions, len(words), a, b).wait()
assert (np.frombuffer(b.map(), np.int32) == 3).all()
print(os.stat(os.environ["PEANO_INSTALL_DIR"] + "/bin/clang")[6::2])
"""


def test_one_command_builds_over_a_real_binary_and_another_runs_it_with_the_same_toolchain():
    Path("design.mlir").write_text(adder(3))
    Path("air.xclbin").write_bytes(REAL["xclbin"])
    command = [sys.executable, "-m", "herdsim", "exec", "--json", "report.json", "--", "python", "-c"]
    stamps = {subprocess.check_output([*command, script]) for script in (BUILD, HOST)}
    report = json.loads(Path("report.json").read_text())
    assert len(stamps) == len(report["runs"]) == 1
    assert [(entry["code"], entry["line"]) for entry in report["diagnostics"]] == [("hardware", 9)]
