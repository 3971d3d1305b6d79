"""A what-if is one piece of advice before it is measured: its words, and the edit that stands for it.

Edits make a new source or a new Program, and leave the one that they are given alone. They find their place by
line, buffer or lock, so that several can be applied one after another.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from herdsim.advice.subject import Cost, Source
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import If, Instruction, Loop, Program, Scope

Line = tuple[str, int]


class Kind(NamedTuple):
    """`name` is what the JSON report calls it. It is ranked by its gain times `weight`.

    What-ifs of one kind that `combine` are also tried together, since each may hide the gain of the others. So may one
    that `relieves` the cores and one that relieves DRAM or the shims.
    """

    name: str
    is_bound: bool = False
    weight: float = 1
    combine: bool = True
    relieves: Cost = "any"


@dataclass(eq=False, frozen=True)
class WhatIf:
    """`title` and `how` have `{names}` where the names go. `promise` is the most cycles that it can gain.

    `step` tells apart the sizes of one change, such as the depths of a fifo. Of several what-ifs that are `about`
    the same thing, only the best is shown, and the bound for a free line gives way to a change that `covers` that line.
    One that `spoils_data` can be simulated only for timing.
    """

    kind: Kind
    location: Location
    title: str
    how: str
    promise: float
    names: tuple[str, ...] = ()
    step: int = 0
    about: frozenset[Hashable] = frozenset()
    covers: frozenset[Line] = frozenset()
    on_source: Callable[[Source], Source] | None = None
    on_program: Callable[[Program], Program] | None = None
    free_lines: frozenset[Line] = frozenset()
    spoils_data: bool = False


def line_of(location: Location) -> Line:
    return location.file, location.line


def listed(names: Iterable[str], most: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 5 more`."""
    every = list(dict.fromkeys(names))
    if len(every) > most + 1:
        every[most:] = [f"{len(every) - most} more"]
    return " and ".join(filter(None, [", ".join(every[:-1]), *every[-1:]]))


def is_first_trip(parents: Sequence[Instruction], variables: set[str]) -> ex.Expr:
    starts = {parent.variable: parent.lower for parent in parents if isinstance(parent, Loop)}
    distances = [ex.sub(variable, starts.get(variable, 0)) for variable in sorted(variables)]
    return ex.apply("==", ex.add(*distances), 0)


Edit = Callable[[Instruction, tuple[Instruction, ...]], Sequence[Instruction]]
"""From an instruction and those around it, outermost first, to what stands in its place."""


def rewritten(program: Program, edit: Edit) -> Program:
    """A copy in which every instruction has been through `edit`, children first.

    The parents that `edit` is given are those of the original. A scope that it is given is a copy, which it may change.
    """

    def block(body: list[Instruction], parents: tuple[Instruction, ...]) -> list[Instruction]:
        return [new for old in body for new in edit(copied(old, (*parents, old)), parents)]

    def copied(old: Instruction, inside: tuple[Instruction, ...]) -> Instruction:
        if isinstance(old, If):
            return dataclasses.replace(
                old, body=block(old.body, inside), otherwise=block(old.otherwise, inside)
            )
        return dataclasses.replace(old, body=block(old.body, inside)) if isinstance(old, Scope) else old

    return dataclasses.replace(program, body=block(program.body, ()))
