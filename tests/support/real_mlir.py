"""Runs the body of a function with Debian's MLIR, and with herdsim on the host and on a core.

A body writes numbers to `%out`, which holds i64. Its own memrefs have `SPACE` where their memory space goes.
"""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import herdsim

OPT, RUNNER = shutil.which("mlir-opt-22"), shutil.which("mlir-runner-22")
needs_mlir = pytest.mark.skipif(not (OPT and RUNNER), reason="mlir-22-tools is not installed")

_TO_LLVM = """--lower-vector-mask --lower-vector-multi-reduction --convert-vector-to-scf=full-unroll
    --convert-linalg-to-loops --expand-strided-metadata --lower-affine --arith-expand
    --convert-scf-to-cf --convert-vector-to-llvm --convert-math-to-llvm --finalize-memref-to-llvm
    --convert-arith-to-llvm --convert-cf-to-llvm --convert-ub-to-llvm --convert-func-to-llvm
    --reconcile-unrealized-casts"""


def tool(command, text):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:2000]
    return done.stdout


@functools.cache
def _libraries():
    folder = Path(RUNNER).resolve().parents[1] / "lib"
    return ",".join(str(next(folder.glob(f"libmlir_{name}_utils.so*"))) for name in ("runner", "c_runner"))


def real_values(body, count):
    text = f"""func.func private @printMemrefI64(memref<*xi64>)
        func.func @body(%out: memref<{count}xi64>) {{ {body.replace("SPACE", "")} return }}
        func.func @main() {{
          %out = memref.alloc() : memref<{count}xi64>
          call @body(%out) : (memref<{count}xi64>) -> ()
          %any = memref.cast %out : memref<{count}xi64> to memref<*xi64>
          call @printMemrefI64(%any) : (memref<*xi64>) -> ()
          return
        }}"""
    lowered = tool([OPT, *_TO_LLVM.split()], text)
    printed = tool([RUNNER, "-O0", "--entry-point-result=void", f"--shared-libs={_libraries()}"], lowered)
    return [int(number) for number in re.findall(r"-?\d+", printed.partition("data =")[2])]


def our_values(body, count, *, on_core):
    host, local = f"memref<{count}xi64>", f"memref<{count}xi64, 2>"
    if on_core:
        body = f"""%one = arith.constant 1 : index
            air.herd tile (%tx, %ty) in (%nx=%one, %ny=%one) args(%host=%out) : {host} {{
              %out = memref.alloc() : {local}
              scf.execute_region {{ {body.replace("SPACE", ", 2").replace(host, local)}
                scf.yield }}
              air.dma_memcpy_nd (%host[] [] [], %out[] [] []) : ({host}, {local})
            }}"""
    text = f"func.func @main(%out: {host}) {{ {body.replace('SPACE', '')} return }}"
    return herdsim.run(text, np.zeros(count, np.int64)).arguments[0].tolist()
