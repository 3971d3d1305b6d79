"""Warns of code that is too large for a core's program memory."""

from collections.abc import Iterator, Sequence

from herdsim.simulator.compute.routine import Routine
from herdsim.simulator.device.core import CoreCosts
from herdsim.simulator.diagnostics import Diagnostic, Location, Related

_MOST_NAMED = 3


def overflow(
    core: CoreCosts, herd: Location, codes: Sequence[tuple[Location, Routine]]
) -> Iterator[Diagnostic]:
    """`codes` are all that one core runs. An external function is there once, however often it is called."""
    functions = {name: size for _, routine in codes for name, size in routine.function_sizes().items()}
    parts = [(routine.size_bytes(), "this code", location) for location, routine in codes]
    parts += [(size, f"@{name}", location) for name, (size, location) in functions.items()]
    if (total := sum(size for size, _, _ in parts)) > core.program_bytes:
        largest = sorted((part for part in parts if part[0] > total / 10), reverse=True)[:_MOST_NAMED]
        yield Diagnostic(
            "warning",
            "hardware",
            f"the code of each of these cores is estimated at {total / 1024:,.0f} KiB, "
            f"and program memory holds {core.program_bytes / 1024:g} KiB",
            herd,
            related=tuple(
                Related(at, f"{what} takes about {size / 1024:,.0f} KiB") for size, what, at in largest
            ),
            hint="unroll less: a Python `for` writes its body out for each trip, and a loop of the kernel does not",
        )
