"""What-ifs on the code of the cores: loops that herdsim can rewrite, and for the other lines a bound."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

from herdsim.advice import loops
from herdsim.advice.loops import Editor
from herdsim.advice.subject import Baseline
from herdsim.advice.whatif import Kind, Line, WhatIf, line_of, rewritten
from herdsim.simulator.program.code import CoreInstruction
from herdsim.simulator.program.model import Compute, Instruction, Program

RECIPROCAL = Kind("reciprocal", relieves="cores")
WIDER_VECTORS = Kind("wider-vectors", relieves="cores")
UNROLL = Kind("unroll", weight=0.9, relieves="cores")

Rewrite = Callable[[Editor, CoreInstruction], list[CoreInstruction] | None]


def loop_changes(baseline: Baseline) -> Iterator[WhatIf]:
    program, seen = baseline.program, set[Line]()
    vector_bytes = program.device.core.vector_bytes
    for compute in (site.instruction for site in baseline.sites if site.herd):
        if not isinstance(compute, Compute):
            continue
        editor = Editor(compute.code)
        steps = compute.code.block.walk()
        linalg = {line_of(step.location): step.attributes[0] for step in steps if step.opcode == "structured"}
        for loop in (loop for loop in editor.loops() if line_of(loop.location) not in seen):
            seen.add(line := line_of(loop.location))
            lines = {line, *(line_of(step.location) for step in loop.blocks[0].body)}
            common = functools.partial(WhatIf, promise=baseline.cycles_at(lines))
            if divisions := loops.steady_divisions(editor, loop):
                yield common(
                    RECIPROCAL,
                    divisions[0].location,
                    "multiply by a reciprocal in place of this division",
                    f"The divisor does not change in the loop at line {loop.location.line}. Work out 1 / divisor "
                    "before the loop, and multiply by that. The result may round differently.",
                    covers=frozenset(line_of(step.location) for step in divisions),
                    on_program=functools.partial(_with_loop, line, loops.by_reciprocal),
                )
            if lanes := loops.lanes_of(editor, loop, vector_bytes):
                old = "scalars" if lanes[0] == 1 else str(lanes[0])
                yield common(
                    WIDER_VECTORS,
                    loop.location,
                    f"use vectors of {lanes[1]} lanes, not {old}",
                    _how_to_widen(program, lanes[1], linalg.get(line), is_expression=len(lines) == 1),
                    covers=frozenset(lines),
                    on_program=functools.partial(
                        _with_loop, line, functools.partial(loops.widened, vector_bytes=vector_bytes)
                    ),
                )
            # A loop that is all on one line is that of a whole-buffer expression, which has no body to repeat.
            for times in (2, 4) if len(lines) > 1 and line not in linalg else ():
                if loops.unrolled(editor, loop, times):
                    yield common(
                        UNROLL,
                        loop.location,
                        f"unroll the loop by {times}",
                        f"Multiply the step by {times}, and write the body {times} times, as with a Python loop. The "
                        "copies then overlap.",
                        step=times,
                        covers=frozenset(lines),
                        on_program=functools.partial(
                            _with_loop, line, functools.partial(loops.unrolled, times=times)
                        ),
                    )


def _how_to_widen(program: Program, lanes: int, linalg_op: str | None, *, is_expression: bool) -> str:
    if linalg_op:
        return f"{linalg_op} runs as scalar loops. Write it as a loop over vectors of {lanes} lanes, or call a kernel."
    if program.iron:
        return f"Work on {lanes} elements in each trip: with the vector dialect, or in a C++ kernel with aie::vector."
    if is_expression:
        return f"Allocate the buffer that is assigned with vector={lanes}."
    return f"Give the vector types {lanes} lanes, and the loop a step of {lanes}."


def _with_loop(line: Line, rewrite: Rewrite, program: Program) -> Program:
    def edit(compute: Instruction, _: object) -> Sequence[Instruction]:
        if isinstance(compute, Compute):
            editor = Editor(compute.code)
            meant = (loop for loop in editor.loops() if line_of(loop.location) == line)
            if new := {id(loop): steps for loop in meant if (steps := rewrite(editor, loop))}:
                return [dataclasses.replace(compute, code=editor.replaced(new))]
        return [compute]

    return rewritten(program, edit)
