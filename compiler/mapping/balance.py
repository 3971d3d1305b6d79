"""Finds, without simulating, the channels whose puts and gets cannot add up."""

import math

from herdsim.compiler.mapping.connections import End
from herdsim.compiler.mapping.design import Design, may_hold
from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Break, Configuration, Launch, walk
from herdsim.simulator.program.queries import element_count, static_trips
from herdsim.simulator.program.ranges import points


def total_bytes(end: End) -> int | None:
    """All that one end moves in a run, if that is certain."""
    site, transfer = end.site, end.site.transfer
    factors: list[object] = [element_count(transfer), dtypes.itemsize(transfer.view.dtype)]
    guards = tuple(ex.substitute(guard, end.values) for guard in site.guards)
    tested = ex.variables(*guards)
    factors.append(_times_passed(end, guards))
    factors += [static_trips(loop) for loop in site.loops if loop.variable not in {*end.values, *tested}]
    for launch in (parent for parent in site.parents if isinstance(parent, Launch)):
        grid = zip(launch.ids, launch.shape, strict=True)
        factors += [size for name, size in grid if name not in end.values]
    certain = all(isinstance(ex.substitute(index, end.values), int) for index in transfer.indices)
    certain &= not any(isinstance(entry, Break) for entry in walk(site.loops[:1]))
    numbers = [factor for factor in factors if isinstance(factor, int)]
    return math.prod(numbers) if certain and len(numbers) == len(factors) else None


def _times_passed(end: End, guards: tuple[Expr, ...]) -> int | None:
    """In how many trips of the loops that they test the guards all hold. A herd's are too many to count."""
    fixed = [
        loop for loop in end.site.loops if isinstance(loop.lower, int) and static_trips(loop) is not None
    ]
    ranges = {loop.variable: end.site.ranges[loop.variable] for loop in fixed if end.core is None}
    trips = points(ex.variables(*guards), ranges)
    return None if trips is None else sum(may_hold(guards, trip) for trip in trips)


def check_balance(design: Design, configuration: Configuration) -> None:
    seen: set[str] = set()
    for connection in design.connections:
        for gets in connection.gets.values() or [[]]:
            ends = [*connection.puts, *gets]
            is_shared_out = design.channels[connection.channel].is_addressed and len(connection.gets) > 1
            if ends[0].site.transfer.is_dma or connection.channel in seen or is_shared_out:
                continue
            totals = [total_bytes(end) for end in ends]
            if None in totals:
                continue
            itemsize = dtypes.itemsize(ends[0].site.transfer.view.dtype)
            sent = sum(total or 0 for total in totals[: len(connection.puts)]) // itemsize
            taken = sum(total or 0 for total in totals[len(connection.puts) :]) // itemsize
            if sent != taken:
                seen.add(connection.channel)
                surplus_first = ends if sent > taken else ends[::-1]
                first, *others = dict.fromkeys(end.site.transfer for end in surplus_first)
                channel = design.channels[connection.channel]
                indices = gets[0].indices if gets else connection.indices
                label = channel.label + str(list(indices)) * (math.prod(channel.broadcast_shape) > 1)
                message = (
                    f"{label} cannot balance: its puts send {sent:,} elements, and its gets take {taken:,}"
                )
                related = tuple(
                    Related(other.location, "a put" if other.put else "a get") for other in others[:4]
                )
                hint = "make the sizes times the trip counts equal on both sides"
                design.report(Diagnostic("warning", "stranded-data", message, first.location, related, hint))
