"""`lower_linalg_to_func`: linalg ops run as the user's C++, if its object file is there."""

from herdsim.compiler.frontend import ambient
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.passes.library_calls import call_library
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.kernels.resolve import defined_functions


def with_library_calls(module: Op, object_file: str, architecture: str, *, derive_names: bool) -> Op:
    """A copy with calls in place of the ops. Without the object, the ops compute what they say."""
    places = [op.location for op in module.walk() if op.dialect == "linalg" and op.enclosing("air.herd")]
    if not places:
        return module
    if not (defined := defined_functions(object_file, places[0], architecture)):
        message = (
            f"the C++ of {object_file} did not run: the linalg ops that it replaces ran as they are written"
        )
        hint = "to test the C++, use `herdsim exec -- make run`, or name it with --kernels"
        ambient.record(Diagnostic("note", "stand-in", message, places[0], hint=hint))
        return module
    module = module.clone()
    for name, op in call_library(module, object_file, defined, derive_names=derive_names).items():
        message = (
            f"{object_file} has no {name}, so the real build would not link; {op.name} runs as it is written"
        )
        hint = "build the kernel for these tile sizes and types"
        ambient.record(Diagnostic("warning", "kernel", message, op.location, hint=hint))
    return module
