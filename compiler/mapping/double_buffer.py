"""Gives the buffers of a loop a second copy, so that one trip's transfers overlap another trip's work.

The choice of loops follows the real compiler, because it decides both the timing and whether a design fits. A
buffer belongs to the innermost loop that holds all its uses. A loop is doubled if each trip begins by
overwriting every one of its buffers, and no loop inside it is doubled or has a buffer that carries a value.
"""

from herdsim.compiler.mapping.design import Design, Site, Touch, allocations, sites, users_of
from herdsim.compiler.mapping.ranges import trips
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import patterns
from herdsim.simulator.program.model import Configuration, Free, Herd, Loop, Transfer, operands, walk

Scope = Loop | Herd


def double_buffer(design: Design, configuration: Configuration) -> None:
    levels = [level for level in ("L1", "L2") if f"double-buffer-{level.lower()}" in design.program.passes]
    users, allocs = users_of(configuration), allocations(configuration)
    frees: dict[str, list[Site]] = {}
    for site in sites(configuration.body):
        if isinstance(site.instruction, Free):
            frees.setdefault(site.instruction.register, []).append(site)

    # The real compiler splits a segment's loop by buffer, so there each L2 buffer decides for itself.
    groups: dict[tuple[Scope, int | None], list[int]] = {}
    for number, alloc in allocs.items():
        buffer = design.buffers[number]
        if number not in users or buffer.level not in levels or buffer.shared or buffer.initial:
            continue
        scope = _scope(users[number], in_core=buffer.level == "L1")
        if scope is not None and (scope in alloc.parents or buffer.register in frees):
            groups.setdefault((scope, number if buffer.level == "L2" else None), []).append(number)

    for (scope, own), numbers in groups.items():
        inner = set(walk(scope.body))
        nested = any(other in inner and key == own for other, key in groups)
        moves = any(isinstance(site.instruction, Transfer) for number in numbers for site in users[number])
        if nested or scope in design.single_buffered or not moves:
            continue
        if all(_starts_afresh(design, number, scope, allocs[number], users[number]) for number in numbers):
            for number in numbers:
                design.buffers[number].copies = 2
                if scope not in allocs[number].parents:
                    _sink(scope, allocs[number], frees[design.buffers[number].register])


def _scope(uses: list[Site], *, in_core: bool) -> Scope | None:
    """The innermost loop around all the uses. A herd inside a segment's loop is the body of a loop too."""
    common = [parent for parent in uses[0].parents if all(parent in use.parents for use in uses)]
    herd = next((parent for parent in common if isinstance(parent, Herd)), None)
    at = common.index(herd) if herd else len(common)
    outside, inside = ([p for p in part if isinstance(p, Loop)] for part in (common[:at], common[at:]))
    if not in_core:
        return outside[-1] if outside else None
    return inside[-1] if inside else herd if outside else None


def _starts_afresh(design: Design, number: int, scope: Scope, alloc: Site, uses: list[Site]) -> bool:
    buffer, first = design.buffers[number], uses[0]
    views = [
        entry.view for use in uses for entry in operands(use.instruction) if number in entry.view.buffers
    ]
    if (
        buffer.copies > 1
        or buffer.address_group is not None
        or any(view.register != buffer.register for view in views)
    ):
        return False
    # Tokens spell out a schedule of their own, which may already be double buffered.
    if any(getattr(use.instruction, "is_async", False) for use in uses):
        return False
    fills = [use for use in uses if isinstance(use.instruction, Transfer) and not use.instruction.put]
    if buffer.level == "L1" and any(fill.loops != _loops_to(fill, scope) for fill in fills):
        return False
    if buffer.level == "L1" and len({fill.guards for fill in fills}) < len(fills):
        return False
    touch = next((touch for touch in design.touches[first.instruction] if number in touch.view.buffers), None)
    if touch is None or touch.reads or not touch.is_direct:
        return False
    outer = next(site for site in sites([first.parents[0]]) if site.instruction is scope)
    conditions = ex.variables(*first.guards[len(outer.guards) :], *touch.guards)
    if scope in alloc.parents:
        return conditions <= set(first.herd.ids if first.herd else ())
    fixed = {*outer.ranges, *((scope.variable,) if isinstance(scope, Loop) else scope.ids)}
    return not conditions and _covers(first, touch, buffer.size_bytes, fixed)


def _loops_to(site: Site, scope: Scope) -> list[Loop]:
    return [parent for parent in site.parents[: site.parents.index(scope) + 1] if isinstance(parent, Loop)]


def _covers(site: Site, touch: Touch, size_bytes: int, fixed: set[str]) -> bool:
    """Whether an access reaches every byte while the variables in `fixed` stand still."""
    byte, ranges = touch.every_byte(site)
    terms, start = ex.linear(byte)
    dims = []
    for term, factor in terms.items():
        if not isinstance(term, str) or term in fixed or term not in ranges:
            return False
        start += factor * ranges[term].start
        dims.append((trips(ranges[term]), factor * ranges[term].step))
    return start + patterns.extent(tuple(dims))[0] == 0 and patterns.as_set(tuple(dims)) == ((size_bytes, 1),)


def _sink(scope: Scope, alloc: Site, frees: list[Site]) -> None:
    for site in (alloc, *frees):
        site.replace()
    scope.body.insert(0, alloc.instruction)
    scope.body.append(frees[0].instruction)
