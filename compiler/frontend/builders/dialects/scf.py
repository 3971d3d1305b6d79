"""The `scf` dialect."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from herdsim.compiler.frontend.builders.arguments import split_mixed
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.control_flow import Branch, Loop, carried
from herdsim.compiler.frontend.builders.dialects.arith import constant
from herdsim.compiler.frontend.builders.errors import as_ints, misuse, wrong
from herdsim.compiler.frontend.builders.module import results_or_op
from herdsim.compiler.frontend.builders.opview import Dialect, OpView
from herdsim.compiler.frontend.builders.structure import Block, InsertionPoint
from herdsim.compiler.frontend.builders.types import IndexType

DIALECT = Dialect("scf", names=(constant,))


@DIALECT.add
class ForOp(Loop):
    def __init__(self, lower_bound: Any, upper_bound: Any, step: Any, iter_args: Any = None) -> None:
        inits = carried(iter_args, "scf.for")
        super().__init__(inits.types, lower_bound, upper_bound, step, inits)
        self.region.blocks.append(self.lowerBound.type, *inits.types)


@DIALECT.add
def for_(
    start: Any, stop: Any = None, step: Any = None, iter_args: Any = None, **where: Any
) -> Iterator[Any]:
    """Use as `range`. The Python loop runs once, to build the body of an `scf.for`, which ends with `yield_`.

    With `iter_args`, it gives the index, the carried values and the loop's results.
    """
    if stop is None:
        start, stop = 0, start
    loop = ForOp(start, stop, 1 if step is None else step, iter_args, **where)
    index, *values = loop.body.arguments
    with InsertionPoint(loop.body):
        if len(values) > 1:
            yield index, tuple(values), loop.results
        else:
            yield (index, values[0], loop.result) if values else index


@DIALECT.add
class IfOp(Branch):
    def __init__(
        self, cond: Any, results_: Any = None, *, has_else: bool = False, hasElse: bool = False
    ) -> None:
        super().__init__(results_, cond)
        self._add_blocks(has_else or hasElse)  # The second is the spelling of LLVM 21 and earlier.


@DIALECT.add
class InParallelOp(OpView):
    def __init__(self) -> None:
        super().__init__()
        self.region.blocks.append()

    block = property(lambda self: self.region.blocks[0])


@DIALECT.add
class ForallOp(Loop):
    def __init__(
        self,
        lower_bounds: Any,
        upper_bounds: Any,
        steps: Any,
        shared_outs: Any = None,
        *,
        mapping: Any = None,
    ) -> None:
        lists = {"lower_bounds": lower_bounds, "upper_bounds": upper_bounds, "steps": steps}
        values, numbers = zip(
            *(split_mixed(lists[name], f"`{name}` of scf.forall") for name in lists), strict=True
        )
        lengths = [len(static) for static in numbers]
        if len(set(lengths)) != 1:
            raise misuse("scf.forall has {} lower bounds, {} upper bounds and {} steps".format(*lengths))
        outputs = carried(shared_outs, "scf.forall")
        super().__init__(outputs.types, *values, *numbers, outputs, mapping=mapping)
        self.region.blocks.append(*[IndexType.get()] * self.rank, *outputs.types)

    rank = property(lambda self: len(self.staticLowerBound))
    induction_variables = property(lambda self: self.body.arguments[: self.rank])
    inner_iter_args = property(lambda self: self.body.arguments[self.rank :])

    def terminator(self) -> Any:
        """The `scf.forall.in_parallel` that ends the body, which is built if it is not there yet."""
        last = self.body.operations[-1:]
        if last and isinstance(last[0], InParallelOp):
            return last[0]
        with InsertionPoint(self.body):
            return InParallelOp()


@DIALECT.add
class ReduceOp(OpView):
    reductions = property(lambda self: self.regions)


@DIALECT.add
class IndexSwitchOp(OpView):
    def __init__(
        self,
        results: Any,
        arg: Any,
        cases: Any,
        case_body_builder: Any = None,
        default_body_builder: Any = None,
    ) -> None:
        labels = as_ints(cases, "`cases` of scf.index_switch")
        for body in (case_body_builder, default_body_builder):
            if body is not None and not callable(body):
                raise wrong("a body builder of scf.index_switch", "a function", body)
        super().__init__(results, arg, labels, len(labels))
        default, *blocks = [region.blocks.append() for region in self.regions]
        if default_body_builder is not None:
            with InsertionPoint(default):
                default_body_builder(self)
        for position, block in enumerate(blocks if case_body_builder else ()):
            with InsertionPoint(block):
                case_body_builder(self, position, labels[position])

    default_region = property(lambda self: self.regions[0])
    default_block = property(lambda self: self.default_region.blocks[0])
    case_regions = caseRegions = property(lambda self: self.regions[1:])
    case_blocks = property(lambda self: [region.blocks[0] for region in self.case_regions])

    def case_region(self, i: int) -> Any:
        return self.case_regions[i]

    def case_block(self, i: int) -> Block:
        return self.case_blocks[i]


@DIALECT.add
@builder
def index_switch(
    results: Any, arg: Any, cases: Any, case_body_builder: Any = None, default_body_builder: Any = None
) -> Any:
    return results_or_op(IndexSwitchOp(results, arg, cases, case_body_builder, default_body_builder))
