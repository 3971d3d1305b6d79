"""Rewrites the forms that the other passes and the lowering do not know, in terms of those that they do."""

from herdsim.compiler.ir.ops import Op
from herdsim.simulator.diagnostics import Diagnostic


def normalise(module: Op) -> list[Diagnostic]:
    """Leave no `cf` branch, no unsigned `scf.for` and no `vector.mask`. Most programs have none to begin with."""
    for op in reversed(list(module.walk())):
        if op.name in ("func.func", "scf.execute_region", "aie.core") and len(op.blocks) > 1:
            from herdsim.compiler.passes.lift_branches import lift_branches

            lift_branches(op)
        elif op.name == "vector.mask" or (op.name == "scf.for" and "unsignedCmp" in op.attributes):
            from herdsim.compiler.passes import spell_out

            (spell_out.remove_mask if op.name == "vector.mask" else spell_out.count_trips)(op)
    return []
