"""The programs that `herdsim exec` supplies. Each is a script that runs this module with its own name."""

import sys
from importlib import import_module

from herdsim.journal import Journal
from herdsim.simulator.diagnostics import HerdsimError, error

# Each has a function from its arguments to its exit status. These are in $PEANO_INSTALL_DIR/bin.
PEANO_TOOLS = {
    "clang": "herdsim.toolchain.peano:compile_sources",
    "clang++": "herdsim.toolchain.peano:compile_sources",
    "ld.lld": "herdsim.toolchain.peano:join_objects",
    "llvm-ar": "herdsim.toolchain.peano:archive",
    "llvm-objcopy": "herdsim.toolchain.peano:rename_symbols",
}
# These are in $MLIR_AIE_INSTALL_DIR/bin, and on the path.
TOOLS = {
    "aie-opt": "herdsim.toolchain.tools:refuse_aie_opt",
    "aiecc": "herdsim.aie.aiecc:main",
    "aiecc.py": "herdsim.aie.aiecc:main",
    "xchesscc_wrapper": "herdsim.toolchain.peano:compile_as_chess",
}


def refuse_aie_opt(words: list[str]) -> int:
    """Makefiles look for this program only to learn where mlir-aie is."""
    raise error("unsupported", "aie-opt is not modelled")


def main(name: str, *words: str) -> int:
    module, _, function = (PEANO_TOOLS | TOOLS)[name].partition(":")
    try:
        return int(getattr(import_module(module), function)(list(words)) or 0)
    except HerdsimError as problem:
        from herdsim.cli.console import show_diagnostics

        show_diagnostics(problem.diagnostics)
        if journal := Journal.of_this_process():
            journal.add_diagnostics(*problem.diagnostics, shown=True)
        return problem.exit_status
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
