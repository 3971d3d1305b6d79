"""What a dispatch does to its data, as a list of copies and runs of code that can be played again with no events.

A tap logs each step of the engine. Once the dispatch has ended, it is known in which get every byte ended, so
each transfer comes down to assignments between NumPy views that are made once.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.engine.cores import Work
from herdsim.simulator.engine.memory import Place
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.trips import in_context
from herdsim.simulator.program.dtypes import Array

_MOST_STAGED_BYTES = 64 << 20

Log = list[tuple[Any, ...]]
"""All that a tap on the engine was told, in order."""

Step = tuple[Any, Any]
"""A view and what is assigned to it, or None and a function to call."""


class Unplayable(Exception):
    """The dispatch does something that a tape does not hold, so it is simulated each time."""


class Tape:
    def __init__(self, log: Log) -> None:
        self._steps: list[Step] = []
        self._spare: dict[int, list[Array]] = defaultdict(list)
        self._staged: dict[Move, Array] = {}
        self._staged_bytes = 0
        self._sent: dict[Move, int] = defaultdict(int)
        # For each move of a stream, where its bytes went: the get, the offsets in the move and in the get, and a size.
        self._shares: dict[int, list[tuple[Move, int, int, int]]] = defaultdict(list)
        self._direct = self._follow_bytes(log)
        for kind, *details in log:
            if kind != "done":
                getattr(self, f"_{kind}")(*details)
        self._shares.clear()
        self._sent.clear()
        self._direct.clear()

    def play(self) -> None:
        for target, source in self._steps:
            if target is None:
                source()
            else:
                target[...] = source

    def _follow_bytes(self, log: Log) -> set[Move]:
        """Fill in `_shares`. Returns the gets that one move fills at once, which need no staging."""
        taken: dict[object, int] = defaultdict(int)
        direct, latest = set(), None
        for kind, *details in log:
            if kind == "receive":
                get, size, tag = details
                source = tag, get.endpoint.receiver
                self._shares[tag].append((get, taken[source], taken[get], size))
                taken[source] += size
                taken[get] += size
                if tag == latest and size == get.place.layout.size_bytes:
                    direct.add(get)
                latest = tag if tag == latest else None
            elif kind != "done":
                latest = details[2] if kind == "send" else None
        return direct

    def _send(self, put: Move, size: int, tag: int) -> None:
        layout, start = put.place.layout, self._sent[put]
        self._sent[put] += size
        if not size:
            return
        source = _view(put.place)
        if put not in self._staged and (layout.padding or not source.flags.c_contiguous):
            shares = self._shares[tag]
            if layout.padding or size < layout.size_bytes or any(share[3] < size for share in shares):
                self._stage_put(put, source)
        source = self._staged.get(put, source)
        for get, offset, position, count in self._shares[tag]:
            part = source if count == source.size else source.reshape(-1)[start + offset :][:count]
            self._copy(_view(get.place) if get in self._direct else self._stage(get)[position:][:count], part)
        if self._sent[put] == layout.size_bytes:
            self._unstage(put)

    def _stage_put(self, put: Move, source: Array) -> None:
        """Gather a strided or padded put whole when it begins, as the stream does."""
        layout, staged = put.place.layout, self._stage(put)
        padding = layout.padding or ((0, 0),) * source.ndim
        if layout.padding:
            self._steps.append((staged, 0))
        padded = staged.reshape([size + sum(pad) for size, pad in zip(source.shape, padding, strict=True)])
        inside = tuple(slice(pad[0], pad[0] + size) for size, pad in zip(source.shape, padding, strict=True))
        self._steps.append((padded[inside], source))

    def _receive(self, get: Move, size: int, tag: int) -> None:
        self._sent[get] += size
        if get in self._staged and self._sent[get] == get.place.layout.size_bytes:
            self._copy(_view(get.place), self._staged[get])
            self._unstage(get)
        if get.place.layout.revisits:
            raise Unplayable

    def _copy(self, target: Array, source: Array) -> None:
        """The two have as many bytes. Whichever is contiguous takes the shape of the other."""
        if source.flags.c_contiguous or source.shape == target.shape:
            self._steps.append((target, source.reshape(target.shape)))
        elif target.flags.c_contiguous:
            self._steps.append((target.reshape(source.shape), source))
        else:
            self._steps.append((None, lambda: np.copyto(target, source.reshape(target.shape))))

    def _stage(self, move: Move) -> Array:
        """Bytes of its own for a move, until `_unstage` hands them on to a later one."""
        if move not in self._staged:
            size = move.place.layout.size_bytes
            self._staged_bytes += 0 if self._spare[size] else size
            if self._staged_bytes > _MOST_STAGED_BYTES:
                raise Unplayable
            self._staged[move] = self._spare[size].pop() if self._spare[size] else np.empty(size, np.uint8)
        return self._staged[move]

    def _unstage(self, move: Move) -> None:
        if (staged := self._staged.pop(move, None)) is not None:
            self._spare[staged.size].append(staged)

    def _work(self, work: Work, is_judged_by_data: bool) -> None:
        assert work.code is not None
        if is_judged_by_data:
            raise Unplayable
        kernels, run, tile, fixed = work.code.kernels, work.code.routine.run, work.issuer.tile, work.values()

        def step() -> None:
            kernels.core = tile
            try:
                work.results = run(work.values() if work.cells else fixed)[0]
            except HerdsimError as problem:
                raise in_context(problem, tile, work.trip) from problem.__cause__

        self._steps.append((None, step))

    def _fresh(self, data: Array, initial: Array | int) -> None:
        self._steps.append((data, initial))

    def _call(self, action: Any) -> None:
        self._steps.append((None, action))


def _view(place: Place) -> Array:
    assert place.contents.data is not None
    return place.layout.view(place.contents.data, place.address) if place.view is None else place.view
