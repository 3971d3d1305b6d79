"""Call one of the bundled vector additions, some number of times, and check the sum. `speed.py` times it.

herdsim run benchmarks/additions.py -- {air,iron} --elements N --calls K
"""

import argparse
import sys

import numpy as np


def with_air(step: np.ndarray, calls: int) -> np.ndarray:
    from air.backend.xrt import XRTBackend

    from herdsim.programs.vector_add import build

    add, total = XRTBackend().compile_and_load(build(step.size)), np.zeros_like(step)
    for _ in range(calls):
        total = add(total, step, np.zeros_like(step))[-1].view(step.dtype)
    return total


def with_iron(step: np.ndarray, calls: int) -> np.ndarray:
    from aie import iron

    from herdsim.programs.iron_vector_add import vector_add

    total, spare = (iron.zeros(step.size, dtype=np.int32) for _ in range(2))
    given = iron.tensor(step, dtype=np.int32)
    for _ in range(calls):
        vector_add(total, given, spare, n=step.size)
        total, spare = spare, total
    return total.numpy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("front_end", choices=["air", "iron"])
    parser.add_argument("--elements", type=int, default=1 << 18)
    parser.add_argument("--calls", type=int, default=1)
    args = parser.parse_args()
    step = np.arange(args.elements, dtype=np.int32) % 1000
    total = (with_air if args.front_end == "air" else with_iron)(step, args.calls)
    sys.exit(0 if np.array_equal(total, args.calls * step) else "the sum is wrong")
