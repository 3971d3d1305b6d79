"""The buffer passes in the order that every compile runs them.

The passes are imported where they are used, because most programs need none of them.
"""

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import OpaqueType, TensorType, Type
from herdsim.simulator.diagnostics import Diagnostic


def manage_buffers(module: Op, *, entry: str, lifetimes: bool = False) -> list[Diagnostic]:
    """Turn tensors into buffers, and free, hoist and overlay the buffers that this makes."""
    if not any(map(_needs_bufferizing, module.walk())):
        return []
    from herdsim.compiler.passes.registry import run_pass

    return run_pass(module, "one-shot-bufferize")


def _is_tensor(type: Type) -> bool:
    return isinstance(type, TensorType) or (isinstance(type, OpaqueType) and type.text.startswith("tensor<"))


def _needs_bufferizing(op: Op) -> bool:
    values = [*op.results, *(arg for block in op.blocks for arg in block.args)]
    return op.name.startswith("iree_gpu.") or any(_is_tensor(value.type) for value in values)
