"""Records a dispatch, and follows an element of its output back to the inputs."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.compute import flow
from herdsim.simulator.debug.probing import Probes
from herdsim.simulator.debug.slicing import Recorded, Slicer, record
from herdsim.simulator.debug.stepping import Snapshot, Stepper, addressing, op_name, snapshot
from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.engine.cores import Cell, Work
from herdsim.simulator.engine.memory import Contents, Handle, Place
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Compute, Operand

# Past any of these a chain is cut short, so that explaining a fault never takes far longer than finding it.
_MOST_STEPS = 1_000_000
_MOST_WANTED_BYTES = 1 << 20
_MOST_SNAPSHOT_BYTES = 256 << 20
# A history holds some hundreds of bytes for each event.
_MOST_EVENTS = 2_000_000


@dataclass
class Link:
    """What one line did towards an element: a transfer, or ops of core code.

    `tasks` are its executions, the latest first. `sources` has the bytes that it took from each buffer.
    """

    location: Location
    tasks: dict[Access, None] = field(default_factory=dict)
    ops: dict[str, None] = field(default_factory=dict)
    sources: dict[Buffer, list[Array]] = field(default_factory=lambda: defaultdict(list))
    targets: dict[Buffer, None] = field(default_factory=dict)


class Straddle(NamedTuple):
    """A get that took in all or part of `put`, together with part of a put at another line."""

    get: Move
    put: Move
    split: Move


@dataclass
class Chain:
    """`links` run from the element back. `origins` has the bytes that nothing in the dispatch wrote, by buffer.

    `leftovers` are buffers of which it used what an earlier lifetime had left. Unless it `is_whole`, it was cut short.
    `near_misses` has the get that came nearest to an origin, where its buffer is one that gets should have filled.
    `opaque` names the kernels that could not be probed, and so are taken to use all that they are given.
    """

    links: dict[tuple[Location, str], Link] = field(default_factory=dict)
    origins: dict[Buffer, Array] = field(default_factory=dict)
    leftovers: dict[Buffer, None] = field(default_factory=dict)
    near_misses: dict[Buffer, Move] = field(default_factory=dict)
    straddle: Straddle | None = None
    opaque: dict[str, None] = field(default_factory=dict)
    is_whole: bool = True

    def link(self, location: Location, task: Access) -> Link:
        """One line may stand for code and for several channels, as IRON's fifos do, and each has a link of its own."""
        kind = "" if not isinstance(task, Move) else "DMA" if task.site.is_dma else task.site.channel
        found = self.links.setdefault((location._replace(column=0), kind.partition("/")[0]), Link(location))
        found.tasks[task] = None
        return found


class History:
    """A tap on the engine. `events` has each move of a stream, and each get and run of code as it ends."""

    def __init__(self) -> None:
        self.events: list[Any] = []
        self.moves: dict[int, tuple[Move, int]] = {}
        self.shares: dict[Move, list[tuple[int, int, int]]] = defaultdict(list)
        self.snapshots: dict[Work, Snapshot] = {}
        self.probes = Probes()
        self.recordings: dict[object, tuple[Stepper, Recorded]] = {}
        self._taken: dict[object, int] = defaultdict(int)
        self._steered: dict[Compute, bool] = {}
        self._snapshot_bytes = 0

    def __call__(self, kind: str, task: Any, *details: Any) -> None:
        if kind == "send":
            self.moves[details[1]] = task, task.place.layout.size_bytes - task.remaining
            self.events.append(details[1])
        elif kind == "receive":
            size, tag = details
            self.shares[task].append((tag, self._taken[tag, task.endpoint.receiver], size))
            self._taken[tag, task.endpoint.receiver] += size
        elif kind == "done":
            self.events.append(task)
            if len(self.events) > _MOST_EVENTS:
                raise error("limit", f"a history holds at most {_MOST_EVENTS:,} transfers and runs of code")
        elif kind == "work" and self.is_steered(task.site) and self._snapshot_bytes < _MOST_SNAPSHOT_BYTES:
            self.snapshots[task] = snapshot(task)
            self._snapshot_bytes += sum(array.size for array in self.snapshots[task].values())

    def is_steered(self, site: Compute) -> bool:
        """Whether data decides which elements some code touches, so that it can be followed only with that data."""
        if site not in self._steered:
            block = site.code.block
            self._steered[site] = not addressing(block, site.code.types).isdisjoint(
                flow.from_memory(block.body)
            )
        return self._steered[site]

    def follow(self, buffer: Buffer, bytes_: Array) -> Chain:
        """The chain of some bytes of a buffer in L3, as they are at the end."""
        handles = (handle for task in self.events if not isinstance(task, int) for handle in _handles(task))
        handle = next((handle for handle in handles if handle.buffer is buffer), None)
        return Chain(origins={buffer: bytes_}) if handle is None else _Walk(self, handle, bytes_).chain()


def _handles(task: Move | Work) -> list[Handle]:
    return [task.handle] if isinstance(task, Move) else [*task.handles]


def _written(work: Work) -> list[tuple[Handle, Place]]:
    writes = (entry.writes for entry in work.site.inputs if isinstance(entry, Operand))
    return list(itertools.compress(zip(_handles(work), work.places, strict=True), writes))


def _union(*parts: Array) -> Array:
    """As `np.union1d`, which is many times slower on parts that are sorted already."""
    joined = np.sort(np.concatenate(parts), kind="stable")
    return joined[np.diff(joined, prepend=-1) != 0]


class _Walk:
    """Goes back through the events with the bytes that are still wanted: in buffers, in moves, and as results."""

    def __init__(self, history: History, handle: Handle, bytes_: Array) -> None:
        self._history, self._chain = history, Chain()
        self._wanted: dict[Contents, tuple[Handle, Array]] = {}
        self._in_moves: dict[int, list[Array]] = defaultdict(list)
        self._results: dict[Work, set[int]] = defaultdict(set)
        self._readers: dict[Contents, Handle] = {}
        self._steps_left = _MOST_STEPS
        self._want(handle, bytes_)

    def chain(self) -> Chain:
        for event in reversed(self._history.events):
            if isinstance(event, int):
                if event in self._in_moves:
                    self._put(*self._history.moves[event], np.concatenate(self._in_moves.pop(event)))
            elif isinstance(event, Move):
                self._get(event)
            else:
                self._work(event)
            if not self._chain.is_whole:
                return self._chain
        for handle, bytes_ in self._wanted.values():
            self._chain.origins[handle.buffer] = _union(
                self._chain.origins.get(handle.buffer, bytes_), bytes_
            )
            if handle.buffer.level != "L3" or not self._chain.links:
                self._find_near_miss(handle, int(bytes_[0]))
        return self._chain

    def _find_near_miss(self, handle: Handle, byte: int) -> None:
        def distance(get: Move) -> int:
            place = get.place
            return max(place.address + place.layout.low - byte, byte - place.address - place.layout.high, 0)

        gets = (event for event in self._history.events if isinstance(event, Move))
        own = [get for get in gets if get.place.contents is handle.storage.contents]
        if own:
            self._chain.near_misses[handle.buffer] = min(own, key=distance)

    def _want(self, handle: Handle, bytes_: Array) -> None:
        contents = handle.storage.contents
        if not bytes_.size and contents not in self._wanted:
            return
        bytes_ = _union(self._wanted[contents][1], bytes_) if contents in self._wanted else _union(bytes_)
        self._chain.is_whole &= bytes_.size <= _MOST_WANTED_BYTES
        self._wanted[contents] = handle, bytes_

    def _take(self, handle: Handle, place: Place) -> Array | None:
        """The wanted bytes within a place's reach, if there are any. They are the caller's to want again."""
        if place.contents not in self._wanted:
            return None
        reader, bytes_ = self._wanted[place.contents]
        first, last = np.searchsorted(
            bytes_, [place.address + place.layout.low, place.address + place.layout.high + 1]
        )
        if first == last:
            return None
        del self._wanted[place.contents]
        self._want(reader, np.concatenate([bytes_[:first], bytes_[last:]]))
        self._readers.setdefault(place.contents, reader)
        return bytes_[first:last]

    def _note_lifetime(self, writer: Handle) -> None:
        """A writer in another lifetime than the reader's was not meant for it."""
        if writer.life != self._readers[writer.storage.contents].life:
            self._chain.leftovers[writer.buffer] = None

    def _get(self, get: Move) -> None:
        self._readers.clear()
        if (near := self._take(get.handle, get.place)) is None:
            return
        layout = get.place.layout
        visited = layout.last_pass.addresses(get.place.address)
        positions = np.flatnonzero(np.isin(visited, near))
        self._want(self._readers[get.place.contents], near[~np.isin(near, visited[positions])])
        if not positions.size:
            return
        self._note_lifetime(get.handle)
        self._chain.link(get.site.location, get).targets[get.handle.buffer] = None
        self._chain.straddle = self._straddle(get) or self._chain.straddle
        positions += layout.size_bytes - visited.size
        for tag, offset, size in self._history.shares[get]:
            if (own := positions[(positions >= 0) & (positions < size)]).size:
                self._in_moves[tag].append(own + offset)
            positions = positions - size

    def _straddle(self, get: Move) -> Straddle | None:
        """A get ends in the middle of another line's put when puts and gets of unlike sizes are in different orders."""
        taken: Counter[Move] = Counter()
        for tag, _, size in self._history.shares[get]:
            taken[self._history.moves[tag][0]] += size
        split = next((put for put, size in taken.items() if size < put.endpoint.layout.size_bytes), None)
        if split is None:
            return None
        other = next((put for put in taken if put.site.location != split.site.location), None)
        return None if other is None else Straddle(get, other, split)

    def _put(self, put: Move, start: int, offsets: Array) -> None:
        layout = put.place.layout
        padding = layout.padding or ((0, 0),) * len(layout.shape)
        padded = [size + sum(pad) for size, pad in zip(layout.shape, padding, strict=True)]
        indices = [
            at - pad[0] for at, pad in zip(np.unravel_index(start + offsets, padded), padding, strict=True)
        ]
        real = np.all(
            [(at >= 0) & (at < size) for at, size in zip(indices, layout.shape, strict=True)], axis=0
        )
        bytes_ = (put.place.address + np.dot(layout.strides, indices))[real]
        link = self._chain.link(put.site.location, put)
        link.sources[put.handle.buffer].append(bytes_)
        if not real.all():
            link.ops["padding"] = None
        self._want(put.handle, bytes_)

    def _work(self, work: Work) -> None:
        """Trade what is wanted of the buffers and results of a run of code for what it made them from."""
        self._readers.clear()
        taken = [(handle, self._take(handle, place)) for handle, place in _written(work)]
        wanted = [(handle, bytes_) for handle, bytes_ in taken if bytes_ is not None]
        results = self._results.pop(work, set())
        if not (wanted or results):
            return
        if (recording := self._recording(work)) is None:
            self._chain.is_whole = False
            self._chain.link(work.site.location, work).ops["code that is too long to follow"] = None
            return
        stepper, recorded = recording
        starts = {handle: stepper.start_of(handle.storage.contents) for handle in _handles(work)}
        slicer, code = Slicer(stepper, self._history.probes), work.site.code
        for handle, bytes_ in wanted:
            slicer.memory.update((bytes_ + starts[handle]).tolist())
        for position in results:
            slicer.want(code.block.yields[position], True)
        slicer.follow(recorded)

        self._chain.opaque |= slicer.opaque
        for step in slicer.passed.values():
            link = self._chain.link(step.location if step.location.line else work.site.location, work)
            link.ops[op_name(step)] = None
        for register, argument in zip(code.block.args, work.arguments, strict=True):
            if register in slicer.lanes and type(argument) is Cell:
                self._results[argument.task].add(argument.position)
        addresses = np.fromiter(slicer.memory, np.int64, len(slicer.memory))
        for handle, start in starts.items():
            self._want_before(handle, addresses - start, had_a_part=bool(slicer.passed))

    def _want_before(self, handle: Handle, offsets: Array, *, had_a_part: bool) -> None:
        """Want those of `offsets` that lie in an operand of some code. If it had no part, their reader stays."""
        contents = handle.storage.contents
        reader = self._readers.get(contents)
        if reader is not None and had_a_part:
            self._note_lifetime(handle)
        inside = offsets[(offsets >= 0) & (offsets < contents.size_bytes)]
        self._want(handle if had_a_part or reader is None else reader, inside)

    def _recording(self, work: Work) -> tuple[Stepper, Recorded] | None:
        """The steps of a run of code, or None if the chain is cut short here.

        Runs on the same places and scalars take the same steps, unless data steers them.
        """
        assert work.code is not None
        history, values = self._history, work.values()
        before = history.snapshots.get(work)
        if before is None and history.is_steered(work.site):
            return None
        scalars = (np.asarray(values[position]).tobytes() for position in work.code.scalars)
        key = (work.site, *work.places, *scalars) if before is None else work
        if key not in history.recordings:
            stepper = Stepper(work, before)
            recorded = list(itertools.islice(record(stepper), self._steps_left))
            if len(recorded) == self._steps_left:
                return None
            history.recordings[key] = stepper, recorded
        self._steps_left -= len(history.recordings[key][1])
        return history.recordings[key] if self._steps_left > 0 else None
