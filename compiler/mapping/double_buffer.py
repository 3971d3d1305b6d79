"""Gives the buffers of a loop a second copy, so that one trip's transfers overlap another trip's work.

The choice of loops follows the real compiler, because it decides both the timing and whether a design fits. A
buffer belongs to the innermost loop that holds all its uses. A loop is doubled if each trip begins by
overwriting every one of its buffers and fills each once, and no loop inside it is doubled or has a buffer that
carries a value.
"""

from collections.abc import Callable
from typing import NamedTuple

from herdsim.compiler.mapping.design import Design, Site, Touch, allocations, sites, users_of
from herdsim.compiler.mapping.versions import Doubled, choose_version
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import patterns
from herdsim.simulator.program.model import Configuration, Free, Herd, Loop, Transfer, operands, walk
from herdsim.simulator.program.queries import static_trips
from herdsim.simulator.program.ranges import trips

Scope = Loop | Herd


class _Candidate(NamedTuple):
    """A loop and its buffers: all of them in a core, and in a segment only the one that is its `own`."""

    scope: Scope
    own: int | None
    numbers: list[int]
    is_safe: bool
    refills: bool
    moves: bool
    is_odd: bool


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

    loops = [_judge(design, scope, own, numbers, allocs, users) for (scope, own), numbers in groups.items()]
    doubled = Doubled(
        reference=_chosen(loops, passed_over=lambda loop: loop.refills),
        newer=_chosen(loops, passed_over=lambda loop: loop.refills or loop.is_odd),
        innermost=_chosen(loops, passed_over=lambda loop: False),
    )
    chosen = choose_version(design, configuration, doubled)
    for loop in loops:
        for number in (number for number in loop.numbers if number in chosen):
            design.buffers[number].copies = 2
            if loop.scope not in allocs[number].parents:
                _sink(loop.scope, allocs[number], frees[design.buffers[number].register])


def _judge(
    design: Design,
    scope: Scope,
    own: int | None,
    numbers: list[int],
    allocs: dict[int, Site],
    users: dict[int, list[Site]],
) -> _Candidate:
    is_safe = scope not in design.single_buffered
    is_safe = is_safe and all(_starts_afresh(design, n, scope, allocs[n], users[n]) for n in numbers)
    refills = own is None and any(_refills(scope, users[number]) for number in numbers)
    moves = any(isinstance(site.instruction, Transfer) for number in numbers for site in users[number])
    count = static_trips(_loops_to(users[numbers[0]][0], scope)[-1])
    return _Candidate(scope, own, numbers, is_safe, refills, moves, count is not None and count % 2 == 1)


def _chosen(loops: list[_Candidate], passed_over: Callable[[_Candidate], bool]) -> set[int]:
    """The buffers to double. A safe loop that is `passed_over` is not doubled, and leaves the loop around it free."""
    counted = [loop for loop in loops if not (loop.is_safe and passed_over(loop))]
    chosen: set[int] = set()
    for loop in counted:
        if loop.is_safe and loop.moves and not loop.refills:
            inner = set(walk(loop.scope.body))
            if not any(other.scope in inner and other.own == loop.own for other in counted):
                chosen.update(loop.numbers)
    return chosen


def _refills(scope: Scope, uses: list[Site]) -> bool:
    """Whether one trip may fill a buffer more than once."""
    fills = [use for use in uses if isinstance(use.instruction, Transfer) and not use.instruction.put]
    in_inner_loop = any(fill.loops != _loops_to(fill, scope) for fill in fills)
    return in_inner_loop or len({fill.guards for fill in fills}) < len(fills)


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
    views = (entry.view for use in uses for entry in operands(use.instruction))
    is_carried = any(number in view.buffers and view.register != buffer.register for view in views)
    if buffer.copies > 1 or buffer.address_group is not None or is_carried:
        return False
    # Tokens spell out a schedule of their own, which may already be double buffered.
    if any(getattr(use.instruction, "is_async", False) for use in uses):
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
