"""Time a sweep of a hundred points of a 512-cubed GEMM, timing only, on two cores.

    python benchmarks/sweep.py [--upstream MLIR_AIR_CHECKOUT]

CPU time counts every process of the sweep. It holds on a busy machine too, where wall time does not.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

UPSTREAM_GEMM = "programming_examples/matrix_multiplication/bf16_in_bf16_out/run.py"
# Each grid has twenty tilings that fit, at five rates of DRAM, so that every point is simulated.
RATES = "--field dram.read_bytes_per_cycle=8..40+8"
OWN_GRID = f"--flag tile-m=16,32 --flag tile-n=32,64 --flag tile-k=8..128x2 {RATES}"
UPSTREAM_GRID = f"--flag tile-m=16,32 --flag tile-n=32,64 --flag tile-k-l1=8..128x2 {RATES}"


def measure(name: str, program: str, grid: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--timing-only", "--device", "npu2", "--jobs", "2", "--json", "rows.json"]
        command = [sys.executable, "-m", "herdsim", "sweep", program, *options, *grid.split()]
        before, start = os.times(), time.perf_counter()
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        wall, after = time.perf_counter() - start, os.times()
        rows = json.loads(Path(folder, "rows.json").read_text())["rows"]
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    statuses = ", ".join(
        f"{count} {status}" for status, count in Counter(row["status"] for row in rows).items()
    )
    load = f", load average {os.getloadavg()[0]:.1f}" if hasattr(os, "getloadavg") else ""
    print(
        f"{name}: {len(rows)} points ({statuses}) in {wall:.1f} s, with {cpu:.1f} s of CPU{load}", flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--upstream", type=Path, help="also sweep the bf16 GEMM of this MLIR-AIR checkout")
    upstream = parser.parse_args().upstream
    measure("gemm", "gemm", OWN_GRID)
    if upstream:
        measure("MLIR-AIR's bf16 GEMM", str(upstream.resolve() / UPSTREAM_GEMM), UPSTREAM_GRID)
