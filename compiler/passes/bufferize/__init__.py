"""One-shot bufferization: give every tensor a buffer, and copy only where a later read needs the old value.

functions     one plan for each way in which a function is called
prepare       refusals, and `expand`, which spells some ops out in simpler ones
analysis      a place for every tensor: `uses` and `order` say who needs what and when, `conflicts` where a
              write may go, and `control_flow` what loops and branches carry
rewrites      the plan carried out, with every allocation made through `state`
"""

from typing import Literal

from herdsim.compiler.ir.effects import has_tensors
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.passes.bufferize.functions import Functions
from herdsim.compiler.passes.bufferize.plan import Options
from herdsim.simulator.diagnostics import Diagnostic


def one_shot_bufferize(
    module: Op,
    *,
    create_deallocs: bool = True,
    bufferize_function_boundaries: bool = True,
    function_boundary_type_conversion: Literal[
        "infer-layout-map", "identity-layout-map"
    ] = "infer-layout-map",
    allow_unknown_ops: bool = False,
    copy_before_write: bool = False,
) -> list[Diagnostic]:
    """Turn tensors into memrefs and barrier regions into barriers. Returns a note for each copy that it adds.

    If it raises, the module is as it was. The options are described in docs/bufferization.md.
    """
    if not has_tensors(module):
        return []
    options = Options(
        create_deallocs,
        bufferize_function_boundaries,
        function_boundary_type_conversion == "identity-layout-map",
        allow_unknown_ops,
        copy_before_write,
    )
    return Functions(module, options).bufferize()
