"""What the host may pass to a design: pointers of no shape, outputs that are returned, and pyxrt's buffers."""

import re

import numpy as np
import pytest

import herdsim
from herdsim.air.backend.xrt import XRTBackend
from herdsim.air.backend.xrt_runner import XRTRunner
from herdsim.air.ir import Module
from herdsim.simulator.diagnostics import HerdsimError
from support.air_text import alloc, dma, function, herd, in_herd
from support.command import codes, run_with_report

HOST, TILE, POINTER = "memref<16xi32>", "memref<16xi32, 2>", "memref<*xi32>"
DATA = np.arange(32, dtype=np.int32)


def copy(source=HOST, window=""):
    return alloc("p", TILE) + dma("%p", TILE, f"%a{window}", source) + dma("%b", HOST, "%p", TILE)


def test_an_unranked_argument_is_a_flat_buffer_of_the_size_given():
    text = in_herd(copy(POINTER, "[16] [16] [1]"), a=POINTER, b=HOST)
    assert np.array_equal(herdsim.run(text, DATA, np.zeros(16, np.int32)).arguments[1], DATA[16:])
    with pytest.raises(HerdsimError, match="out-of-bounds"):
        herdsim.run(text, DATA[:31], np.zeros(16, np.int32))


def test_edge_tiles_run_if_the_unranked_buffer_holds_them_whole():
    text = in_herd(copy(POINTER, "[16] [16] [1]"), a=POINTER, b=HOST)
    text = re.sub(r"(air\.launch.*) \{", r"\1 attributes {air.actual_sizes = array<i64: 28>} {", text)
    assert np.array_equal(herdsim.run(text, DATA, np.zeros(16, np.int32)).arguments[1], DATA[16:])
    with pytest.raises(herdsim.UnsupportedError, match="actual_sizes"):
        herdsim.run(text, DATA[:28], np.zeros(16, np.int32))


def test_the_backend_may_leave_out_numbers_at_the_end_that_nothing_reads():
    text = function(herd(copy(), a=HOST, b=HOST), a=HOST, b=HOST, grid="i32", point="i32")
    assert XRTRunner().run_test(Module.parse(text), [DATA[:16]], [DATA[:16]]) == 0


def test_the_backend_receives_a_returned_buffer_as_a_last_argument():
    text = function(alloc("b", HOST) + herd(copy(), a=HOST, b=HOST), a=HOST)
    text = text.replace(") {", f") -> {HOST} {{", 1).replace("return", f"return %b : {HOST}")
    module = Module.parse(text)
    assert XRTRunner().run_test(module, [DATA[:16]], [DATA[:16]]) == 0
    assert np.array_equal(XRTBackend().compile_and_load(module)(DATA[:16], DATA[16:])[1], DATA[:16])
    assert f"-> {HOST}" in str(module)


HOST_PROGRAM = """import numpy as np, pyxrt as xrt
from air.backend.xrt import XRTBackend
from air.ir import Module
XRTBackend().compile(Module.parse(open("copy.mlir").read()))
npu, binary = xrt.device(0), xrt.xclbin("air.xclbin")
npu.register_xclbin(binary)
kernel = xrt.kernel(xrt.hw_context(npu, binary.get_uuid()), binary.get_kernels()[0].get_name())
words = np.fromfile("air.insts.bin", np.uint32)
code, a, b = (xrt.bo(npu, size, xrt.bo.host_only, kernel.group_id(1)) for size in (words.nbytes, 64, SIZE))
code.write(words, 0)
a.write(np.arange(16, dtype=np.int32), 0)
a.sync(xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE)
kernel(3, code, len(words), a, b).wait()
print(b.read(64, 0).view(np.int32).sum())
"""


@pytest.mark.parametrize(("size", "status"), [(64, 0), (32, 2)])
def test_a_host_program_drives_a_design_through_pyxrt(size, status, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "copy.mlir").write_text(in_herd(copy(), a=HOST, b=HOST))
    (tmp_path / "host.py").write_text(HOST_PROGRAM.replace("SIZE", str(size)))
    done, report = run_with_report(tmp_path, "host.py")
    assert (done.exit_code, codes(report)) == (status, ["input"] * bool(status))
    assert done.stdout.startswith("120\n") == (status == 0)
