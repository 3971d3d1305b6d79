"""Calling stand-ins as the engine does, and plain formulas to check them with."""

from types import SimpleNamespace

import numpy as np
from ml_dtypes import bfloat16

from herdsim.simulator.diagnostics import Location
from herdsim.simulator.kernels.call import Operand
from herdsim.simulator.kernels.linker import Kernels

CALL_SITE = Location("/nowhere/design.py", 7)
_NAMES = {"bfloat16": "bf16", "float32": "f32", "int8": "i8", "uint8": "ui8", "int16": "i16", "int32": "i32"}


def device(architecture="aie2p", kernels=None, custom_kernels=None):
    return SimpleNamespace(
        architecture=architecture, kernels=kernels or {}, custom_kernels=custom_kernels or {}
    )


def type_of(value):
    if isinstance(value, np.ndarray):
        return _NAMES[value.dtype.name], value.shape
    return "f32" if isinstance(value, float | np.floating) else "i32", None


def bind(name, object_file, operands, results, on, at):
    types = ([Operand(*entry) for entry in part] for part in (operands, results))
    return Kernels.without_program(on).bind(name, object_file, *types, at)


def bound(object_file, name, *args, results=(), on=None, at=CALL_SITE):
    return bind(name, object_file, [type_of(arg) for arg in args], results, on or device(), at)


def without_data(args):
    return [np.broadcast_to(np.zeros((), a.dtype), a.shape) if isinstance(a, np.ndarray) else a for a in args]


def call(object_file, name, *args, **options):
    """Run a kernel, and check that it writes only what it lists and needs no data to give its cost."""
    kernel = bound(object_file, name, *args, **options)
    kept = {
        i: a.tobytes() for i, a in enumerate(args) if isinstance(a, np.ndarray) and i not in kernel.writes
    }
    cycles = kernel.cycles(without_data(args))
    assert kernel.run(args) == ()
    assert type(cycles) is int and cycles == kernel.cycles(args) > 0
    assert all(args[i].tobytes() == before for i, before in kept.items())
    if kernel.together:
        _assert_same_together(kernel, args)
    return kernel


def _assert_same_together(kernel, args):
    """Three cores with other data, whose operands are not next to each other, get what each does alone."""
    rng = np.random.default_rng(0)

    def for_cores(array):
        rows = np.array([rng.permutation(array.ravel()).reshape(array.shape) for _ in range(6)])
        return rows[::2], rows[::2].copy()

    shared, alone = zip(
        *(for_cores(a) if isinstance(a, np.ndarray) else (a, [a] * 3) for a in args), strict=True
    )
    with np.errstate(all="ignore"):
        kernel.together(shared)()
    for row in zip(*alone, strict=True):
        kernel.run(row)
    assert all(
        a.tobytes() == b.tobytes() for a, b in zip(shared, alone, strict=True) if isinstance(a, np.ndarray)
    )


def beside(folder, files):
    """The location of a call in a program that has these files beside it."""
    for name, text in files.items():
        (folder / name).write_text(text)
    return Location(str(folder / "design.py"), 7)


def normal(*shape, dtype=bfloat16, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(*shape, dtype=np.int8, limit=None, seed=0):
    info = np.iinfo(dtype)
    low, high = (info.min, info.max) if limit is None else (max(-limit, info.min), limit)
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype, endpoint=True)


def zeros(*shape, dtype=bfloat16):
    return np.zeros(shape, dtype)


def wide(array):
    return np.asarray(array).astype(np.float64)


def blocks(matrix, height, width, *, by_rows=False):
    """A matrix cut into blocks, which are laid out down each column of blocks unless `by_rows`."""
    tops, lefts = range(0, matrix.shape[0], height), range(0, matrix.shape[1], width)
    if by_rows:
        return np.array([[matrix[y : y + height, x : x + width] for x in lefts] for y in tops])
    return np.array([[matrix[y : y + height, x : x + width] for y in tops] for x in lefts])


def assert_rounded(actual, exact, atol=1e-5):
    """`actual` is `exact`, but for one rounding to its own type and float32's error on the way."""
    rtol = 2**-8 if actual.dtype == bfloat16 else 1e-6
    np.testing.assert_allclose(wide(actual).ravel(), wide(exact).ravel(), rtol=rtol, atol=atol)
