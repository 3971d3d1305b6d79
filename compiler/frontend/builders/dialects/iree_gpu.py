"""The barriers of IREE's `iree_gpu` dialect, which order the cores of a herd around tensor values."""

from __future__ import annotations

from typing import Any

from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.module import results_or_op, run_body
from herdsim.compiler.frontend.builders.opview import Dialect, set_results
from herdsim.compiler.frontend.builders.structure import InsertionPoint, Value, as_values, wrap_values

DIALECT = Dialect("iree_gpu")


@DIALECT.add
@builder
def barrier_region(results_: Any = None, inputs: Any = ()) -> Any:
    """Decorate a function of `inputs` to run it between two barriers. Its name is left holding the results.

    Without `results_`, their types are those of what the function returns.
    """
    view = DIALECT.build("BarrierRegionOp", results_, inputs)

    def fill(body: Any) -> Any:
        block = view.region.blocks.append(*view.operands.types)
        returned = run_body(body, block, "give it one parameter for each of `inputs`")
        with InsertionPoint(block):
            yielded = DIALECT.build("YieldOp", returned).op.operands
        if results_ is None:
            set_results(view.op, [value.type for value in yielded])
        return results_or_op(view)

    return fill


@DIALECT.add
@builder
def value_barrier(results_: Any = None, inputs: Any = None) -> Any:
    """The same values, once every core has reached this point. The result types may be left out."""
    if inputs is None:
        results_, inputs = None, results_
    values = wrap_values(
        as_values([inputs] if isinstance(inputs, Value) else inputs, "`inputs` of value_barrier")
    )
    return results_or_op(
        DIALECT.build("ValueBarrierOp", values.types if results_ is None else results_, values)
    )
