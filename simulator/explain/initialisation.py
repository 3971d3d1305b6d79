"""Words the use of bytes that nothing has written: code computes on them, or they reach L3."""

import numpy as np

from herdsim.simulator.diagnostics import Diagnostic, Location, Related
from herdsim.simulator.engine.facts import Origin, UnwrittenOutput, UnwrittenUse
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.engine.trips import describe
from herdsim.simulator.explain.wording import elements_of
from herdsim.simulator.program import dtypes


def unwritten_output(finding: UnwrittenOutput) -> Diagnostic:
    put, get, place, target, defined, origin = finding
    visited = place.layout.last_pass.addresses(place.address)
    missing = np.unique(visited[~defined] // dtypes.itemsize(target.dtype))
    size = place.layout.size_bytes // dtypes.itemsize(get.site.view.dtype)
    message = (
        f"never-written data from {origin[0].name} reaches {target.name}\n"
        f"{elements_of(target.shape, missing)} of {target.name}, in a transfer of {size:,}"
    )
    related = _origin(origin, put.site.location)
    if get.site.location != put.site.location:
        related += (Related(get.site.location, f"it reaches {target.name} here"),)
    hint = f"fill {origin[0].name} first, or send only the part that is written"
    return _warning(message, put, put.site.location, related, hint)


def unwritten_use(finding: UnwrittenUse) -> Diagnostic:
    work, place, buffer, missing, footprint, origin = finding
    visited = place.layout.addresses(place.address)[:: place.layout.shape[-1]]
    flat = np.unique(visited[missing.reshape(-1)] // dtypes.itemsize(buffer.dtype))
    message = f"this uses elements of {buffer.name} that nothing has written\n"
    message += elements_of(buffer.shape, flat)
    message += f", which came from {origin[0].name}" * (origin[0] is not buffer)
    location = footprint.location if footprint.location.line else work.site.location
    hint = f"fill {origin[0].name} first; on the device it holds whatever was there before"
    related = _origin(origin, location)
    if footprint.locate is not None and (in_kernel := footprint.locate(missing)).line:
        location, related = in_kernel, (Related(work.site.location, "the kernel is called here"), *related)
    return _warning(message, work, location, related, hint)


def _warning(
    message: str, task: Access, place: Location, related: tuple[Related, ...], hint: str
) -> Diagnostic:
    where = describe(task.issuer.tile, task.trip)
    message += f"\nat {where}" * bool(where)
    return Diagnostic("warning", "uninitialized-read", message, place, related, hint)


def _origin(origin: Origin, here: Location) -> tuple[Related, ...]:
    buffer, first_moved = origin
    related = [Related(buffer.location, f"{buffer.name} is allocated here")]
    if first_moved is not None and first_moved != here:
        related.append(Related(first_moved, "its never-written elements are first moved here"))
    return tuple(related)
