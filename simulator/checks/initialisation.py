"""Follows never-written bytes through transfers, and warns when they are computed on or reach L3."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from herdsim.simulator.checks.context import describe
from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.dtypes import Array

if TYPE_CHECKING:
    from herdsim.simulator.engine.cores import Work
    from herdsim.simulator.engine.memory import Place
    from herdsim.simulator.engine.streams import Move, Piece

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
    itemsize = dtypes.itemsize(get.site.view.dtype)
    count, total = int(np.count_nonzero(~defined[::itemsize])), defined.size // itemsize
    message = f"{count:,} of the {total:,} elements that reach {get.handle.buffer.name} were never written"
    where = describe(tainted.put.issuer.tile, tainted.put.trip)
    related = _origin(source, tainted.put.site.location)
    if get.site.location != tainted.put.site.location:
        related += (Related(get.site.location, f"they reach {get.handle.buffer.name} here"),)
    hint = f"fill {source[0].name} first, or send only the part that is written"
    report(
        Diagnostic(
            "warning",
            "uninitialized-read",
            message + f"\nat {where}" * bool(where),
            tainted.put.site.location,
            related,
            hint,
        )
    )


def _origin(source: Any, here: Any) -> tuple[Related, ...]:
    buffer, first_moved = source
    related = (Related(buffer.location, f"they come from {buffer.name}, which is allocated here"),)
    return related + (
        (Related(first_moved, "and first moved here"),) if first_moved not in (None, here) else ()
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
        count = int(np.count_nonzero(~_marks(place).all(axis=-1) & footprint.needed))
        if count:
            source = place.contents.origin or (handle.buffer, None)
            where = describe(work.issuer.tile, work.trip)
            message = f"this uses {count:,} element{'s' * (count > 1)} of {handle.buffer.name} that nothing has written"
            location = footprint.location or work.site.location
            hint = f"fill {source[0].name} first; on the device it holds whatever was there before"
            related = _origin(source, location)
            report(
                Diagnostic(
                    "warning",
                    "uninitialized-read",
                    message + f"\nat {where}" * bool(where),
                    location,
                    related,
                    hint,
                )
            )
    for place, _, footprint in unclean:
        marks = _marks(place)
        if footprint.written is not None:
            marks[... if footprint.written is True else footprint.written] = True
        if marks.all():
            place.clean = place.contents.epoch
