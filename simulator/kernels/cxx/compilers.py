"""Finds a C++ compiler for the host, and knows the flags that make it build a checked kernel."""

from __future__ import annotations

import functools
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from herdsim.simulator.diagnostics import error
from herdsim.simulator.kernels.cxx.paths import cache_dir

# The address of the byte that says whether the eight at address 0 may be touched. It is also in runtime/protocol.h.
_SHADOW_OFFSET = "0x100000000000"
_INSTALL = "pip install 'herdsim[cxx]', or install g++ 12 or clang++ 16, or a later one"

# Integers wrap, floats are not fused, and a loop without an end stays in the code.
_COMMON = """-O2 -fPIC -fno-strict-aliasing -fwrapv -ffp-contract=off -fno-math-errno -fno-finite-loops
    -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-optimize-sibling-calls -fno-stack-protector
    -fasynchronous-unwind-tables -ffunction-sections -fdata-sections -fsigned-char -U_FORTIFY_SOURCE"""
_CLANG_CHECKS = f"""-Xclang -fsanitize=kernel-address -Xclang -fsanitize-recover=kernel-address
    -mllvm -asan-mapping-offset={_SHADOW_OFFSET} -mllvm -asan-instrumentation-with-call-threshold=100000
    -mllvm -asan-stack=1 -mllvm -asan-globals=1 -mllvm -asan-instrument-dynamic-allocas=0
    -mllvm -asan-use-after-scope=0 -mllvm -asan-opt-same-temp=0
    -fno-c++-static-destructors -fno-caret-diagnostics -ferror-limit=5
    -Wno-error=date-time"""
_GCC_CHECKS = f"""-fsanitize=kernel-address -fasan-shadow-offset={_SHADOW_OFFSET} --param=asan-stack=1
    --param=asan-globals=1 --param=asan-instrumentation-with-call-threshold=100000 -fno-var-tracking
    -fno-diagnostics-show-caret -fmax-errors=5 -flax-vector-conversions"""

# Each level of x86-64, the best first, with the features that it needs. No level has bf16 instructions, which
# would round in a way of their own.
_LEVELS = {
    "x86-64-v4": "avx2 bmi2 f16c fma movbe avx512f avx512bw avx512cd avx512dq avx512vl",
    "x86-64-v3": "avx2 bmi2 f16c fma movbe",
    "x86-64": "",
}


@functools.cache
def machines() -> tuple[str, ...]:
    """The kinds of code that this processor runs, the fastest first."""
    if platform.machine() != "x86_64":
        return (platform.machine(),)
    try:
        with open("/proc/cpuinfo") as file:
            features = set(next((line for line in file if line.startswith("flags")), "").split())
    except OSError:
        features = set()
    return tuple(level for level, needed in _LEVELS.items() if features.issuperset(needed.split()))


class Compiler(NamedTuple):
    """`kind` is zig, clang or gcc."""

    kind: str
    program: str

    @property
    def identity(self) -> str:
        """Changes when the compiler or the kind of processor does."""
        status = os.stat(self.program)
        return f"{os.path.realpath(self.program)} {status.st_size} {status.st_mtime_ns} {machines()[0]}"

    def compile(self, words: Sequence[str], *, checked: bool) -> subprocess.CompletedProcess[str]:
        level = machines()[0]
        if self.kind == "zig":
            # zig defines NDEBUG whenever it optimises, and Peano does not.
            target = ["c++", "-target", f"{platform.machine()}-linux-gnu", "-UNDEBUG"]
            target.append(f"-mcpu={level.replace('-', '_') if level in _LEVELS else 'baseline'}")
        else:
            target = [f"-march={level}"] * (level in _LEVELS)
        checks = _GCC_CHECKS if self.kind == "gcc" else _CLANG_CHECKS
        return self._run([*target, *_COMMON.split(), *checks.split() * checked, *words])

    def link(self, words: Sequence[str], options: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
        """Make a shared library. It names no other: the worker has loaded what it needs."""
        options = ["--eh-frame-hdr", "-Bsymbolic", "-z", "noexecstack", *options]
        if self.kind == "zig":
            # Linking through `zig c++` would first build its own C++ library, which takes half a minute.
            return self._run(["ld.lld", "-shared", *options, *words])
        return self._run(
            ["-shared", "-nostdlib", *(w for option in options for w in ("-Xlinker", option)), *words]
        )

    def _run(self, words: Sequence[str]) -> subprocess.CompletedProcess[str]:
        zig_cache = str(cache_dir() / "zig")
        own = {
            "ZIG_GLOBAL_CACHE_DIR": zig_cache,
            "ZIG_LOCAL_CACHE_DIR": zig_cache,
            "LC_ALL": "C",
            "NO_COLOR": "1",
        }
        try:
            return subprocess.run(
                [self.program, *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                env=os.environ | own,
            )
        except OSError as problem:
            message = f"the C++ compiler {self.program} cannot be started: {problem.strerror}"
            raise error("unsupported", message, hint=_INSTALL) from None


def find_compiler() -> Compiler:
    """HERDSIM_CXX, or else the ziglang wheel, or else a compiler of the system."""
    if sys.platform != "linux":
        hint = "use Linux, which may be WSL or a container, or write a stand-in"
        raise error("unsupported", f"C++ kernels cannot be run on {sys.platform}", hint=hint)
    chosen = os.environ.get("HERDSIM_CXX")
    wheel = None if chosen else importlib.util.find_spec("ziglang")
    if wheel is not None and wheel.origin:
        return Compiler("zig", str(Path(wheel.origin).with_name("zig")))
    # Under `herdsim exec`, or with Peano installed, the first clang++ on the path may not be for the host.
    folders = (folder for folder in os.get_exec_path() if not _is_peano(Path(folder)))
    path = os.pathsep.join(folders)
    for name in [chosen] if chosen else ["g++", "clang++", "c++"]:
        if program := shutil.which(name, path=path):
            real = Path(program).resolve().name
            return Compiler("zig" if real == "zig" else "clang" if "clang" in real else "gcc", program)
    if chosen:
        raise error("input", f"HERDSIM_CXX is {chosen!r}, and there is no such program")
    raise error("unsupported", "there is no C++ compiler to build kernels with", hint=_INSTALL)


def _is_peano(folder: Path) -> bool:
    peano = os.environ.get("PEANO_INSTALL_DIR")
    return "llvm-aie" in folder.parts or bool(peano and folder.is_relative_to(peano))
