"""Groups the function's device code into configurations, and drops the tokens that nothing waits for."""

from collections.abc import Iterator

from herdsim.compiler.mapping.design import Design, written_by
from herdsim.simulator.program import model
from herdsim.simulator.program.expr import variables
from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import Configuration, Instruction


def form_configurations(design: Design) -> None:
    """Each launch stands alone, unless a channel or an on-chip buffer ties it to the code around it.

    So does a herd or a segment outside any launch: the real compiler makes each a launch of its own.
    """
    _group(design, design.program.body)
    for configuration in configurations(design.program):
        configuration.written = tuple(sorted(written_by(model.walk(configuration.body))))
    _drop_unused_tokens(design.program.body)


def _is_scope(instruction: Instruction) -> bool:
    is_segment = isinstance(instruction, model.Segment) and bool(instruction.name)
    return is_segment or isinstance(instruction, model.Launch | model.Herd)


def _on_chip(design: Design, instruction: Instruction, allocated: dict[str, int]) -> set[int]:
    """The L1 and L2 allocations that one instruction makes, uses or frees."""
    registers = [instruction.register] if isinstance(instruction, model.Alloc | model.Free) else []
    registers += [
        design.buffers[n].register for operand in model.operands(instruction) for n in operand.view.buffers
    ]
    numbers = {allocated[register] for register in registers if register in allocated}
    return {number for number in numbers if design.buffers[number].level != "L3"}


def _ties(design: Design, body: list[Instruction]) -> Iterator[list[int]]:
    """The positions that have to be on the device together, and each that is there by itself."""
    holders: dict[object, list[int]] = {}
    binding: set[object] = set()
    every = model.walk(design.program.body)
    allocated = {entry.register: entry.buffer for entry in every if isinstance(entry, model.Alloc)}
    for position, instruction in enumerate(body):
        inside = list(model.walk([instruction]))
        sides = {(inner.channel, inner.put) for inner in inside if isinstance(inner, model.Transfer)}
        own: set[object] = {channel for channel, put in sides if (channel, not put) not in sides}
        own.update(*(_on_chip(design, inner, allocated) for inner in inside))
        own.update([design.copies[instruction].first] if instruction in design.copies else [])
        own.update(inner for inner in inside if _is_scope(inner) or isinstance(inner, model.Transfer))
        binding |= own
        for key in own.union(channel for channel, _ in sides):
            holders.setdefault(key, []).append(position)
    return (positions for key, positions in holders.items() if key in binding)


def _spans(design: Design, body: list[Instruction]) -> list[list[int]]:
    """The first and last position of each configuration. Bare transfers join those next to them, and overlap."""
    spans: list[list[int]] = []
    for first, last in sorted({(positions[0], positions[-1]) for positions in _ties(design, body)}):
        if spans and first <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], last)
        else:
            spans.append([first, last])
    joined: list[list[int]] = []
    follows_bare = False
    for first, last in spans:
        bare = not any(map(_is_scope, model.walk(body[first : last + 1])))
        if bare and follows_bare:
            joined[-1][1] = last
        else:
            joined.append([first, last])
        follows_bare = bare
    return joined


def _holds_several(instruction: Instruction) -> bool:
    """Whether it is host control flow around things that are placed one after another."""
    inside = list(model.walk([instruction]))
    if _is_scope(instruction) or any(isinstance(inner, model.Launch) for inner in inside):
        return not _is_scope(instruction)
    # Without a launch, a loop stays one configuration where a channel may carry data from trip to trip.
    streams = any(isinstance(inner, model.Transfer) and not inner.is_dma for inner in inside)
    return not streams and sum(isinstance(inner, model.Herd) for inner in inside) > 1


def _group(design: Design, body: list[Instruction]) -> None:
    for first, last in reversed(_spans(design, body)):
        held = body[first : last + 1]
        if first == last and _holds_several(held[0]) and not _leaves_midway(design, held[0]):
            for inner in model.bodies(held[0]):
                _group(design, inner)
            continue
        location = next((getattr(entry, "location") for entry in held if hasattr(entry, "location")), None)  # noqa: B009
        body[first : last + 1] = [Configuration(held, location or design.program.location)]


def _leaves_midway(design: Design, instruction: Instruction) -> bool:
    """Whether a `while` loop would end inside a configuration, which would then never be drained."""
    for body in model.bodies(instruction):
        for first, last in _spans(design, body):
            arms = (arm for entry in body[first : last + 1] for arm in model.bodies(entry)[1:])
            if any(isinstance(entry, model.Break) for arm in arms for entry in arm):
                return True
    return False


def _drop_unused_tokens(body: list[Instruction]) -> None:
    used = variables(
        "", *(expr for instruction in model.walk(body) for expr in model.expressions(instruction))
    )
    for instruction in model.walk(body):
        if not isinstance(instruction, model.Join) and getattr(instruction, "token", "") not in used:
            instruction.token = ""  # type: ignore[union-attr]
