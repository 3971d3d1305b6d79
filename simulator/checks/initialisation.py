"""Follows never-written bytes through transfers, and warns when they are computed on or reach L3."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from herdsim.simulator.checks.context import describe
from herdsim.simulator.checks.wording import elements_of
from herdsim.simulator.diagnostics import Diagnostic, Location, Related
from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program.dtypes import Array

if TYPE_CHECKING:
    from herdsim.simulator.engine.cores import Work
    from herdsim.simulator.engine.memory import Place
    from herdsim.simulator.engine.streams import Move, Piece
    from herdsim.simulator.engine.tasks import Access

Report = Callable[[Diagnostic], None]


def _marks(place: Place) -> Array:
    assert place.contents.written is not None
    return place.layout.view(place.contents.written, place.address)


def sent(place: Place) -> Array | None:
    """Which bytes of a put are defined, or None if all are."""
    marks = _marks(place)
    if marks.all():
        place.clean = place.contents.epoch
        return None
    return place.layout.gather(marks, fill=True)


def received(get: Move, pieces: Sequence[Piece], report: Report) -> None:
    place, contents = get.place, get.place.contents
    tainted = next((piece for piece in pieces if piece.defined is not None and not piece.defined.all()), None)
    if tainted is None:
        if place.clean != contents.epoch:
            _marks(place)[...] = True
            place.clean = contents.epoch
        return
    defined = np.concatenate([np.ones(p.size, np.bool_) if p.defined is None else p.defined for p in pieces])
    source = tainted.put.place.contents.origin or (tainted.put.handle.buffer, tainted.put.site.location)
    if contents.written is not None:
        place.layout.scatter(contents.written, place.address, defined)
        contents.epoch += 1
        contents.origin = source
        return
    itemsize, put = dtypes.itemsize(get.site.view.dtype), tainted.put
    # A loop sends the same gap again and again, and only the first is shown.
    if not _is_first(put, get.site):
        return
    target = get.handle.buffer
    visited = patterns.addresses(
        tuple(zip(place.layout.shape, place.layout.strides, strict=True)), place.address
    )
    missing = np.unique(visited[~defined] // dtypes.itemsize(target.dtype))
    message = (
        f"never-written data from {source[0].name} reaches {target.name}\n"
        f"{elements_of(target.shape, missing)} of {target.name}, in a transfer of {defined.size // itemsize:,}"
    )
    related = _origin(source, put.site.location)
    if get.site.location != put.site.location:
        related += (Related(get.site.location, f"it reaches {target.name} here"),)
    hint = f"fill {source[0].name} first, or send only the part that is written"
    report(_warning(message, put, put.site.location, related, hint))


def _is_first(task: Access, other: object) -> bool:
    seen = task.issuer.machine.uninitialised_reads
    size = len(seen)
    seen.add((task.site, other))
    return len(seen) > size


def _warning(
    message: str, task: Access, place: Location, related: tuple[Related, ...], hint: str
) -> Diagnostic:
    where = describe(task.issuer.tile, task.trip)
    return Diagnostic(
        "warning", "uninitialized-read", message + f"\nat {where}" * bool(where), place, related, hint
    )


def _origin(source: Any, here: Any) -> tuple[Related, ...]:
    buffer, first_moved = source
    related = (Related(buffer.location, f"{buffer.name} is allocated here"),)
    return related + (
        (Related(first_moved, "its never-written elements are first moved here"),)
        if first_moved not in (None, here)
        else ()
    )


def computed(work: Work, footprints: Sequence[Any], report: Report) -> None:
    """Check what a run of code is about to use, and mark what it is about to write."""
    unclean = [
        (place, handle, footprint)
        for place, handle, footprint in zip(work.places, work.handles, footprints, strict=False)
        if place.clean != place.contents.epoch
    ]
    for place, handle, footprint in unclean:
        if footprint.needed is None:
            continue
        missing = ~_marks(place).all(axis=-1) & footprint.needed
        if missing.any() and _is_first(work, handle.buffer):
            buffer, layout = handle.buffer, place.layout
            source = place.contents.origin or (buffer, None)
            visited = patterns.addresses(
                tuple(zip(layout.shape[:-1], layout.strides, strict=False)), place.address
            )
            flat = np.unique(visited[missing.reshape(-1)] // dtypes.itemsize(buffer.dtype))
            message = f"this uses elements of {buffer.name} that nothing has written\n{elements_of(buffer.shape, flat)}"
            message += f", which came from {source[0].name}" * (source[0] is not buffer)
            location = footprint.location if footprint.location.line else work.site.location
            hint = f"fill {source[0].name} first; on the device it holds whatever was there before"
            report(_warning(message, work, location, _origin(source, location), hint))
    for place, _, footprint in unclean:
        marks = _marks(place)
        if footprint.written is not None:
            marks[... if footprint.written is True else footprint.written] = True
        if marks.all():
            place.clean = place.contents.epoch
