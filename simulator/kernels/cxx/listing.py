"""Builds a kernel twice from one parse: for the host, and into the listing that its cycles are worked out from."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from herdsim.simulator.kernels.cxx.compilers import Compiler
from herdsim.simulator.kernels.cxx.flags import KEEP_HINTS
from herdsim.simulator.kernels.cxx.objects import Unit, unpack

DEBUG_FLAGS = ("-w", "-gdwarf-4", "-gpubnames")
# Given -S and asked for the list of headers, zig writes no IR.
_PARSE_ONLY = "-fstandalone-debug -c -Xclang -emit-llvm -Xclang -disable-llvm-passes"
# Peano vectorises nothing, and unrolls whole loops within these limits (llvm-aie, AIEBaseTargetTransformInfo.cpp).
# What it unrolls in part is left to the pricing. Plain loops stay loops, since the library's copy is one too.
_AS_PEANO = """-S -emit-llvm -fno-discard-value-names -fno-vectorize -fno-slp-vectorize -mllvm -unroll-threshold=200
    -mllvm -unroll-full-max-count=32 -mllvm -unroll-max-percent-threshold-boost=100 -mllvm -unroll-allow-partial=false
    -mllvm -unroll-partial-threshold=0 -mllvm -disable-loop-idiom-all -mllvm -disable-vector-combine"""


@contextlib.contextmanager
def if_readable() -> Iterator[None]:
    """A kernel that cannot be read or scheduled still runs, with a rough count of cycles."""
    try:
        yield
    except Exception:
        if os.environ.get("HERDSIM_DEBUG"):
            raise


def compile_with_listing(
    compiler: Compiler, words: Sequence[str], output: Path
) -> tuple[subprocess.CompletedProcess[str], str]:
    """Write the checked object to `output`. The listing is empty if the compiler is not clang, or fails at it."""
    parsed, changed, listed = (output.with_name(f"{name}.ll") for name in ("parsed", "changed", "listed"))
    parsing = [*KEEP_HINTS, *_PARSE_ONLY.split(), "-o", str(parsed)]
    if compiler.kind != "gcc" and not compiler.compile([*words, *parsing], checked=True).returncode:
        from herdsim.simulator.kernels.cycles import stubs

        text = parsed.read_text(errors="replace")
        changed.write_text(stubs.for_the_host(text))
        done = compiler.compile([*DEBUG_FLAGS, "-c", str(changed), "-o", str(output)], checked=True)
        if not done.returncode:
            with if_readable():
                changed.write_text(stubs.for_the_core(text))
                optimising = [*DEBUG_FLAGS, *_AS_PEANO.split(), str(changed), "-o", str(listed)]
                if (optimised := compiler.compile(optimising, checked=False)).returncode:
                    raise ValueError(optimised.stderr)
                return done, listed.read_text(errors="replace")
            return done, ""
    return compiler.compile([*words, "-c", "-o", str(output)], checked=True), ""


def outlines(units: Sequence[Unit], symbols: Iterable[str]) -> dict[str, str]:
    """The text of each function's outline, for those that have one."""
    from herdsim.simulator.kernels.cycles.llvm import Module
    from herdsim.simulator.kernels.cycles.outline import outline_text
    from herdsim.simulator.kernels.cycles.outlining import outline_of

    modules = [Module(unpack(unit.listing).decode()) for unit in units if unit.listing]
    found = {}
    for symbol in symbols:
        if any(module.defines(symbol) for module in modules):
            with if_readable():
                found[symbol] = outline_text(outline_of(modules, symbol))
    return found
