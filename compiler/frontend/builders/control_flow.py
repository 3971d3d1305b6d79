"""What the loops and branches of `scf` and `affine` have in common."""

from __future__ import annotations

from typing import Any

from herdsim.compiler.frontend.builders.opview import OpView
from herdsim.compiler.frontend.builders.structure import ValueList, as_values, wrap_values


def carried(iter_args: Any, op_name: str) -> ValueList:
    """The values that a loop carries from one trip to the next."""
    return wrap_values(as_values(() if iter_args is None else iter_args, f"`iter_args` of {op_name}"))


class Loop(OpView):
    body = property(lambda self: self.regions[0].blocks[0])
    induction_variable = property(lambda self: self.body.arguments[0])
    inner_iter_args = property(lambda self: self.body.arguments[1:])


class Branch(OpView):
    then_block = property(lambda self: self.regions[0].blocks[0])
    else_block = property(lambda self: next(iter(self.regions[1]), None))

    def _add_blocks(self, has_else: bool) -> None:
        for region in self.regions[: 2 if has_else else 1]:
            region.blocks.append()
