"""Facts that let the simulator do less: which herds may run ahead alone, and which launches only repeat."""

from herdsim.compiler.lowering.design import Design, Site, sites, stays_inside, users_of
from herdsim.compiler.lowering.ranges import always_multiple
from herdsim.compiler.lowering.symbols import address
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import (
    Barrier,
    Configuration,
    Herd,
    Launch,
    Transfer,
    expressions,
    operands,
    walk,
)


def mark_ordered_herds(design: Design, configuration: Configuration) -> None:
    herds = [site.instruction for site in sites(configuration.body) if isinstance(site.instruction, Herd)]
    ordered = {herd for herd in herds if any(isinstance(entry, Barrier) for entry in walk(herd.body))}
    for number, uses in users_of(configuration).items():
        buffer, first = design.buffers[number], uses[0]
        if (
            number not in configuration.written
            or buffer.locked
            or (buffer.level == "L1" and not buffer.shared)
        ):
            continue
        runs_once = first.herd is not None and all(loop in walk(first.herd.body) for loop in first.loops)
        if buffer.level != "L3" or not runs_once or any(use.herd is not first.herd for use in uses):
            ordered.update(use.herd for use in uses if use.herd)
    # A core takes its runs in order, so all the herds on it have to be unrolled in the same way.
    cores = {core for herd in ordered for core in herd.cores}
    for herd in herds:
        herd.in_order = not cores.isdisjoint(herd.cores)


def mark_repeating_launches(design: Design, configuration: Configuration) -> None:
    for site in sites(configuration.body):
        if isinstance(site.instruction, Launch):
            inside = [other for other in sites(configuration.body) if site.instruction in other.parents]
            site.instruction.repeats = _repeats(design, configuration, site.instruction, inside)


def _repeats(design: Design, configuration: Configuration, launch: Launch, inside: list[Site]) -> bool:
    """Whether the point only shifts L3 addresses, all of them in bounds, and shifts a written buffer's alike."""
    ids = set(launch.ids)
    shifts: dict[int, dict[Expr, int]] = {}
    for site in inside:
        instruction = site.instruction
        moves = not ids.isdisjoint(ex.variables(*expressions(instruction)))
        if moves and not (isinstance(instruction, Transfer) and _only_shifts(design, site, ids)):
            return False
        for view, *_ in operands(instruction):
            terms = ex.linear(address(view))[0]
            shift = {term: factor for term, factor in terms.items() if not ids.isdisjoint(ex.variables(term))}
            for number in set(view.buffers).intersection(configuration.written):
                if shifts.setdefault(number, shift) != shift or not ex.variables(*shift) <= ids:
                    return False
    return True


def _only_shifts(design: Design, site: Site, ids: set[str]) -> bool:
    view = site.transfer.view
    buffer = design.buffers[view.buffers[0]]
    if buffer.level != "L3" or len(view.buffers) > 1:
        return False
    if not ids.isdisjoint(ex.variables(*view.sizes, *view.strides, *site.transfer.indices)):
        return False
    aligned = always_multiple(address(view), site.ranges, design.device.shim.alignment_bytes)
    return aligned and stays_inside(design, site)
