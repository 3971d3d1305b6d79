"""Counts the events of a run before it starts, for the progress display and for the limit."""

import math
from collections.abc import Callable

from herdsim.simulator.compute.work import constant_trips, too_many_trips
from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.limits import MAX_CYCLES, MAX_EVENTS, MAX_OPEN_EVENTS, MAX_TRIPS
from herdsim.simulator.program import model
from herdsim.simulator.program.model import Instruction
from herdsim.simulator.program.queries import static_trips

_ENDLESS = 2**31 - 1
FEW_TRIPS = 1000
"""So few that a loop or a launch is not worth counting again as it begins."""


def count_events(
    body: list[Instruction], *, once_if_repeating: bool, weight: Callable[[model.Compute], int] = lambda _: 1
) -> int:
    """A loop whose trips are not known counts once, as does one that may run until its input stops."""

    def count(block: list[Instruction]) -> int:
        total = 0
        for instruction in block:
            inner = [count(nested) for nested in model.bodies(instruction)]
            # A trip takes time to simulate even if it issues nothing.
            each = max(min(inner, default=0), isinstance(instruction, model.Loop | model.Launch))
            own = (
                weight(instruction)
                if isinstance(instruction, model.Compute)
                else isinstance(instruction, model.Transfer)
            )
            total += own + times(instruction) * each
        return total

    def times(instruction: Instruction) -> int:
        if isinstance(instruction, model.Herd):
            return len(instruction.cores)
        if isinstance(instruction, model.Launch):
            points = math.prod(size for size in instruction.shape if isinstance(size, int))
            is_skipped = once_if_repeating and instruction.repeats
            return min(points, 2 * math.prod(instruction.tile)) if is_skipped else points
        if not isinstance(instruction, model.Loop) or isinstance(instruction, model.Ring):
            return 1
        trips = static_trips(instruction)
        inside = list(model.walk(instruction.body))
        waits = any(
            isinstance(entry, model.Transfer)
            and not entry.is_dma
            and any(route.core for route in entry.routes)
            for entry in inside
        )
        may_end_early = any(isinstance(entry, model.Break | model.Acquire) for entry in inside)
        return 1 if trips is None or may_end_early or (waits and trips >= _ENDLESS) else trips

    return count(body)


def check_size(scope: model.Loop | model.Launch, *, may_skip: bool) -> None:
    """Refuse a loop or a launch whose trips are known only now that it begins, if it is too long to simulate."""
    if count_events([scope], once_if_repeating=may_skip) > MAX_EVENTS:
        raise too_many_events(scope.location)


def check_work(body: list[Instruction]) -> None:
    """Refuse a run with data whose core code, over all the times that it runs, certainly makes too many trips."""
    trips = {
        entry: constant_trips(entry.code) for entry in model.walk(body) if isinstance(entry, model.Compute)
    }
    if (count := count_events(body, once_if_repeating=False, weight=trips.__getitem__)) > MAX_TRIPS:
        fault = too_many_trips(count)
        fault.location = max(trips, key=trips.__getitem__).location
        raise fault.as_error()


def too_many_events(location: Location) -> HerdsimError:
    message = (
        f"the run is over the limit of {MAX_EVENTS:,} transfers and runs of code, "
        f"or of {MAX_OPEN_EVENTS:,} that are issued and waiting at once"
    )
    hint = "simulate a smaller problem, use larger tiles, or let --timing-only skip launch points that repeat"
    return error("limit", message, location, hint=hint)


def too_many_cycles(location: Location) -> HerdsimError:
    message = f"the run is over the limit of {MAX_CYCLES:,} cycles, or of as many trips"
    return error("limit", message, location, hint="check the sizes of the launch and the bounds of the loops")
