"""Measure how long herdsim takes, and how that grows with the work.

    python benchmarks/speed.py [--upstream MLIR_AIR_CHECKOUT] [--quick]

A unit is the CPU time of a Python process that runs a million SimPy timeouts, measured beside each run, so the
figures carry over to other machines. It needs a system with `os.wait4`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

ASYNC_GEMM = Path(__file__).resolve().with_name("gemm_long_async.mlir")
ADDITIONS = str(Path(__file__).resolve().with_name("additions.py"))
UNIT = """
import simpy
env = simpy.Environment()
def tick():
    for _ in range(1_000_000):
        yield env.timeout(1)
env.process(tick())
env.run()
"""
OWN_RUNS = {
    "Start-up: `segment_alloc`": ["segment_alloc"],
    "Asynchronous GEMM, timing only": [str(ASYNC_GEMM), "--device", "npu1", "--timing-only"],
    "The same with data and every check": [str(ASYNC_GEMM), "--device", "npu1"],
    "`gemm`, bf16, 2048 cubed, 32 cores": ["gemm", "--", "--m=2048", "--n=2048", "--k=2048", "--herd-m=8"],
    "`channel_pipeline`, 100,000 chunks, timing only": [
        "channel_pipeline",
        "--timing-only",
        "--",
        "--chunks=100000",
        "--chunk=16",
    ],
    "200 dispatches of `vector_add`": [ADDITIONS, "--", "air", "--calls=200"],
    "IRON: `iron_vector_add`, 8M elements": [ADDITIONS, "--", "iron", f"--elements={8 << 20}"],
    "IRON: 200 dispatches of `iron_vector_add`": [ADDITIONS, "--", "iron", "--calls=200"],
    "C++ kernels: `scale_kernel`": ["scale_kernel"],
    "IRON with C++ kernels: `iron_gemm`, bf16, 512 cubed, 16 cores": ["iron_gemm"],
}
UPSTREAM_RUNS = {
    "Start-up: MLIR-AIR's `segment_alloc`": "segment_alloc/segment_alloc.py --device npu1",
    "MLIR-AIR's bf16 add, 8M elements": "eltwise_add/eltwise_add.py -- --shape 8388608 "
    "--tile 2048 --dtype bf16 --herd-shape 8",
    "MLIR-AIR's bf16 GEMM, 2048 cubed, 32 cores": "matrix_multiplication/bf16_in_fp32_out/run.py -- --arch aie2p "
    "--codegen external --m 2048 --k 2048 --n 2048 --tile-m 64 --tile-k-l2 512 --tile-k-l1 32 --tile-n 128 "
    "--herd-m 8 --herd-n 4 --compile-mode compile-and-run",
    "MLIR-AIR's attention, 4,096 tokens, 4 heads": "flash_attention/kernel_fusion_based/attn_npu2.py -- --lk 4096 "
    "--lq 4096 --lkp 64 --lqp 256 --dk 64 --dv 64 --num-heads 4 --num-kv-heads 4",
}
STREAMING = """
func.func @main(%a: memref<{size}xi32>, %b: memref<{size}xi32>) {{
  %points = arith.constant {points} : index
  air.launch (%p) in (%np=%points) args(%la=%a, %lb=%b) : memref<{size}xi32>, memref<{size}xi32> {{
    %one = arith.constant 1 : index
    %four = arith.constant 4 : index
    air.herd tile (%x, %y) in (%nx=%four, %ny=%one) args(%hp=%p, %ha=%la, %hb=%lb)
        : index, memref<{size}xi32>, memref<{size}xi32> {{
      affine.for %i = 0 to {trips} {{
        %at = affine.apply affine_map<(p, i, x) -> (((p * {trips} + i) * 4 + x) * 64)>(%hp, %i, %x)
        %tile = memref.alloc() : memref<64xi32, 2>
        air.dma_memcpy_nd (%tile[] [] [], %ha[%at] [64] [1]) : (memref<64xi32, 2>, memref<{size}xi32>)
        linalg.add ins(%tile, %tile : memref<64xi32, 2>, memref<64xi32, 2>) outs(%tile : memref<64xi32, 2>)
        air.dma_memcpy_nd (%hb[%at] [64] [1], %tile[] [] []) : (memref<{size}xi32>, memref<64xi32, 2>)
        memref.dealloc %tile : memref<64xi32, 2>
      }}
    }}
  }}
  return
}}
"""


def streaming(points: int, trips: int) -> str:
    return STREAMING.format(points=points, trips=trips, size=points * trips * 256)


def on_one_core(body: str, elements: int) -> str:
    """A function whose one core has `%a` and `%b`, of so many elements."""
    host = f"memref<{elements}xi32>"
    return f"""
    func.func @main(%x: {host}, %y: {host}) {{
      %one = arith.constant 1 : index
      air.herd tile (%column, %row) in (%columns=%one, %rows=%one) args(%a=%x, %b=%y) : {host}, {host} {{
        {body.replace("HOST", host)}
      }}
      return
    }}"""


def there_and_back(buffer: str, kind: str, start: object, size: object) -> str:
    return f"""
    air.dma_memcpy_nd ({buffer}[0] [{size}] [1], %a[{start}] [{size}] [1]) : ({kind}, HOST)
    air.dma_memcpy_nd (%b[{start}] [{size}] [1], {buffer}[0] [{size}] [1]) : (HOST, {kind})
    """


def many_buffers(count: int) -> str:
    kind = "memref<4xi32, 2>"
    each = (
        f"%p{i} = memref.alloc() : {kind} {there_and_back(f'%p{i}', kind, 4 * i, 4)} memref.dealloc %p{i} : {kind}"
        for i in range(count)
    )
    return on_one_core("\n".join(each), 4 * count)


def changing_sizes(trips: int) -> str:
    kind = f"memref<{trips}xi32, 2>"
    loop = f"affine.for %size = 1 to {trips + 1} {{ {there_and_back('%p', kind, 0, '%size')} }}"
    return on_one_core(f"%p = memref.alloc() : {kind}\n{loop}\nmemref.dealloc %p : {kind}", trips)


# Each gives a program for 1, 10 or 100 times the work.
GROWING: dict[str, Callable[[int], str]] = {
    "Trips of the asynchronous GEMM": lambda n: ASYNC_GEMM.read_text().replace("5120", str(64 * n)),
    "Trips of a streaming loop": lambda n: streaming(1, 100 * n),
    "Points of a launch grid": lambda n: streaming(10 * n, 10),
    "Buffers": lambda n: many_buffers(8 * n),
    "Trips, with a new size on each": lambda n: changing_sizes(30 * n),
}


def process_cost(command: list[str]) -> tuple[float, float]:
    """CPU seconds and peak MiB of a whole process."""
    with tempfile.TemporaryDirectory() as folder:
        child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{' '.join(command)} ended with status {child.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (
        1 << 20 if sys.platform == "darwin" else 1 << 10
    )


def whole_runs(runs: dict[str, list[str]], repeats: int) -> Iterator[str]:
    yield "| Work | Units | CPU seconds | Peak MiB |\n|---|---|---|---|"
    for name, words in runs.items():
        commands = ([sys.executable, "-c", UNIT], [sys.executable, "-m", "herdsim", "run", *words])
        # The first run fills the caches of Python's byte code and of compiled C++.
        process_cost(commands[1])
        samples = [[process_cost(command) for command in commands] for _ in range(repeats)]
        units = statistics.median(run[0] / unit[0] for unit, run in samples)
        seconds, mib = (statistics.median(run[i] for _, run in samples) for i in (0, 1))
        yield f"| {name} | {units:.2f} | {seconds:.2f} | {mib:.0f} |"


def cpu_ms(work: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return 1000 * (time.process_time() - start)

    return min(once() for _ in range(repeats))


def growth_row(name: str, factor: int, text: str, repeats: int) -> str:
    import herdsim

    program = herdsim.compile(text, device="npu1")
    times = [
        cpu_ms(lambda: herdsim.compile(text, device="npu1"), repeats + 1),
        cpu_ms(lambda: herdsim.run(program).to_dict(), repeats),
        cpu_ms(lambda: herdsim.run(program, timing_only=True).to_dict(), repeats),
    ]
    tracemalloc.start()
    herdsim.run(program)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (
        f"| {name} | {factor} | {' | '.join(f'{ms:,.0f}' for ms in times)} | {peak_bytes / (1 << 20):.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--upstream", type=Path, help="also time examples of this MLIR-AIR checkout")
    parser.add_argument("--quick", action="store_true", help="only the smallest of each, once")
    args = parser.parse_args()
    runs, repeats = dict(list(OWN_RUNS.items())[: 1 if args.quick else None]), 1 if args.quick else 3
    for name, command in UPSTREAM_RUNS.items() if args.upstream else ():
        script, *words = command.split()
        runs[name] = [str(args.upstream.resolve() / "programming_examples" / script), *words]
    # Processes come first: a child's peak memory starts from its parent's.
    for line in whole_runs(runs, repeats):
        print(line, flush=True)
    print(
        "\n| What grows | Times | Compile, ms | Full run, ms | Timing only, ms | Full run, MiB |\n"
        + "|---" * 6
        + "|"
    )
    for name, write in GROWING.items():
        for factor in (1,) if args.quick else (1, 10, 100):
            print(growth_row(name, factor, write(factor), repeats), flush=True)


if __name__ == "__main__":
    main()
