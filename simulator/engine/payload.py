"""The bytes that a stream carries, with the marks that say which of them were ever written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from herdsim.simulator.engine.facts import Report, UnwrittenOutput
from herdsim.simulator.engine.layout import Layout
from herdsim.simulator.engine.memory import Handle, Place
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.program.dtypes import Array


class Carrier(Access):
    """One execution of a put or a get, as far as its bytes go. `remaining` counts those still to move.

    A get's `defined` only says that one of its `pieces` has marks.
    """

    __slots__ = ("data", "defined", "handle", "pieces", "place", "remaining")

    data: Array | None
    defined: Array | None
    handle: Handle
    pieces: list[Piece] | None
    place: Place
    remaining: int


class Piece:
    """Bytes on their way, from one put. `defined` marks the written ones, and is None if all are."""

    __slots__ = ("data", "defined", "put", "size", "tag", "whole")

    def __init__(self, put: Any, size: int, data: Array | None, defined: Array | None, tag: int) -> None:
        self.put, self.size, self.data, self.defined, self.tag = put, size, data, defined, tag
        self.whole = not put.remaining

    def split(self, size: int) -> Piece:
        """Take the first `size` bytes off."""
        head = Piece(self.put, size, None, None, self.tag)
        if self.data is not None:
            head.data, self.data = self.data[:size], self.data[size:]
        if self.defined is not None:
            head.defined, self.defined = self.defined[:size], self.defined[size:]
        head.whole, self.size = False, self.size - size
        return head

    def kept(self) -> Piece:
        """A copy that stays as it is when the sender's buffer changes."""
        twin = Piece(self.put, self.size, None if self.data is None else self.data.copy(), None, self.tag)
        twin.defined = None if self.defined is None else self.defined.copy()
        return twin


def take(put: Carrier, size: int, tag: int) -> Piece:
    """The next `size` bytes of a put.

    A put is read whole when it begins. One that repeats may be far longer than its buffer, and is read as it goes.
    """
    place = put.place
    layout, contents = place.layout, place.contents
    start = layout.size_bytes - put.remaining
    put.remaining -= size
    if contents.data is None:
        return Piece(put, size, None, None, tag)
    if contents.backlog is not None:
        contents.backlog.work_off()
    if put.data is not None:
        part = slice(start, start + size)
        return Piece(put, size, put.data[part], None if put.defined is None else put.defined[part], tag)
    if place.view is None:
        place.view = layout.view(contents.data, place.address)
    marks = None if place.clean == contents.epoch else place.unclean_marks()
    pad_word = put.site.pad_word
    if layout.revisits and size != layout.size_bytes and not pad_word:
        defined = None if marks is None else layout.gather_part(marks, start, start + size, fill=True)
        return Piece(put, size, layout.gather_part(place.view, start, start + size), defined, tag)
    data, defined = (
        read(layout, place.view, pad_word),
        None if marks is None else layout.gather(marks, fill=True),
    )
    if put.remaining:
        put.data, put.defined = data, defined
        data, defined = data[:size], None if defined is None else defined[:size]
    return Piece(put, size, data, defined, tag)


def read(layout: Layout, view: Array, pad_word: int) -> Array:
    """All the bytes of a put, with its padding. They may alias the buffer."""
    data = layout.gather(view)
    if not pad_word:
        return data
    word = np.array([pad_word], "<u4").view(np.uint8)
    return np.where(layout.gather(np.ones_like(view)), data, np.resize(word, data.size))


def hold(get: Carrier, piece: Piece) -> None:
    """Keep a piece until the get is full, unless a later pass of the get writes over all that it brings."""
    layout = get.place.layout
    if get.remaining < layout.last_pass.size_bytes:
        get.pieces = get.pieces or []
        get.pieces.append(piece.kept())
        get.defined = get.defined if piece.defined is None else piece.defined


def deliver(get: Carrier, last: Piece, report: Report) -> None:
    """Write the pieces that a get holds into its buffer, with the one that fills it."""
    place, contents = get.place, get.place.contents
    if contents.backlog is not None:
        contents.backlog.work_off()
    if get.pieces is None and place.view is not None and place.layout.is_contiguous:
        place.view[...] = last.data
        if place.clean != contents.epoch or last.defined is not None:
            _mark_received(get, [last], report)
        return
    pieces, get.pieces = [*(get.pieces or ()), last], None
    _write(place, [piece.data for piece in pieces])
    if place.clean != contents.epoch or len(pieces) > 1 or last.defined is not None:
        _mark_received(get, pieces, report)


def _write(place: Place, parts: list[Any]) -> None:
    layout, data = place.layout.last_pass, place.contents.data
    assert data is not None
    if layout.revisits or layout is not place.layout:
        layout.scatter(data, place.address, np.concatenate(parts)[-layout.size_bytes :])
        return
    if place.view is None:
        place.view = layout.view(data, place.address)
    if len(parts) == 1:
        place.view[...] = parts[0].reshape(layout.shape)
    elif layout.is_contiguous:
        # The last part may be a view of the very bytes that the others go to.
        np.concatenate([*parts[:-1], parts[-1].copy()], out=place.view)
    else:
        place.view[...] = np.concatenate(parts).reshape(layout.shape)


def _mark_received(get: Carrier, pieces: Sequence[Piece], report: Report) -> None:
    """Never-written bytes stay so in L1 and L2, and are reported when they reach L3."""
    place, contents, layout = get.place, get.place.contents, get.place.layout.last_pass
    tainted = next((piece for piece in pieces if piece.defined is not None and not piece.defined.all()), None)
    if tainted is None:
        if place.clean != contents.epoch:
            place.marks()[...] = True
            place.clean = contents.epoch
        return
    defined = np.concatenate([np.ones(p.size, np.bool_) if p.defined is None else p.defined for p in pieces])
    put, defined = tainted.put, defined[-layout.size_bytes :]
    origin = put.place.contents.origin or (put.handle.buffer, put.site.location)
    if contents.written is not None:
        layout.scatter(contents.written, place.address, defined)
        contents.epoch += 1
        contents.origin = origin
    elif not defined.all():
        report(UnwrittenOutput(put, get, place, get.handle.buffer, defined, origin))
