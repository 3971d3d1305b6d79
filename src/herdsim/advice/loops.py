"""Rewrites one loop of core code as its author might: by a reciprocal, with wider vectors, or unrolled.

Each rewrite gives the instructions that replace the loop, or None if it does not apply. They compute what the
loop did, but for rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.code import PURE, Block, Code, CoreInstruction, ValueType
from herdsim.simulator.program.dtypes import bits
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.opcodes import ELEMENTWISE, FLOAT_FOLDS, INTEGER_FOLDS, neutral

_INDEX = ValueType("scalar", "index")
_INDEX_OPERATORS: dict[str, Callable[[Expr, Expr], Expr]] = {"addi": ex.add, "subi": ex.sub, "muli": ex.mul}
_MOST_UNROLLED = 48
# The scalar ops whose vector form the core compiler lowers, on integers and bf16, and on f32.
_HAVE_VECTORS = frozenset(
    "addi subi muli andi ori maxsi minsi addf subf mulf negf maximumf minimumf exp extf truncf".split()  # noqa: SIM905
)
_HAVE_F32_VECTORS = frozenset({"addf", "subf", "extf", "truncf"})


class Editor:
    """One piece of code, and the registers that rewrites add to it."""

    def __init__(self, code: Code) -> None:
        self.code, self.types, self.names = code, list(code.types), list(code.names)
        self.makers = {result: step for step in code.block.walk() for result in step.results}

    def loops(self) -> Iterator[CoreInstruction]:
        """The innermost loops, with those of linalg ops."""

        def inside(block: Block) -> Iterator[CoreInstruction]:
            for step in block.body:
                if step.opcode == "for" and not any(inner.blocks for inner in step.blocks[0].body):
                    yield step
                else:
                    yield from (loop for inner in step.blocks for loop in inside(inner))

        return inside(self.code.block)

    def replaced(self, loops: dict[int, list[CoreInstruction]]) -> Code:
        """The code with other instructions for the loops of these `id`s."""

        def block(old: Block) -> Block:
            steps = (
                loops.get(id(step)) or [step._replace(blocks=tuple(map(block, step.blocks)))]
                for step in old.body
            )
            return old._replace(body=tuple(step for some in steps for step in some))

        return self.code._replace(
            block=block(self.code.block), types=tuple(self.types), names=tuple(self.names)
        )

    def register(self, type: ValueType) -> int:
        self.types.append(type)
        self.names.append("")
        return len(self.types) - 1

    def index(self, register: int) -> Expr:
        """An index as an expression over the registers that it is not worked out from."""
        step = self.makers.get(register)
        if step and step.opcode == "const" and self.types[register] == _INDEX:
            return int(step.attributes[0])
        if step and step.opcode in _INDEX_OPERATORS and self.types[register] == _INDEX:
            return ex.simplify(_INDEX_OPERATORS[step.opcode](*map(self.index, step.operands)))
        return f"r{register}"

    def step_and_trips(self, loop: CoreInstruction) -> tuple[int, int]:
        """Both are 0 unless they are constants."""
        lower, upper, step = map(self.index, loop.operands[:3])
        span = ex.simplify(ex.sub(upper, lower))
        return (
            (step, -(-span // step))
            if isinstance(span, int) and isinstance(step, int) and step > 0
            else (0, 0)
        )

    def splat_of(self, register: int) -> int | tuple[Any, ...] | None:
        """The scalar register or the constant that every lane of a value holds, if they are all alike."""
        step = self.makers.get(register)
        if step and step.opcode == "const":
            return step.attributes if len(step.attributes) == 1 else None
        source = step.operands[0] if step and step.opcode == "broadcast" else register
        return source if self.types[source].kind == "scalar" else None


class _Run(list[CoreInstruction]):
    """New instructions, at the line of the loop that they serve."""

    def __init__(self, editor: Editor, loop: CoreInstruction) -> None:
        self._editor, self._location = editor, loop.location

    def emit(self, opcode: str, type: ValueType, *operands: int, attributes: tuple[Any, ...] = ()) -> int:
        result = self._editor.register(type)
        self.append(CoreInstruction(opcode, (result,), operands, attributes, (), self._location))
        return result

    def constant(self, type: ValueType, value: Any) -> int:
        return self.emit("const", type, attributes=(value,))


def _varying(loop: CoreInstruction) -> set[int]:
    """The registers that may differ from one trip to the next."""
    varying = set(loop.blocks[0].args)
    for step in loop.blocks[0].body:
        if not (step.opcode in PURE or step.opcode == "const") or not varying.isdisjoint(step.operands):
            varying.update(step.results)
    return varying


def steady_divisions(editor: Editor, loop: CoreInstruction) -> list[CoreInstruction]:
    """The float divisions whose divisor is the same in every trip, and is at hand before the loop."""
    varying, made = _varying(loop), {result for step in loop.blocks[0].body for result in step.results}
    return [
        step
        for step in loop.blocks[0].body
        if step.opcode == "divf" and step.operands[0] in varying and step.operands[1] not in varying
        if (editor.splat_of(step.operands[1]) or step.operands[1]) not in made
    ]


def by_reciprocal(editor: Editor, loop: CoreInstruction) -> list[CoreInstruction] | None:
    divisions, before, inverses = steady_divisions(editor, loop), _Run(editor, loop), {}
    for divisor in dict.fromkeys(step.operands[1] for step in divisions):
        type, splat = editor.types[divisor], editor.splat_of(divisor)
        if isinstance(splat, tuple):
            inverses[divisor] = before.constant(type, 1 / (splat[0] or 1))
            continue
        source = divisor if splat is None else splat
        narrow = editor.types[source]
        inverse = before.emit("divf", narrow, before.constant(narrow, 1.0), source)
        inverses[divisor] = inverse if narrow == type else before.emit("broadcast", type, inverse)
    body = tuple(
        step._replace(opcode="mulf", operands=(step.operands[0], inverses[step.operands[1]]))
        if step in divisions
        else step
        for step in loop.blocks[0].body
    )
    return [*before, loop._replace(blocks=(loop.blocks[0]._replace(body=body),))] if divisions else None


def unrolled(editor: Editor, loop: CoreInstruction, times: int) -> list[CoreInstruction] | None:
    block, (step, trips) = loop.blocks[0], editor.step_and_trips(loop)
    if not trips or trips % times or len(block.body) > _MOST_UNROLLED:
        return None
    if any(inner.opcode == "call" for inner in block.body):
        return None
    before, body = _Run(editor, loop), _Run(editor, loop)
    (index, *carried), values, index_type = block.args, block.args[1:], editor.types[block.args[0]]
    for turn in range(times):
        shifted = (
            body.emit("addi", index_type, index, before.constant(index_type, turn * step)) if turn else index
        )
        names = {index: shifted, **dict(zip(carried, values, strict=True))}
        for inner in block.body:
            operands = tuple(names.get(operand, operand) for operand in inner.operands)
            names |= {result: editor.register(editor.types[result]) for result in inner.results}
            body.append(inner._replace(results=tuple(names[r] for r in inner.results), operands=operands))
        values = tuple(names.get(value, value) for value in block.yields)
    operands = (*loop.operands[:2], before.constant(index_type, times * step), *loop.operands[3:])
    return [*before, loop._replace(operands=operands, blocks=(Block(block.args, tuple(body), values),))]


def lanes_of(editor: Editor, loop: CoreInstruction, vector_bytes: float) -> tuple[int, int] | None:
    """The lanes that a loop has and the most that it could as well have, up to a full vector. A scalar has one."""
    block, (step, trips) = loop.blocks[0], editor.step_and_trips(loop)
    data = [r for inner in block.body for r in (*inner.results, *inner.operands) if _is_data(editor.types[r])]
    shapes = {editor.types[register].shape for register in data if register in _varying(loop)}
    if len(shapes) != 1 or shapes.isdisjoint({(step,), () if step == 1 else None}):
        return None
    full = int(vector_bytes * 8) // max(bits(editor.types[register].dtype) for register in data)
    wide = math.gcd(full, step * trips)
    if wide <= step or wide % step or 2 * wide < full or not trips:
        return None
    return (step, wide) if _is_elementwise(editor, loop) and _folds(loop) is not None else None


def _is_data(type: ValueType) -> bool:
    return type.kind != "memref" and type.dtype != "index"


def _is_elementwise(editor: Editor, loop: CoreInstruction) -> bool:
    """Whether each trip works on the next elements of its buffers, and on no others that the loop writes."""
    block, varying = loop.blocks[0], _varying(loop)
    counter, places, stored = f"r{block.args[0]}", dict[int, set[object]](), set[int]()
    moving = {f"r{register}" for register in varying}
    for step in (step for step in block.body if not varying.isdisjoint((*step.results, *step.operands))):
        types = [editor.types[register] for register in (*step.results, *step.operands)]
        if step.opcode in ("load", "store"):
            memref, *indices = step.operands[step.opcode == "store" :]
            if not indices or step.attributes not in ((), (len(indices) - 1,)):
                return False
            *outer, last = map(editor.index, indices)
            if not moving.isdisjoint(ex.variables(*outer, ex.simplify(ex.sub(last, counter)))):
                return False
            places.setdefault(memref, set()).add((*outer, last))
            stored |= {memref} if step.opcode == "store" else set()
        elif not _has_vector_form(step, types):
            return False
        steady = (r for r in step.operands if r not in varying and _is_data(editor.types[r]))
        if any(editor.splat_of(register) is None for register in steady):
            return False
    return all(len(places[memref]) == 1 for memref in stored)


def _has_vector_form(step: CoreInstruction, types: list[ValueType]) -> bool:
    """Index arithmetic stays as it is, so it must not mix with the data."""
    if step.opcode not in ELEMENTWISE or len(set(map(_is_data, types))) > 1:
        return False
    known = _HAVE_F32_VECTORS if types[0].dtype == "f32" else _HAVE_VECTORS
    return not _is_data(types[0]) or types[0].kind == "vector" or step.opcode in known


def _folds(loop: CoreInstruction) -> list[str] | None:
    """The op by which each carried value gathers the trips, if that is all that is done with each."""
    block, found = loop.blocks[0], []
    for carried, result in zip(block.args[1:], block.yields, strict=True):
        users = [step for step in block.body if carried in step.operands or result in step.operands]
        if (
            len(users) != 1
            or users[0].results != (result,)
            or users[0].opcode not in FLOAT_FOLDS + INTEGER_FOLDS
        ):
            return None
        found.append(users[0].opcode)
    return found


def widened(editor: Editor, loop: CoreInstruction, vector_bytes: float) -> list[CoreInstruction] | None:
    if (found := lanes_of(editor, loop, vector_bytes)) is None:
        return None
    (lanes, wide), block, varying, types = found, loop.blocks[0], _varying(loop), editor.types
    before, body, after = (_Run(editor, loop) for _ in range(3))
    names: dict[int, int] = {}

    def wider(register: int) -> int:
        if register not in names and _is_data(types[register]):
            type = ValueType("vector", types[register].dtype, (wide,))
            if register in varying:
                names[register] = editor.register(type)
            elif isinstance(splat := editor.splat_of(register), tuple):
                names[register] = before.constant(type, splat[0])
            else:
                names[register] = body.emit("broadcast", type, register if splat is None else splat)
        return names.get(register, register)

    for step in block.body:
        if not varying.isdisjoint((*step.results, *step.operands)):
            step = step._replace(
                operands=tuple(map(wider, step.operands)), results=tuple(map(wider, step.results))
            )
            if step.opcode in ("load", "store"):
                step = step._replace(attributes=(len(step.operands) - 2 - (step.opcode == "store"),))
        body.append(step)

    starts, results = [], []
    for fold, start, result in zip(_folds(loop) or (), loop.operands[3:], loop.results, strict=True):
        narrow = types[result]
        type = ValueType("vector", narrow.dtype, (wide,))
        starts.append(before.constant(type, neutral(fold, type.dtype)))
        results.append(editor.register(type))
        if narrow.kind == "scalar":
            after.emit("reduce", narrow, results[-1], start, attributes=(fold,))
        for first in range(0, wide, lanes) if narrow.kind == "vector" else ():
            part = after.emit("shuffle", narrow, results[-1], attributes=tuple(range(first, first + lanes)))
            start = after.emit(fold, narrow, start, part)
        after[-1] = after[-1]._replace(results=(result,))
    operands = (*loop.operands[:2], before.constant(types[loop.operands[2]], wide), *starts)
    new = Block(tuple(map(wider, block.args)), tuple(body), tuple(map(wider, block.yields)))
    return [*before, loop._replace(results=tuple(results), operands=operands, blocks=(new,)), *after]
