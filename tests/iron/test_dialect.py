"""Designs that are written with the dialect's builders, and that only print their module."""

import numpy as np
import pytest

from support.command import codes, herdsim_command, run_with_report
from support.iron import script

DESIGN = """
import sys
from aie.dialects.aie import *
from aie.dialects.aiex import *
from aie.extras.context import mlir_mod_ctx

with mlir_mod_ctx() as ctx:
    @device(AIEDevice.npu1_1col)
    def design():
        shim, memory, worker = tile(0, 0), tile(0, 1), tile(0, 2)
        outer = object_fifo("outer", shim, memory, 2, ints(8))
        inner = object_fifo("inner", memory, worker, [2, 3], ints(4))
        object_fifo_link(outer, inner)
        back = object_fifo("back", worker, shim, 2, ints(4))
        step = buffer(worker, ints(1), "step", initial_value=np.int32([100]))

        @core(worker)
        def add_step():
            for _ in range_(sys.maxsize):
                given, made = inner.acquire(ObjectFifoPort.Consume, 1), back.acquire(ObjectFifoPort.Produce, 1)
                for i in range_(4):
                    made[i] = given[i] + step[0]
                inner.release(ObjectFifoPort.Consume, 1)
                back.release(ObjectFifoPort.Produce, 1)

        SEQUENCE
    print(ctx.module)
"""
SEQUENCES = {
    "memcpy": """
        @runtime_sequence(ints(16), ints(1), ints(16))
        def sequence(a, unused, b):
            npu_dma_memcpy_nd(metadata=outer, bd_id=1, mem=a, sizes=[1, 1, 2, 8], strides=[0, 0, 1, 2])
            npu_dma_memcpy_nd(metadata="back", bd_id=0, mem=b, sizes=[1, 1, 1, 16])
            dma_wait(back)""",
    "tasks": """
        @runtime_sequence(ints(16), ints(1), ints(16))
        def sequence(a, unused, b):
            up = shim_dma_single_bd_task(outer, a, sizes=[2, 1, 1, 8], strides=[1, 0, 0, 2])
            down = dma_configure_task_for(back, issue_token=True)
            with bds(down) as bd:
                with bd[0]:
                    dma_bd(b, offset=0, len=4)
                    next_bd(bd[1])
                with bd[1]:
                    shim_dma_bd(b, offset=4, sizes=[1, 1, 1, 12])
                    EndOp()
            dma_start_task(up, down)
            dma_await_task(down)
            dma_free_task(up)""",
    "of 2024": """
        @FuncOp.from_py_func(T.memref(16, T.i32()), T.memref(1, T.i32()), T.memref(16, T.i32()))
        def sequence(a, unused, b):
            npu_dma_memcpy_nd(metadata="outer", bd_id=1, mem=a, sizes=[1, 1, 2, 8], strides=[0, 0, 1, 2])
            npu_dma_memcpy_nd(metadata="back", bd_id=0, mem=b, sizes=[1, 1, 1, 16])
            npu_sync(column=0, row=0, direction=0, channel=0)""",
}
EXPECTED = [*range(100, 116, 2), *range(101, 116, 2)]


def design(folder, sequence="memcpy"):
    return script(folder, DESIGN.replace("SEQUENCE", SEQUENCES[sequence].strip()))[0]


def run_on_a_ramp(folder, program):
    np.savez(folder / "in.npz", arg0=np.arange(16, dtype=np.int32))
    done, report = run_with_report(folder, program, "--args", folder / "in.npz", "--save", folder / "out.npz")
    assert (done.exit_code, report["diagnostics"]) == (0, []), done.output
    assert np.load(folder / "out.npz")["arg2"].tolist() == EXPECTED
    return done, report["runs"][0]


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_a_script_that_only_prints_is_run_and_so_is_its_text(tmp_path, sequence):
    done, of_script = run_on_a_ramp(tmp_path, design(tmp_path, sequence))
    (tmp_path / "aie.mlir").write_text(done.stdout[: done.stdout.rindex("}") + 1])
    _, of_text = run_on_a_ramp(tmp_path, tmp_path / "aie.mlir")
    assert of_script["device"] == of_text["device"] == "npu1"
    assert of_script["cycles"] == of_text["cycles"]


def test_a_script_that_fails_after_building_runs_nothing(tmp_path):
    path = design(tmp_path)
    path.write_text(path.read_text() + "raise ValueError('late')\n")
    done, report = run_with_report(tmp_path, path, "--save", tmp_path / "out.npz")
    assert (done.exit_code, codes(report), report["runs"]) == (1, ["script"], [])
    assert not (tmp_path / "out.npz").exists()


def test_a_script_with_data_of_its_own_takes_no_files(tmp_path):
    done = herdsim_command("run", script(tmp_path, "")[0], "--save", tmp_path / "out.npz")
    assert done.exit_code == 2
    assert "this script brings its own data" in done.output


HOSTS = """
import shutil
from aie.utils import DefaultNPURuntime, NPUKernel
from aie.utils.xrt import execute, setup_aie

a, b = iron.arange(16, dtype=np.int32), iron.zeros(16, dtype=np.int32)
handle = DefaultNPURuntime.load(NPUKernel("out/final.xclbin", "out/insts.bin"))
assert DefaultNPURuntime.run(handle, [a, iron.zeros(1, dtype=np.uint8), b, iron.zeros(1)]).is_success()
print(b.numpy().tolist())
app = setup_aie("out/final.xclbin", "out/insts.bin", 16, np.int32, 1, np.int32, 16, np.int32)
print(execute(app, a.numpy(), np.int32([0])).tolist())
"""


def test_aiecc_writes_files_that_hosts_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    design(tmp_path)
    script(tmp_path, HOSTS, "host.py")
    flags = "--aie-generate-xclbin --no-compile-host --xclbin-name=out/final.xclbin --no-xchesscc --peano /nowhere"
    flags += " --aie-generate-npu-insts --npu-insts-name out/insts.bin"
    steps = f"python design.py > aie.mlir && aiecc.py {flags} aie.mlir && python host.py > host.txt"
    assert herdsim_command("exec", "--", "sh", "-c", steps).exit_code == 0
    assert (tmp_path / "host.txt").read_text() == f"{EXPECTED}\n" * 2
    assert (tmp_path / "out" / "insts.bin").stat().st_size % 4 == 0


@pytest.mark.parametrize(("contents", "status"), [(None, 2), (b"xclbin2\0", 3), (b"{}", 3), (b"", 2)])
def test_a_file_that_herdsim_did_not_build_is_refused(tmp_path, monkeypatch, contents, status):
    monkeypatch.chdir(tmp_path)
    if contents is not None:
        (tmp_path / "final.xclbin").write_bytes(contents)
    path, _ = script(tmp_path, "from aie.utils import NPUKernel\nNPUKernel('final.xclbin', 'final.xclbin')()")
    done, report = run_with_report(tmp_path, path)
    assert (done.exit_code, report["diagnostics"][0]["file"]) == (status, "final.xclbin")
