"""The state of one lowering: registers, constants and the block being written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from herdsim.compiler.ir import ops as ir
from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import DYNAMIC, MemRefType, ScalarType, VectorType
from herdsim.simulator.diagnostics import UNKNOWN, HerdsimError, error, not_modelled
from herdsim.simulator.limits import MAX_NESTING
from herdsim.simulator.program.code import (
    DYNAMIC_SIZE,
    PURE,
    QUERIES,
    VIEWS,
    Block,
    Code,
    CoreInstruction,
    ValueType,
)
from herdsim.simulator.program.code_check import is_valid_type
from herdsim.simulator.program.dtypes import bits, is_float
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.opcodes import ELEMENTWISE

INDEX = ValueType("scalar", "index")
BOOL = ValueType("scalar", "i1")

Handler = Callable[["CodeWriter", Op], int | Sequence[int] | None]
"""Emits one op, and returns the registers of its results."""

_REMOVABLE = PURE | VIEWS | QUERIES | {"const"}
_AFFINE = {
    "+": "addi",
    "*": "muli",
    "floordiv": "floordivsi",
    "ceildiv": "ceildivsi",
    "mod": "modsi",
    "min": "minsi",
    "max": "maxsi",
    "and": "andi",
    "==": "cmpi_eq",
    "<=": "cmpi_sle",
}


class CodeWriter:
    def __init__(
        self, handler_of: Callable[[str], Handler | None], ops: Sequence[Op], link_with: str
    ) -> None:
        self.ops = ops
        self.link_with = link_with
        self.inputs: set[Value] = set()
        self.types: list[ValueType] = []
        self.registers: dict[Value, int] = {}
        self.definitions: dict[int, CoreInstruction] = {}
        self.globals: dict[str, int] = {}
        self.implicit_loads: set[int] = set()
        self.calls: list[Op] = []
        self.loop_indices: Sequence[int] = ()
        self.location = ops[0].location if ops else UNKNOWN
        self._handler_of = handler_of
        self._names: dict[int, str] = {}
        self._constants: dict[tuple[ValueType, str], int] = {}
        self._prologue: list[CoreInstruction] = []
        self._body: list[CoreInstruction] = []
        self._depth = 0

    def finish(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Code:
        self.inputs = set(inputs)
        args = tuple(self.new_register(self.type_of(value)) for value in inputs)
        self.bind(inputs, args)
        self.lower(self.ops)
        yields = tuple(self.read(outputs))
        block = self._without_dead_code(Block(args, (*self._prologue, *self._body), yields), set())
        return Code(block, tuple(self.types), tuple(self._names.get(r, "") for r in range(len(self.types))))

    def _without_dead_code(self, block: Block, used: set[int]) -> Block:
        """Drop instructions whose results nothing uses, as the real compiler does. They would cost cycles."""
        used.update(block.yields)
        body = []
        for instruction in reversed(block.body):
            removable = instruction.opcode in _REMOVABLE or self.implicit_loads & set(instruction.results)
            if not removable or instruction.results[0] in used:
                used.update(instruction.operands)
                blocks = tuple(self._without_dead_code(inner, used) for inner in instruction.blocks)
                body.append(instruction._replace(blocks=blocks) if blocks else instruction)
        return block._replace(body=tuple(reversed(body)))

    def unsupported(self, what: str, hint: str = "") -> HerdsimError:
        return not_modelled(what, self.location, hint)

    def invalid(self, message: str) -> HerdsimError:
        return error("syntax", message, self.location)

    def type_of(self, value: Value) -> ValueType:
        kind = {ScalarType: "scalar", VectorType: "vector", MemRefType: "memref"}.get(type(value.type))
        if kind is None:
            hint = "bufferize the program first" if str(value.type).startswith("tensor") else ""
            raise self.unsupported(f"computing on a value of type {value.type}", hint)
        element, shape = (value.type, ()) if kind == "scalar" else (value.type.element, value.type.shape)
        found = ValueType(kind, str(element), tuple(DYNAMIC_SIZE if n == DYNAMIC else n for n in shape))
        try:
            bits(found.dtype)
        except HerdsimError:
            raise self.unsupported(f"the element type {element}") from None
        if not is_valid_type(found):
            raise self.unsupported(f"the shape of {value.type}")
        return found

    def new_register(self, type: ValueType) -> int:
        self.types.append(type)
        return len(self.types) - 1

    def bind(self, values: Iterable[Value], registers: Iterable[int]) -> None:
        for value, register in zip(values, registers, strict=True):
            self.registers[value] = register
            if value.name:
                self._names.setdefault(register, value.name)

    def register(self, value: Value | int) -> int:
        """The register that holds a value, or an index constant."""
        if isinstance(value, int):
            return self.constant(value)
        if value not in self.registers:
            if value.op is None or value.op.name not in ("arith.constant", "index.constant", "ub.poison"):
                message = f"%{value.name or '_'} is used where it is not defined"
                raise error("isolation", message, self.location, hint="pass it in as an operand")
            self.lower([value.op])
        return self.registers[value]

    def read(self, values: Iterable[Value | int]) -> list[int]:
        return [self.register(value) for value in values]

    def lower(self, ops: Iterable[Op]) -> None:
        outer = self.location
        for op in ops:
            self.location = op.location
            if op.results and op.results[0] in self.inputs:
                continue
            handler = self._handler_of(op.name)
            if handler is None:
                raise self.unsupported(f"the op {op.name}")
            try:
                results = handler(self, op)
                if results is not None:
                    self.bind(op.results, [results] if isinstance(results, int) else results)
            except (LookupError, ValueError, TypeError) as problem:
                # The Python builders let a script make an op with parts missing, or in the wrong number.
                raise self.invalid(f"{op.name} has operands or attributes that do not fit it") from problem
        self.location = outer

    def inline(self, block: ir.Block, args: Sequence[int]) -> list[int]:
        """Emit a block's ops in place, and return what its terminator yields."""
        if not block.ops:
            return []
        self.bind(block.args, args)
        self.lower(block.ops[:-1])
        return self.read(block.ops[-1].operands)

    def block(self, types: Iterable[ValueType], fill: Callable[[list[int]], Iterable[int]]) -> Block:
        """A block with arguments of these types. `fill` emits its body and returns what it yields."""
        if self._depth >= MAX_NESTING:
            raise error("limit", f"loops and branches nest more than {MAX_NESTING} deep", self.location)
        args = [self.new_register(type) for type in types]
        outer, self._body = self._body, []
        self._depth += 1
        yields = tuple(fill(args))
        self._depth -= 1
        body, self._body = self._body, outer
        return Block(tuple(args), tuple(body), yields)

    def emit(
        self,
        opcode: str,
        operands: Iterable[int],
        types: Iterable[ValueType] = (),
        attributes: Iterable[Any] = (),
        blocks: Iterable[Block] = (),
    ) -> list[int]:
        """Add an instruction. Constants and globals go to the top of the code."""
        results = tuple(map(self.new_register, types))
        parts = tuple(operands), tuple(attributes), tuple(blocks)
        instruction = CoreInstruction(opcode, results, *parts, self.location)
        (self._prologue if opcode in ("const", "global") else self._body).append(instruction)
        self.definitions.update(dict.fromkeys(results, instruction))
        return list(results)

    def value(
        self, opcode: str, operands: Iterable[int], type: ValueType, attributes: Iterable[Any] = ()
    ) -> int:
        return self.emit(opcode, operands, [type], attributes)[0]

    def compute(self, opcode: str, *operands: int) -> int:
        """An elementwise instruction whose type follows from its last operand."""
        type = self.types[operands[-1]]
        return self.value(
            opcode, operands, type._replace(dtype="i1") if ELEMENTWISE[opcode].signature[-1] == "b" else type
        )

    def constant(self, value: Any, type: ValueType = INDEX) -> int:
        values = literal(value, type)
        key = type, repr(values)
        if key not in self._constants:
            self._constants[key] = self.value("const", (), type, values)
        return self._constants[key]

    def constant_in(self, register: int) -> Any:
        """The number that a register holds in every lane, if that is known."""
        definition = self.definitions.get(register)
        is_splat = definition and definition.opcode == "const" and len(set(definition.attributes)) == 1
        return definition.attributes[0] if definition and is_splat else None

    def broadcast(self, register: int, shape: tuple[int, ...]) -> int:
        type = ValueType("vector", self.types[register].dtype, shape)
        if self.types[register] == type:
            return register
        known = self.constant_in(register)
        return self.value("broadcast", [register], type) if known is None else self.constant(known, type)

    def convert(self, register: int, dtype: str, *, unsigned: bool = False) -> int:
        """A value as another element type."""
        source = self.types[register]
        if source.dtype == dtype:
            return register
        sign = "u" if unsigned or source.dtype.startswith("u") else "s"
        widens = bits(dtype) > bits(source.dtype)
        opcode = {
            (False, False): f"ext{sign}i" if widens else "trunci",
            (False, True): f"{sign}itofp",
            (True, False): "fptoui" if unsigned else "fptosi",
            (True, True): "extf" if widens else "truncf",
        }[is_float(source.dtype), is_float(dtype)]
        return self.value(opcode, [register], source._replace(dtype=dtype))

    def symbol(self, register: int) -> Expr:
        """An index register as an expression."""
        known = self.constant_in(register)
        return str(register) if known is None else known

    def expression(self, expr: Expr) -> int:
        """Emit an affine expression over `symbol`s."""
        if isinstance(expr, tuple):
            a, b = map(self.expression, expr[1:])
            if self.types[a] != self.types[b]:  # A folded comparison is an index constant.
                a, b = (self.convert(register, "index", unsigned=True) for register in (a, b))
            return self.compute(_AFFINE[expr[0]], a, b)
        return self.constant(expr) if isinstance(expr, int) else int(expr)

    def apply(self, map: AffineMap, operands: Sequence[int]) -> list[int]:
        if len(operands) != map.dims + map.symbols:
            raise self.invalid(f"{map} takes {map.dims + map.symbols} operands, not {len(operands)}")
        return [self.expression(result) for result in map.apply([self.symbol(r) for r in operands])]

    def size(self, memref: int, dim: int) -> int:
        size = self.types[memref].shape[dim]
        if size == DYNAMIC_SIZE:
            return self.value("size", [memref, self.constant(dim)], INDEX)
        return self.constant(size)

    def loops(
        self,
        ranges: Sequence[Sequence[int]],
        starts: Sequence[int],
        body: Callable[[list[int], list[int]], Iterable[int]],
    ) -> list[int]:
        """A nest with one loop for each (lower, upper, step). `body` takes the indices and carried values."""
        types = [self.types[start] for start in starts]

        def nest(indices: list[int], carried: list[int]) -> list[int]:
            if len(indices) == len(ranges):
                return list(body(indices, carried))
            bounds = ranges[len(indices)]
            block = self.block([self.types[bounds[0]], *types], lambda a: nest([*indices, a[0]], a[1:]))
            return self.emit("for", [*bounds, *carried], types, blocks=[block])

        return nest([], list(starts))


def loops_of(map: AffineMap) -> tuple[int, ...] | None:
    """The dimensions that a map picks, if picking distinct dimensions is all that it does."""
    dims = tuple(int(r[1:]) for r in map.results if isinstance(r, str) and r.startswith("d"))
    return dims if len(set(dims)) == len(map.results) else None


def literal(value: Any, type: ValueType) -> tuple[Any, ...]:
    """One number, or many, as the attributes of a constant."""
    return tuple(map(float if is_float(type.dtype) else int, value if isinstance(value, tuple) else (value,)))
