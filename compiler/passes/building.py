"""Builds the ops that take another's place."""

from collections.abc import Mapping, Sequence
from typing import Any

from herdsim.compiler.ir.attributes import DenseElements, Number
from herdsim.compiler.ir.ops import Block, Op, Operands, Value
from herdsim.compiler.ir.types import INDEX, ShapedType, Type


class Builder:
    """Collects ops that stand for `op`, at its location."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.ops: list[Op] = []
        self._constants: dict[int, Value] = {}

    def emit(
        self,
        name: str,
        operands: Sequence[Value] | Mapping[str, Operands],
        types: Sequence[Type] = (),
        attributes: Mapping[str, Any] | None = None,
        blocks: Sequence[Block] = (),
    ) -> Op:
        self.ops.append(Op(name, operands, types, attributes, blocks, self.op.location))
        return self.ops[-1]

    def compute(self, name: str, *operands: Value) -> Value:
        """An op whose result has the type of its last operand."""
        return self.emit(name, operands, [operands[-1].type]).result

    def constant(self, number: float, type: Type) -> Value:
        """A scalar, or a vector with the same number in every lane."""
        value = DenseElements(type, (number,)) if isinstance(type, ShapedType) else Number(number, type)
        return self.emit("arith.constant", (), [type], {"value": value}).result

    def index(self, entry: Value | int) -> Value:
        if isinstance(entry, int) and entry not in self._constants:
            self._constants[entry] = self.constant(entry, INDEX)
        return entry if isinstance(entry, Value) else self._constants[entry]
