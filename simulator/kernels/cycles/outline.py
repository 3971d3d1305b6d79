"""The outline of a kernel: its blocks of code as the core would see them, and the arithmetic that steers it.

It is plain data, which a Program carries as text.
"""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from herdsim.simulator.kernels.cxx.objects import pack, unpack

FORMAT = 1
# The name of a whole number that is computed, a constant, or None for what depends on data.
Operand = str | int | None


class Step(NamedTuple):
    """One node of a block's graph. `inputs` are earlier steps, and `line` counts in the function's `lines`.

    `op` is an operation of the core's model, or one of these, with its `detail`: `input`; `carried`, and the step
    that gives its next value; `matmul`, and the operands' type, M, K and N; `load` and `store`, and a number that is
    equal for accesses which may overlap, and whether the address is aligned. Their last input may be the address.
    """

    op: str
    dtype: str
    lanes: int
    inputs: list[int]
    line: int
    detail: Any = None


class Block(NamedTuple):
    """Code without a branch in it.

    `arrivals` gives values their operand by the block that came before. Each of `control` is a result, an operation,
    its bits and its operands. The block leads to the successor after the first of `cases` that `condition` equals,
    or else to the first. If data decides, it leads to `likely`. `bytes_moved` is the most that it moves of one array.
    """

    steps: list[Step]
    arrivals: dict[str, dict[str, Operand]]
    control: list[list[Any]]
    condition: Operand
    cases: list[int]
    successors: list[int]
    likely: int
    line: int
    bytes_moved: int


class Loop(NamedTuple):
    """`blocks` starts with its head. `test` is the block that decides whether there is another trip.

    If all its trips are alike, `compared` has the two values that this test compares. `known_trips` is the count that
    the compiler knows, and `least_trips` what it is promised. Each is 0 for none.
    """

    blocks: list[int]
    test: int
    compared: list[Operand] | None
    known_trips: int
    least_trips: int
    may_unroll: bool
    line: int


class Function(NamedTuple):
    """`steering` are the parameters that its branches depend on. `unknown` are functions that it calls and lacks."""

    parameters: list[str]
    steering: list[int]
    blocks: list[Block]
    loops: list[Loop]
    lines: list[tuple[str, int]]
    unknown: list[str]


# The kernel, and then the functions that it calls.
Outline = list[Function]


def outline_text(outline: Outline) -> str:
    return pack(json.dumps([FORMAT, *outline], separators=(",", ":")).encode())


def read_outline(text: str) -> Outline | None:
    """None if another version wrote it."""
    version, *rows = json.loads(unpack(text))
    if version != FORMAT:
        return None
    return [_function(*row) for row in rows]


def _function(parameters: Any, steering: Any, blocks: Any, loops: Any, *rest: Any) -> Function:
    blocks = [Block([Step(*step) for step in steps], *fields) for steps, *fields in blocks]
    return Function(parameters, steering, blocks, [Loop(*loop) for loop in loops], *rest)
