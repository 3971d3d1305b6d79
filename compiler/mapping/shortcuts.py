"""Facts that let the simulator do less: which herds may run ahead alone, and which launches only repeat."""

from herdsim.compiler.mapping.design import Design, Site, sites, stays_inside, users_of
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
from herdsim.simulator.program.queries import address
from herdsim.simulator.program.ranges import always_multiple, every_byte, trips


def mark_ordered_herds(design: Design, configuration: Configuration) -> None:
    herds = [site.instruction for site in sites(configuration.body) if isinstance(site.instruction, Herd)]
    ordered = {herd for herd in herds if any(isinstance(entry, Barrier) for entry in walk(herd.body))}
    for number, uses in users_of(configuration).items():
        buffer, first = design.buffers[number], uses[0]
        private = buffer.level == "L1" and not buffer.shared
        if number not in configuration.written or buffer.locked or private:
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
            site.instruction.repeats = _repeats(design, configuration, set(site.instruction.ids), inside)


def drop_needless_order(design: Design, configuration: Configuration) -> None:
    """An output that one transfer alone touches needs no record of its accesses, if they cannot conflict."""
    users = users_of(configuration)

    def in_order_anyway(number: int) -> bool:
        site, *others = users[number]
        if others or design.buffers[number].level != "L3" or not isinstance(site.instruction, Transfer):
            return False
        return len(site.transfer.routes) == 1 or _writes_once(site)

    configuration.written = tuple(number for number in configuration.written if not in_order_anyway(number))


def _writes_once(site: Site) -> bool:
    """Whether a transfer, over all its cores and trips, writes no byte twice."""
    if not isinstance(site.instruction, Transfer):
        return False
    byte, ranges = every_byte(site.transfer.view, site.ranges)
    terms = ex.linear(byte)[0]
    if not terms.keys() <= ranges.keys() or any(loop.variable not in ranges for loop in site.loops):
        return False
    reach = 0
    dims = ((abs(terms.get(name, 0) * values.step), trips(values)) for name, values in ranges.items())
    for stride, count in sorted(dims):
        if count > 1 and stride <= reach:
            return False
        reach += stride * (count - 1)
    return True


def _repeats(design: Design, configuration: Configuration, ids: set[str], inside: list[Site]) -> bool:
    """Whether `ids` only shift L3 addresses, all of them in bounds, and shift a written buffer's alike."""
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
    if not ids.isdisjoint(
        ex.variables(*view.sizes, *view.strides, *site.transfer.indices, site.transfer.destination or 0)
    ):
        return False
    aligned = always_multiple(address(view), site.ranges, design.device.shim.alignment_bytes)
    return aligned and stays_inside(design, site)
