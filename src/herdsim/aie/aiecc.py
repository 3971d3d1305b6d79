"""`aiecc` under `herdsim exec`: it compiles `aie` text, and writes the files that a host loads."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from herdsim.artifacts import write_design
from herdsim.compiler.frontend.builders.errors import unsupported
from herdsim.session import Session
from herdsim.simulator.diagnostics import error

# For each kind of output: the flags that ask for it, the flag that names it, and its name otherwise.
_OUTPUTS = (
    ("xclbin cdo", "xclbin-name", "final.xclbin"),
    ("npu-insts npu", "npu-insts-name", "npu_insts.bin"),
    ("elf", "elf-name", "design.elf"),
    ("full-elf", "full-elf-name", "aie.elf"),
    ("pdi", "pdi-name", "design.pdi"),
)
_ASKING = ("--aie-generate-", "--aie-only-generate-", "--generate-", "--get-")
_NOT_MODELLED = {
    "--aiesim": "builds for AMD's own simulator",
    "--compile-host": "builds a C++ host",
    "--xclbin-input": "adds a design to another xclbin",
}


def _requested(argv: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """The files to read, those to write, and the kernel's name if it is given.

    Other flags steer the real compiler, and change nothing here.
    """
    parser = argparse.ArgumentParser("aiecc", allow_abbrev=False)
    for kinds, naming, default in _OUTPUTS:
        flags = [prefix + kind for kind in kinds.split() for prefix in _ASKING]
        parser.add_argument(*flags, dest=f"wants {naming}", action="store_true")
        parser.add_argument(f"--{naming}", dest=naming, default=default)
    parser.add_argument("--xclbin-kernel-name", dest="kernels", nargs=1, default=[])
    given, others = parser.parse_known_args(argv)
    for flag in (word.partition("=")[0] for word in others):
        if flag in _NOT_MODELLED:
            raise unsupported(f"`aiecc {flag}` {_NOT_MODELLED[flag]}, which is not modelled")
    outputs = [vars(given)[naming] for _, naming, _ in _OUTPUTS if vars(given)[f"wants {naming}"]]
    sources = [word for word in others if word.endswith(".mlir") and not word.startswith("-")]
    return sources, outputs, [] if vars(given)["wants full-elf-name"] else given.kernels


def run(mlir_module: Any, args: Sequence[str] | None = None) -> None:
    """`aiecc`, for a module that is at hand."""
    write_design(Session.current().compile(mlir_module), *_requested(args or ())[1:])


def compile_mlir_module(
    mlir_module: Any, insts_path: Any = None, pdi_path: Any = None, xclbin_path: Any = None, **more: Any
) -> None:
    paths = (insts_path, pdi_path, xclbin_path, more.get("elf_path"), more.get("full_elf_path"))
    write_design(Session.current().compile(mlir_module), [path for path in paths if path])


def main(argv: Sequence[str]) -> int:
    sources, outputs, kernels = _requested(argv)
    if len(sources) != 1:
        raise error("input", f"aiecc takes one .mlir file, and is given {len(sources)}")
    write_design(Session.current().compile(Path(sources[0])), outputs, kernels)
    return 0
