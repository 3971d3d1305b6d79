"""Groups the function's device code into configurations, and drops the tokens that nothing waits for."""

import itertools

from herdsim.compiler.lowering.design import Design, written_by
from herdsim.simulator.program.expr import variables
from herdsim.simulator.program.model import (
    Alloc,
    Configuration,
    Free,
    Herd,
    Instruction,
    Join,
    Launch,
    Segment,
    Transfer,
    bodies,
    expressions,
    walk,
)


def form_configurations(design: Design) -> None:
    """Each launch stands alone, unless a channel or an on-chip buffer ties it to the code around it."""
    _group(design, design.program.body)
    for configuration in design.configurations():
        configuration.written = tuple(sorted(written_by(walk(configuration.body))))
    _drop_unused_tokens(design.program.body)


def _on_device(design: Design, instruction: Instruction) -> bool:
    return any(
        isinstance(inner, Launch | Herd | Transfer)
        or (isinstance(inner, Segment) and bool(inner.name))
        or (isinstance(inner, Alloc) and design.buffers[inner.buffer].level != "L3")
        for inner in walk([instruction])
    )


def _has_launch(instruction: Instruction) -> bool:
    return any(isinstance(inner, Launch) for inner in walk([instruction]))


def _ties(design: Design, instruction: Instruction) -> bool:
    """Whether it allocates on chip outside any scope, or holds just one side of a channel."""
    if isinstance(instruction, Alloc):
        return design.buffers[instruction.buffer].level != "L3"
    sides = {(inner.channel, inner.put) for inner in walk([instruction]) if isinstance(inner, Transfer)}
    is_dma = isinstance(instruction, Transfer) and instruction.is_dma
    return not is_dma and any((channel, not put) not in sides for channel, put in sides)


def _group(design: Design, body: list[Instruction]) -> None:
    device = [i for i, instruction in enumerate(body) if _on_device(design, instruction)]
    if not device:
        return
    if any(_ties(design, body[i]) for i in device):
        spans = [
            (device[0], max(device[-1], *(i for i, entry in enumerate(body) if isinstance(entry, Free)), 0))
        ]
    else:
        spans = []
        for launches, run in itertools.groupby(device, lambda i: _has_launch(body[i])):
            positions = list(run)
            if not launches:
                spans.append((positions[0], positions[-1]))
                continue
            spans += [(i, i) for i in positions if isinstance(body[i], Launch)]
            for inner in (b for i in positions if not isinstance(body[i], Launch) for b in bodies(body[i])):
                _group(design, inner)
    for first, last in reversed(spans):
        held = body[first : last + 1]
        location = next((getattr(entry, "location") for entry in held if hasattr(entry, "location")), None)  # noqa: B009
        body[first : last + 1] = [Configuration(held, location or design.program.location)]


def _drop_unused_tokens(body: list[Instruction]) -> None:
    used = variables("", *(expr for instruction in walk(body) for expr in expressions(instruction)))
    for instruction in walk(body):
        if not isinstance(instruction, Join) and getattr(instruction, "token", "") not in used:
            instruction.token = ""  # type: ignore[union-attr]
