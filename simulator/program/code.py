"""Core code: what a core, or the host, computes between two transfers.

Code is plain immutable data in single-assignment form. Registers are numbers, and loops stay rolled. The
instructions, with their operands and, in brackets, their attributes:

    const [values...]                     one value stands for all lanes
    ELEMENTWISE                           see `opcodes.py`
    broadcast x, reshape x, repack x      `repack` reads the same bits as lanes of another width
    shuffle xs... [lanes...]              lanes of the operands, flattened and joined
    pick x, i                             x[i]
    reduce x, start? [opcode]             folds the last dimension
    contract a, b, c [Contraction]        c + a . b
    load m, indices... [dims...]          a dim is the memref's that a vector's runs along, or -1 to repeat
    store x, m, indices... [dims...]
    gather other, mask, m, indices... [contiguous]      with a vector of indices for each dimension
    scatter x, mask, m, indices... [contiguous]
    alloc sizes..., global [values...]
    subview m, offsets..., sizes..., steps... [kept dims...]
    regroup m, sizes... [groups, groups]  the same elements in another shape
    reinterpret m, offset, sizes..., strides...
    view m, byte offset, sizes...         bytes as another element type
    permute m [dims...]
    bytes m                               the byte that holds each element, of a type that is narrower
    size m, dim; stride m, dim; offset m
    fill x, m [op]; copy from, to [op]; matmul a, b, c [Contraction, op]      `op` is the source op's name
    structured extents... [op, dtype, ops a point] {loops}                    any other linalg op
    call operands... [kernel, object file]
    assert condition [message]
    print x? [text]                       the value, and then the text
    for lower, upper, step, starts... {index, carried... -> carried...}
    switch selector [cases...] {default} {case}...
    while starts... {carried... -> condition, results...} {results... -> carried...}
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from herdsim.simulator.diagnostics import UNKNOWN, Location, error
from herdsim.simulator.program.opcodes import ELEMENTWISE
from herdsim.simulator.program.views import GEOMETRY

FORMAT = 1
DYNAMIC_SIZE = -1

PURE = frozenset({*ELEMENTWISE, "broadcast", "reshape", "repack", "shuffle", "pick", "reduce", "contract"})
VIEWS = frozenset(GEOMETRY)
QUERIES = frozenset({"size", "stride", "offset"})


class ValueType(NamedTuple):
    """The type of a register. `kind` is scalar, vector or memref."""

    kind: str
    dtype: str
    shape: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_static(self) -> bool:
        return DYNAMIC_SIZE not in self.shape

    def __str__(self) -> str:
        sizes = "".join("?x" if size == DYNAMIC_SIZE else f"{size}x" for size in self.shape)
        return self.dtype if self.kind == "scalar" else f"{self.kind}<{sizes}{self.dtype}>"


class Contraction(NamedTuple):
    """Which loop each dimension of a, b and c follows, and how a and b widen to the type of c.

    `dtype` is the type that the multipliers see: that of a before any widening.
    """

    a: tuple[int, ...]
    b: tuple[int, ...]
    c: tuple[int, ...]
    a_unsigned: bool
    b_unsigned: bool
    dtype: str


class CoreInstruction(NamedTuple):
    opcode: str
    results: tuple[int, ...] = ()
    operands: tuple[int, ...] = ()
    attributes: tuple[Any, ...] = ()
    blocks: tuple[Block, ...] = ()
    location: Location = UNKNOWN

    def walk(self) -> Iterator[CoreInstruction]:
        """This instruction and all inside it, parents first."""
        yield self
        for block in self.blocks:
            yield from block.walk()


class Block(NamedTuple):
    args: tuple[int, ...]
    body: tuple[CoreInstruction, ...]
    yields: tuple[int, ...]

    def walk(self) -> Iterator[CoreInstruction]:
        for instruction in self.body:
            yield from instruction.walk()


class Code(NamedTuple):
    """A block that takes the inputs and yields the outputs, and each register's type and source name."""

    block: Block
    types: tuple[ValueType, ...]
    names: tuple[str, ...]


def format_code(code: Code, remarks: Mapping[Location, str] | None = None) -> list[str]:
    """The code as lines of text. A line of source has its remark where it first comes, but for a constant."""
    unsaid = dict(remarks or {})

    def listed(registers: tuple[int, ...]) -> str:
        return ", ".join(f"%{register}" for register in registers)

    def declared(registers: tuple[int, ...]) -> str:
        names = (f" {code.names[r]}" if code.names[r] else "" for r in registers)
        return ", ".join(f"%{r}{name}: {code.types[r]}" for r, name in zip(registers, names, strict=True))

    def lines(block: Block, title: str) -> Iterator[str]:
        yield f"{title}({declared(block.args)}):" if block.args else f"{title}:"
        for opcode, results, operands, attributes, blocks, location in block.body:
            shown = ", ".join(map(repr, attributes[:16])) + ", ..." * (len(attributes) > 16)
            assigned = f"{declared(results)} =" * bool(results)
            words = [assigned, opcode, listed(operands), shown and f"[{shown}]"]
            comment = f"  # line {location.line}" if location.line else ""
            comment += unsaid.pop(location._replace(column=0), "") if opcode != "const" else ""
            yield "  " + " ".join(filter(None, words)) + comment
            cases = ["default", *(f"case {case}" for case in attributes)] if opcode == "switch" else []
            for inner, name in zip(blocks, cases or ["do"] * len(blocks), strict=True):
                yield from (f"    {line}" for line in lines(inner, name))
        if block.yields:
            yield f"  yield {listed(block.yields)}"

    return list(lines(code.block, "code"))


def _to_lists(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_to_lists(entry) for entry in value]
    # JSON has no infinity and no NaN.
    return {"float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value


def code_to_json(code: Code) -> dict[str, Any]:
    return {"format": FORMAT, **{field: _to_lists(value) for field, value in code._asdict().items()}}


def code_from_json(data: Any) -> Code:
    """Read what `code_to_json` wrote. Anything else is an `input` error."""
    from herdsim.simulator.program import code_check

    if not isinstance(data, dict) or data.get("format") != FORMAT:
        message = f"the saved core code is not in format {FORMAT}"
        raise error("input", message, hint="compile the program again with this version of herdsim")
    return code_check.read(data)
