"""Bounds on what a line of core code costs: the run is simulated with the line's work left out.

The edited code computes nonsense, and is good for timing alone. What steers a loop, a branch or an address stays.
"""

import dataclasses
import functools
import os
from collections import Counter
from collections.abc import Iterator, Sequence

from herdsim.advice.subject import Baseline
from herdsim.advice.whatif import Kind, Line, WhatIf, line_of, listed, rewritten
from herdsim.compiler.passes.library_calls import UNNAMED
from herdsim.simulator.compute import flow
from herdsim.simulator.compute.bill import NOTES
from herdsim.simulator.device.model import KernelCost
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.program.code import PURE, Block, Code, CoreInstruction
from herdsim.simulator.program.model import Compute, Instruction, Program

FREE_LINE = Kind("free-line", is_bound=True, weight=0.5, combine=False, relieves="cores")
MAIN_WORK = Kind("main-work", is_bound=True, weight=0.1, combine=False, relieves="cores")
"""A line that is nearly all that the cores do is what the design is for, so little of its bound can be had,
unless the profile knows why it is slow."""

_MAIN_SHARE = 0.8
_MOST_LINES = 6
_WHOLE_BUFFER = frozenset({"call", "structured", "fill", "copy", "matmul"})
_SHAPING = frozenset({"broadcast", "reshape", "repack", "pick"})

_SCALAR = "scalar code, which works on one element at a time"
_ANY_WAY = "Do it less often, or with cheaper ops"
# By the reason that a line is slow.
_WAYS = {
    _SCALAR: "Work on whole vectors, with aie::load_v and aie::store_v",
    NOTES["scalar product"]: "Pack the tiles for the matrix unit, as air.micro_tile does, or call a kernel",
    NOTES["spill"]: "Keep fewer vectors live at once: unroll less, or split the loop",
}


def line_bounds(baseline: Baseline) -> Iterator[WhatIf]:
    account, work = baseline.result._account, dict[Line, list[CoreInstruction]]()
    for compute in dict.fromkeys(site for site, _, _ in account.runs):
        for step in _Code(compute.code).work():
            work.setdefault(line_of(step.location), []).append(step)
    total = max(1, sum(line.cycles for line in account.lines))
    notes = dict.fromkeys(_scalar_lines(baseline), _SCALAR)
    notes |= {line_of(line.location): line.note for line in account.lines if line.note}
    cycles = {line: baseline.cycles_at({line}) for line in work}
    for line in sorted(work, key=lambda line: -cycles[line])[:_MOST_LINES]:
        share, inner = cycles[line] / total, _lines_of_kernel(baseline, line)
        called = [step.attributes[0] for step in work[line] if step.opcode == "call"]
        kernels = ["this call" if name == UNNAMED else f"@{name}" for name in called]
        slow = [key for key, spent in inner.most_common(2) if key[1] in notes and spent >= cycles[line] / 5]
        for family, place in slow:
            yield _kernel_line(baseline, family, place, notes[place], total)
        if sum(inner[key] for key in slow) >= _MAIN_SHARE * cycles[line]:
            continue
        way = _WAYS.get(notes.get(line, ""), _ANY_WAY)
        if kernels:
            way = "Call it less often, or make the kernel faster"
        for (_, (file, number)), spent in inner.most_common(1):
            way += f": {spent / cycles[line]:.0%} of it is at {os.path.basename(file)}:{number}"
        yield WhatIf(
            MAIN_WORK if share >= _MAIN_SHARE and line not in notes else FREE_LINE,
            Location(*line),
            f"make {listed(kernels) or 'this line'} cheaper",
            _how(share, notes.get(line), way),
            cycles[line],
            on_program=functools.partial(_without_line, line),
            free_lines=frozenset([line]),
            spoils_data=True,
        )


def _how(share: float, note: str | None, way: str) -> str:
    reason = f" ({note})" if note else ""
    return f"It takes {share:.0%} of the cycles of core code{reason}. {way}."


def _scalar_lines(baseline: Baseline) -> set[Line]:
    """The lines of C++ that have no vector work."""
    kinds: dict[Line, set[str]] = {}
    for item in baseline.in_kernels:
        if item.call and line_of(item.call) != line_of(item.location):
            kinds.setdefault(line_of(item.location), set()).add(item.kind)
    return {line for line, found in kinds.items() if found - {"control"} == {"scalar"}}


def _lines_of_kernel(baseline: Baseline, call: Line) -> Counter[tuple[str, Line]]:
    """The cycles of the C++ that one line calls, by the kernel's cost family and its own line."""
    found = Counter[tuple[str, Line]]()
    for item, cycles in baseline.in_kernels.items():
        if item.call and line_of(item.call) == call != line_of(item.location):
            found[item.kernel, line_of(item.location)] += round(cycles)
    return +found


def _kernel_line(baseline: Baseline, family: str, line: Line, note: str, total: int) -> WhatIf:
    """C++ is not edited. Each call of the kernel loses the line's share of its cycles."""
    own = [
        (line_of(item.location), cycles)
        for item, cycles in baseline.in_kernels.items()
        if item.kernel == family
    ]
    spent = sum(cycles for place, cycles in own if place == line)
    kept = 1 - spent / sum(cycles for _, cycles in own)
    return WhatIf(
        FREE_LINE,
        Location(*line),
        f"make this line of {family} cheaper",
        _how(spent / total, note, _WAYS.get(note, _ANY_WAY)),
        spent,
        on_program=functools.partial(_with_cheaper_kernel, family, max(0, kept)),
        free_lines=frozenset([line]),
    )


def _with_cheaper_kernel(family: str, share: float, program: Program) -> Program:
    device = program.device
    old = device.kernels.get(family) or KernelCost(cycles_per_unit=1)
    new = KernelCost(cycles_per_unit=share * old.cycles_per_unit, cycles_per_call=share * old.cycles_per_call)
    return dataclasses.replace(
        program, device=device.model_copy(update={"kernels": {**device.kernels, family: new}})
    )


def _without_line(line: Line, program: Program) -> Program:
    def edit(compute: Instruction, _: object) -> Sequence[Instruction]:
        if isinstance(compute, Compute) and (code := _Code(compute.code).without(line)):
            return [dataclasses.replace(compute, code=code)]
        return [compute]

    return rewritten(program, edit)


class _Code:
    def __init__(self, code: Code) -> None:
        self._code = code
        steering = [register for step in code.block.walk() for register in flow.deciders(step)]
        steering += [
            at for at, type in enumerate(code.types) if type.dtype == "index" or type.kind == "memref"
        ]
        self._steering = flow.reachable((*steering, *code.block.yields), flow.sources(code.block.body))

    def work(self, block: Block | None = None) -> Iterator[CoreInstruction]:
        """What can be left out: calls, whole-buffer ops, loops that are all on one line, and arithmetic."""
        for step in (block or self._code.block).body:
            is_steering = not self._steering.isdisjoint(step.results)
            if not is_steering and (
                step.opcode in _WHOLE_BUFFER or _is_arithmetic(step) or _is_one_line(step)
            ):
                yield step
            else:
                yield from (found for inner in step.blocks for found in self.work(inner))

    def without(self, line: Line) -> Code | None:
        gone = {id(step) for step in self.work() if line_of(step.location) == line}
        types, aliases = self._code.types, dict[int, int]()

        def left_of(step: CoreInstruction) -> Iterator[CoreInstruction]:
            if id(step) not in gone:
                operands = tuple(aliases.get(register, register) for register in step.operands)
                yield step._replace(operands=operands, blocks=tuple(map(edited, step.blocks)))
                return
            for result in step.results:
                # An operand stands for the result if one can. A constant would make what follows look invariant.
                if alike := [register for register in step.operands if types[register] == types[result]]:
                    aliases[result] = aliases.get(max(alike), max(alike))
                else:
                    yield CoreInstruction("const", (result,), (), (0,), (), step.location)

        def edited(block: Block) -> Block:
            body = tuple(new for step in block.body for new in left_of(step))
            return Block(
                block.args, body, tuple(aliases.get(register, register) for register in block.yields)
            )

        return self._code._replace(block=edited(self._code.block)) if gone else None


def _is_arithmetic(step: CoreInstruction) -> bool:
    return step.opcode in PURE and step.opcode not in _SHAPING


def _is_one_line(step: CoreInstruction) -> bool:
    """Such as the loop of a whole-buffer expression."""
    lines = {line_of(inner.location) for inner in step.walk() if inner.opcode != "const"}
    return step.opcode == "for" and len(lines) == 1
