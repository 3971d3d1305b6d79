"""Prints a module for an outside tool and reads the answer, so that each op keeps its place in the user's source.

An op goes out with the location `"herdsim-op":N:0`, where N is its position in a list of origins. The text is then
the same wherever the script lies, which lets the tool's answers be cached.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from herdsim.compiler.frontend.parser.ops import OpParser
from herdsim.compiler.ir.ops import Op, Value, replace_uses
from herdsim.compiler.ir.printer import Printer
from herdsim.simulator.diagnostics import Location

ORIGIN_FILE = "herdsim-op"
_ORIGIN = re.compile(rf'"{ORIGIN_FILE}":(\d+)')
_ISOLATED = ("air.launch", "air.segment", "air.herd")


class _MarkingPrinter(Printer):
    def __init__(self, module: Op, knows_air: bool) -> None:
        super().__init__(module, False)
        self.origins: list[Op] = []
        self._knows_air = knows_air

    def op(self, op: Op) -> str:
        self.origins.append(op)
        number, outer = len(self.origins), self._generic
        self._generic = op.dialect == "air" and not self._knows_air
        text = super().op(op)
        self._generic = outer
        return f'{text} loc("{ORIGIN_FILE}":{number}:0)'


def export(module: Op, *, knows_air: bool) -> tuple[str, list[Op]]:
    """The text and the origins. For a tool without the `air` dialect, its ops are in generic form."""
    printer = _MarkingPrinter(module, knows_air)
    return printer.op(module) + "\n", printer.origins


def origin_in(text: str, origins: Sequence[Op]) -> Op | None:
    """The first origin that a piece of the tool's output names."""
    found = _ORIGIN.search(text)
    return origins[int(found[1]) - 1] if found and 0 < int(found[1]) <= len(origins) else None


def without_marks(text: str) -> str:
    return re.sub(rf' loc\((?:unknown|"{ORIGIN_FILE}":\d+:0)\)', "", text)


class _TracingParser(OpParser):
    def __init__(self, text: str, file: str, origins: Sequence[Op]) -> None:
        super().__init__(text, file)
        self._origins = origins
        self._latest: Op | None = None
        self.origin_of: dict[Op, Op | None] = {}

    def skip_location(self) -> None:
        start = self.at
        super().skip_location()
        self._latest = origin_in("".join(self.tokens[start : self.at]), self._origins)

    def _op(self) -> Op:
        op = super()._op()
        self.origin_of[op], self._latest = self._latest, None
        return op


def read_back(text: str, file: str, origins: Sequence[Op], fallback: Location) -> Op:
    """The module in a tool's output. An op of unknown origin takes the place of the op around it."""
    parser = _TracingParser(text, file, origins)
    module = parser.module()
    for op in module.walk():
        origin, around = parser.origin_of.get(op), op.parent_op
        op.location = origin.location if origin else around.location if around else fallback
        if origin is not None and origin.name == op.name:
            _copy_names(origin, op)
    for op in reversed(list(module.walk())):
        if op.name in _ISOLATED:
            _isolate(op)
    return module


def _copy_names(origin: Op, op: Op) -> None:
    """Messages call buffers what the user calls them, and MLIR does not keep names."""
    pairs = [(origin.results, op.results)]
    if op.name == "func.func":
        pairs.append((origin.body.args, op.body.args))
    for old, new in pairs:
        for before, after in zip(old, new, strict=False):
            if before.name and "#" not in before.name + after.name and before.type == after.type:
                after.name = before.name


def _outer_values(op: Op) -> Iterator[Value]:
    inside = set(op.body.walk())
    owners = {*inside, *(block for inner in (op, *inside) for block in inner.blocks)}
    used = (value for inner in op.body.walk() for value in inner.operands)
    return (value for value in dict.fromkeys(used) if value.owner not in owners)


def _isolate(op: Op) -> None:
    """A tool that does not know the `air` dialect shares values across its bodies, which may take only operands."""
    inner: dict[Value, Value] = {}
    for value in _outer_values(op):
        if value.op is not None and value.op.name == "arith.constant":
            op.body.insert(0, value.op.clone(inner))
        else:
            op.set_group("operands", [*op.group("operands"), value])
            inner[value] = op.body.add_arg(value.type, value.name)
    replace_uses(op.body, inner)
