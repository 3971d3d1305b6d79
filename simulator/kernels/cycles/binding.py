"""The scheduled cycles of one call site of compiled code."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from herdsim.simulator.diagnostics import Location
from herdsim.simulator.kernels.call import Args, Call, Profile
from herdsim.simulator.kernels.cxx import cache
from herdsim.simulator.kernels.cxx.convention import Convention
from herdsim.simulator.kernels.cxx.listing import if_readable
from herdsim.simulator.kernels.cxx.paths import digest
from herdsim.simulator.kernels.cycles.library import trace_of
from herdsim.simulator.program.kernels import NativeFunction

if TYPE_CHECKING:
    from herdsim.simulator.device.model import Device
    from herdsim.simulator.kernels.cycles.pricing import Pricing

# A kernel that is steered by a count may be called with any number of counts. Only the first few go to the disk.
_MOST_STORED, _MOST_KEPT = 16, 4096


@functools.cache
def _model() -> str:
    """Changes with the code that works out a price."""
    here = Path(__file__).resolve().parent
    files = sorted((*here.glob("*.py"), *(here.parents[1] / "schedule").glob("*.py")))
    return digest(*(cache.file_digest(str(path)) for path in files))


class ScheduledCall:
    """Each answer is None if the kernel cannot be followed. `doubt` is told why a figure is only rough."""

    def __init__(
        self, call: Call, function: NativeFunction, device: Device, doubt: Callable[[str], None]
    ) -> None:
        self.call, self._outline, self._device, self._doubt = call, function.outline, device, doubt
        self._trace = trace_of(function, device.architecture)
        self._convention = Convention(call._replace(warnings=[]), function)
        self._key = digest(
            _model(), function.outline, device.architecture, repr(device.core), repr(self._trace)
        )
        self._prices: dict[tuple[Any, ...], Any] = {}
        self._steering, self.size_bytes = self._cached("", self._facts)

    @functools.cached_property
    def _pricing(self) -> Pricing | None:
        from herdsim.simulator.kernels.cycles.outline import read_outline
        from herdsim.simulator.kernels.cycles.pricing import Pricing

        outline = read_outline(self._outline)
        return Pricing(outline, self._device.core) if outline else None

    def _cached(self, question: str, answer: Callable[[], Any]) -> Any:
        if len(self._prices) >= _MOST_STORED:
            return answer()
        if (known := cache.fetch(key := digest(self._key, question))) is None:
            cache.store(key, known := answer())
        return known

    def _facts(self) -> tuple[list[int], float]:
        with if_readable():
            if self._pricing:
                return self._pricing.steering, self._pricing.size_bytes()
        return [], 0

    def _work_out(self, numbers: Sequence[int | None], largest_bytes: int) -> list[Any]:
        """The cycles, the reason for any doubt, and the fields of the profile."""
        from herdsim.simulator.kernels.cycles.counting import TooLong

        reason = "its code could not be scheduled"
        with if_readable():
            try:
                if self._pricing:
                    return self._scheduled(self._pricing, numbers, largest_bytes)
                reason = "it was built by another version of herdsim"
            except TooLong:
                reason = "its branches are too many to follow"
        return [None, reason, [], 0, 0]

    def _scheduled(self, pricing: Pricing, numbers: Sequence[int | None], largest_bytes: int) -> list[Any]:
        price = pricing.price(numbers, largest_bytes)
        rows = [[*place[:2], kind, cycles] for (place, kind), cycles in price.profile.lines.items()]
        cycles = price.cycles
        if self._trace is not None:
            # The call itself lies outside the markers of a trace.
            (arguments, traced), call = self._trace, self._device.core.call_cycles
            own = pricing.price(arguments, 0).cycles - call
            cycles = math.ceil(call + (cycles - call) * traced / max(own, 1))
        return [cycles, price.doubt, rows, *price.profile[1:]]

    def _price(self, args: Args) -> Any:
        numbers = self._convention.numbers(args)
        largest = max((math.prod(args[i].shape) * args[i].itemsize for i in self.call.memrefs), default=0)
        key = (largest, *(numbers[i] for i in self._steering if i < len(numbers)))
        if key not in self._prices:
            if len(self._prices) > _MOST_KEPT:
                self._prices.clear()
            self._prices[key] = self._cached(repr(key), lambda: self._work_out(numbers, largest))
            if self._prices[key][1]:
                self._doubt(self._prices[key][1])
        return self._prices[key]

    def cycles(self, args: Args) -> int | None:
        cycles: int | None = self._price(args)[0]
        return cycles

    def profile(self, args: Args) -> Profile:
        _, _, rows, *totals = self._price(args)
        lines = Counter[tuple[Location, str]]()
        for file, line, kind, cycles in rows:
            lines[Location(file, line) if file else self.call.location, kind] += cycles
        return Profile(lines, *totals)
