"""Where the same spelling means more in the newer air.api than in that of the reference commit.

A kernel that uses any newer name or form can only be built by the newer air.api, and gets the newer meanings.
Any other kernel keeps the older ones. That is known once the whole kernel is traced, so they are applied then.
"""

from herdsim.compiler.frontend.api.trace import Frame, Trace
from herdsim.compiler.ir.attributes import UNIT, Number
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import INDEX, TOKEN, VectorType


def apply_newer_meanings(tracing: Trace) -> None:
    for body, lanes in tracing.narrow_loops:
        _widen(body, lanes)
    for earlier, later in tracing.dependencies:
        _order(earlier, later)
    for frame in reversed(tracing.all_frames):
        if frame.kind in ("segment", "herd"):
            _drop_unused_operands(frame)


def _widen(body: Block, lanes: int) -> None:
    """Give the innermost loop of an assignment wider vectors."""
    assert body.parent is not None
    step = body.parent.operands[2].op
    assert step is not None
    step.attributes["value"] = Number(lanes, INDEX)
    for result in (result for op in body.ops for result in op.results):
        if isinstance(result.type, VectorType):
            result.type = VectorType((lanes,), result.type.element)


def _order(earlier: Op, later: Op) -> None:
    """Join two channel ops by a token. Both also keep their place in program order, as the compiler sees to."""
    if earlier.parent not in (op.parent for op in (later, *later.ancestors())):
        return
    if earlier.enclosing("air.herd", "air.segment") is not later.enclosing("air.herd", "air.segment"):
        return
    for op in (earlier, later):
        op.results = op.results or [Value(TOKEN, op)]
        op.attributes["herdsim.keeps_order"] = UNIT
    later.set_group("dependencies", [*later.group("dependencies"), earlier.result])


def _drop_unused_operands(frame: Frame) -> None:
    """A body is handed all that it might use. What it did not use would tie it to its neighbours."""
    op = frame.op
    used = {value for inner in op.body.walk() for value in inner.operands}
    grid = 2 * len(op.group("sizes"))
    pairs = zip(op.group("operands"), op.body.args[grid:], strict=True)
    kept = [(operand, argument) for operand, argument in pairs if argument in used]
    op.set_group("operands", [operand for operand, _ in kept])
    op.body.args[grid:] = [argument for _, argument in kept]
