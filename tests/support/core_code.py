"""Runs the body of a small MLIR function as core code."""

import numpy as np

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.lowering.core_code import lower_code
from herdsim.simulator.compute.routine import Routine
from herdsim.simulator.device.load import load_device
from herdsim.simulator.program.dtypes import numpy_dtype

_INDICES = " ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 8, 16, 32, 64))


def code_of(signature, body, *, before="", link_with=""):
    """The body starts on line 2, and can use %c0, %c1 and so on. `before` is one line of module-level ops."""
    ending = "" if "return" in body.strip().split("\n")[-1] else "return"
    module = parse(f"{before} func.func @f{signature} {{ {_INDICES}\n{body.strip()}\n{ending}\n}}", "k.mlir")
    block = module.body.ops[-1].body
    return lower_code(block.ops[:-1], block.args, block.ops[-1].operands, link_with=link_with)


def routine_of(code, device="npu2", **options):
    return Routine(code, load_device(device), **{"on_core": True, **options})


def same_bits(a, b):
    """Equal, with -0 apart from +0, and all NaNs alike."""
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    raw = f"u{a.itemsize}"
    return bool(((a.view(raw) == b.view(raw)) | ((a != a) & (b != b))).all())


def run(signature, body, *args, **options):
    """The outputs, once both evaluators have agreed on them, on memory and on the cycles."""
    code = code_of(signature, body, **options)
    copies = tuple(arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args)
    expected, expected_cycles = routine_of(code, whole_loops=False).run(copies)
    outputs, cycles = routine_of(code).run(args)
    assert cycles == expected_cycles
    assert all(map(same_bits, (*outputs, *args), (*expected, *copies)))
    return outputs


def array(values, dtype):
    return np.array(values).astype(numpy_dtype(dtype))
