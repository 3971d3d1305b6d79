"""Runs C++ expressions of the AIE API in this process, so that NumPy can judge them.

A test module lists its cases, and all of them go into one library for each compiler and architecture.
"""

import ctypes
import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from ml_dtypes import bfloat16

from herdsim.simulator.kernels.cxx.compilers import find_compiler
from herdsim.simulator.kernels.cxx.paths import INCLUDE, LIBRARY

ROUNDING = {
    **{"floor": 0, "ceil": 1, "symmetric_floor": 2, "symmetric_ceil": 3, "negative_inf": 8},
    **{"positive_inf": 9, "symmetric_zero": 10, "symmetric_inf": 11, "conv_even": 12, "conv_odd": 13},
}
SATURATION = {"none": 0, "saturate": 1, "symmetric": 3}
TYPES = {name: np.dtype(name) for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32")}
TYPES |= {"float": np.dtype(np.float32), "bfloat16": np.dtype(bfloat16)}
# The default compiler on both architectures, and the fallback on the one that has more operations.
TARGETS = [("", 21), ("", 20), ("g++", 21)]

_RUNTIME = r"""
#include <aie_api/aie.hpp>
#include <setjmp.h>
static jmp_buf stopped;
static const char *problem;
extern "C" {
herdsim_core_state herdsim_core;
long accesses[64][4], access_count;
static void note(const void *address, long bytes, long alignment, long write) {
  volatile long *row = accesses[access_count++ % 64];
  row[0] = (long)address; row[1] = bytes; row[2] = alignment; row[3] = write;
  if (row[0] % alignment) herdsim_fault("misaligned", nullptr);
}
void herdsim_read(const void *p, unsigned bytes, unsigned align, const void *) { note(p, bytes, align, 0); }
void herdsim_write(const void *p, unsigned bytes, unsigned align, const void *) { note(p, bytes, align, 1); }
void herdsim_fault(const char *text, const void *) { problem = text; longjmp(stopped, 1); }
void herdsim_refuse(const char *text, const void *caller) { herdsim_fault(text, caller); }
const char *guarded(void (*kernel)(...), long *a, int rounding, int saturation) {
  herdsim_core = {rounding, saturation, 3, 4, 0, (unsigned long)__builtin_frame_address(0) - 500000, 500000, 0};
  access_count = 0;
  if (setjmp(stopped)) return problem;
  kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13]);
  return nullptr;
}
}
template <class X> void emit(long *out, const X &x) { *out = sizeof x; memcpy(out + 1, (const void *)&x, sizeof x); }
template <unsigned N> auto flags(const aie::mask<N> &m) {
  aie::vector<uint8, N> v;
  for (unsigned i = 0; i < N; ++i) v[i] = m.test(i);
  return v;
}
using namespace aie;
"""


class Stopped(Exception):
    """The kernel called the hook for a fault or a refusal."""


class Library:
    """Some C++, built with every warning as an error."""

    def __init__(self, source, compiler_name, architecture, flags=()):
        if compiler_name and not shutil.which(compiler_name):
            pytest.skip(f"{compiler_name} is not installed")
        with mock.patch.dict(os.environ, {"HERDSIM_CXX": compiler_name} if compiler_name else {}):
            compiler = find_compiler()
        with tempfile.TemporaryDirectory() as folder:
            text, unit, shared = (str(Path(folder, name)) for name in ("k.cc", "k.o", "k.so"))
            Path(text).write_text(_RUNTIME + source)
            words = [
                "-std=c++20",
                "-g0",
                "-Wall",
                "-Wextra",
                "-Werror",
                f"-D__AIE_ARCH__={architecture}",
                *flags,
            ]
            words += [f"-I{INCLUDE}", f"-I{LIBRARY}", "-c", text, "-o", unit]
            done = compiler.compile(words, checked=False)
            assert done.returncode == 0, done.stderr
            done = compiler.link([unit, "-o", shared])
            assert done.returncode == 0, done.stderr
            self.code = ctypes.CDLL(shared)
        self.code.guarded.restype = ctypes.c_char_p

    def call(self, name, *arguments, rounding="floor", saturation="none"):
        """Each argument is an integer or an array."""
        words = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments]
        function, modes = getattr(self.code, name), (ROUNDING[rounding], SATURATION[saturation])
        if problem := self.code.guarded(function, (ctypes.c_long * 14)(*words), *modes):
            raise Stopped(problem.decode())

    def evaluate(self, name, *inputs, **modes):
        """The bytes that a function gave to `emit`."""
        out = aligned(np.zeros(1024, np.int64))
        self.call(name, out, *inputs, **modes)
        return out[1:].tobytes()[: out[0]]

    def accesses(self):
        """(address, bytes, alignment, is a write) for each access of the last call."""
        rows = (ctypes.c_long * 4 * 64).in_dll(self.code, "accesses")
        return [tuple(row) for row in rows[: ctypes.c_long.in_dll(self.code, "access_count").value]]


def aligned(values):
    """A copy that starts on a multiple of 64 bytes."""
    room = np.zeros(values.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def random_values(rng, kind, count):
    """Integers cover their whole range, with the ends and repeats made likely."""
    dtype = TYPES[kind]
    if dtype.kind not in "iu":
        return aligned((rng.standard_normal(count) * 4).astype(dtype))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = rng.integers(low, high, count, endpoint=True)
    return aligned(
        np.where(rng.random(count) < 0.2, rng.choice([low, high, 0, 1], count), values).astype(dtype)
    )


class Case(NamedTuple):
    """`inputs`, such as "int8:64 int8:64", are the vectors a, b and c of `expression`.

    `expected` takes them widened to 64 bits, and gives an array of the result's own type. With `modes` it is
    tried in each rounding and saturation mode, which come as a last argument.
    """

    inputs: str
    expression: str
    expected: Callable
    modes: bool = False
    only: int = 0  # the one architecture that has it
    tolerance: float = 0.0  # relative, for results that are approximate

    def __str__(self):
        return f"{self.expression} of {self.inputs}"

    def source(self, name):
        shapes = list(zip("abc", (each.split(":") for each in self.inputs.split()), strict=False))
        parameters = "".join(f", [[maybe_unused]] {kind} *p{x}" for x, (kind, _) in shapes)
        loads = "".join(f"[[maybe_unused]] auto {x} = load_v<{lanes}>(p{x}); " for x, (_, lanes) in shapes)
        body = self.expression if "return" in self.expression else f"return {self.expression};"
        return f'extern "C" void {name}(long *out{parameters}) {{ {loads}emit(out, [&] {{ {body} }}()); }}\n'


class Modes(NamedTuple):
    rounding: str = "floor"
    saturation: str = "none"

    def whole(self, numerator, denominator=1):
        """The quotient as a whole number. Integers are exact at any size."""
        down = numerator // denominator
        twice, negative = 2 * (numerator - down * denominator), numerator < 0
        directed = {"floor": False, "ceil": True, "symmetric_floor": negative, "symmetric_ceil": ~negative}
        ties = {
            "negative_inf": False,
            "positive_inf": True,
            "symmetric_zero": negative,
            "symmetric_inf": ~negative,
        }
        ties |= {"conv_even": down % 2 == 1, "conv_odd": down % 2 == 0}
        if self.rounding in directed:
            return down + ((twice > 0) & directed[self.rounding])
        return down + ((twice > denominator) | ((twice == denominator) & ties[self.rounding]))

    def integer(self, values, kind, shift=0):
        values, limits = self.whole(values, 1 << shift), np.iinfo(TYPES[kind])
        if self.saturation != "none":
            low = max(limits.min, -limits.max) if self.saturation == "symmetric" else limits.min
            values = np.clip(values, low, limits.max)
        return values.astype(TYPES[kind])

    def bfloat16(self, values):
        fraction, exponent = np.frexp(np.asarray(values).astype(np.float32).astype(np.float64))
        return np.ldexp(self.whole(fraction * 256), exponent - 8).astype(bfloat16)

    def blocks(self, values):
        """bfp16ebs8 mantissas and the exponents that they share, for blocks along the last axis."""
        blocks = values.reshape(-1, 8)
        exponent = np.frexp(np.abs(blocks).max(axis=1, keepdims=True))[1] - 7
        exponent += self.whole(np.ldexp(blocks, -exponent)).max(axis=1, keepdims=True) > 127
        return self.whole(np.ldexp(blocks, -exponent)), exponent

    def in_blocks(self, values):
        return np.ldexp(*self.blocks(values)).reshape(values.shape)


FLOOR = Modes()


def widened(values):
    return values.astype(np.int64 if values.dtype.kind in "iu" else np.float64)


def checker(cases, preamble="", flags=(), targets=TARGETS):
    """A test of every case on every target."""

    @functools.cache
    def library(compiler, architecture):
        chosen = [case.source(f"case{n}") for n, case in enumerate(cases) if case.only in (0, architecture)]
        return Library(preamble + "".join(chosen), compiler, architecture, flags)

    @pytest.mark.parametrize(("compiler", "architecture"), targets)
    def test(compiler, architecture):
        code, wrong = library(compiler, architecture), []
        for number, case in enumerate(cases):
            if case.only in (0, architecture):
                try:
                    _check(code, f"case{number}", case)
                except (AssertionError, Stopped) as problem:
                    wrong.append(f"{case}: {problem}")
        assert not wrong, "\n".join(wrong)

    return test


def _check(code, name, case):
    rng = np.random.default_rng(0)
    every_mode = [Modes(rounding, saturation) for rounding in ROUNDING for saturation in SATURATION]
    for modes in every_mode if case.modes else [FLOOR] * 4:
        shapes = (each.split(":") for each in case.inputs.split())
        inputs = [random_values(rng, kind, int(lanes)) for kind, lanes in shapes]
        expected = np.asarray(case.expected(*map(widened, inputs), *[modes] * case.modes)).ravel()
        found = code.evaluate(name, *inputs, **modes._asdict())
        assert len(found) == expected.nbytes, f"{len(found)} bytes instead of {expected.nbytes}"
        result = np.frombuffer(found, expected.dtype)
        np.testing.assert_allclose(widened(result), widened(expected), case.tolerance, err_msg=str(modes))
        assert case.tolerance or np.array_equal(result, expected), modes
