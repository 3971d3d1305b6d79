"""Records a dispatch, and follows an element of its output back to the inputs."""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from herdsim.simulator.compute import flow
from herdsim.simulator.debug.probing import Probe
from herdsim.simulator.debug.slicing import Recorded, Slicer, record
from herdsim.simulator.debug.stepping import Snapshot, Stepper, addressing, snapshot
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.engine.cores import Cell, Work
from herdsim.simulator.engine.memory import Contents, Handle, Place
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.program.code import CoreInstruction
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Compute, Operand

# Past any of these a chain is cut short, so that explaining a fault never takes far longer than finding it.
_MOST_STEPS = 1_000_000
_MOST_WANTED_BYTES = 1 << 20
_MOST_SNAPSHOT_BYTES = 256 << 20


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


@dataclass
class Chain:
    """`links` run from the element back. `origins` has the bytes that nothing in the dispatch wrote, by buffer.

    `leftovers` are buffers of which it used what an earlier lifetime had left. Unless it `is_whole`, it was cut short.
    `near_misses` has the get that came nearest to an origin, where its buffer is one that gets should have filled.
    """

    links: dict[Location, Link] = field(default_factory=dict)
    origins: dict[Buffer, Array] = field(default_factory=dict)
    leftovers: dict[Buffer, None] = field(default_factory=dict)
    near_misses: dict[Buffer, Move] = field(default_factory=dict)
    is_whole: bool = True

    def link(self, location: Location, task: Access) -> Link:
        found = self.links.setdefault(location._replace(column=0), Link(location))
        found.tasks[task] = None
        return found


class History:
    """A tap on the engine. `events` has each move of a stream, and each get and run of code as it ends."""

    def __init__(self) -> None:
        self.events: list[Any] = []
        self.moves: dict[int, tuple[Move, int]] = {}
        self.shares: dict[Move, list[tuple[int, int, int]]] = defaultdict(list)
        self.snapshots: dict[Work, Snapshot] = {}
        self.probes: dict[object, Probe] = {}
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
    return [task.handle] if isinstance(task, Move) else task.handles[: len(task.places)]


def _start(data: Array | None) -> int:
    assert data is not None
    return int(data.ctypes.data)


class _Walk:
    """Goes back through the events with the bytes that are still wanted: in buffers, in moves, and as results."""

    def __init__(self, history: History, handle: Handle, bytes_: Array) -> None:
        self._history, self._chain = history, Chain()
        self._wanted: dict[Contents, tuple[Handle, Array]] = {}
        self._in_moves: dict[int, list[Array]] = defaultdict(list)
        self._results: dict[Work, set[int]] = defaultdict(set)
        self._recorded: dict[object, tuple[Stepper, Recorded]] = {}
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
            self._chain.origins[handle.buffer] = np.union1d(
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
        bytes_ = (
            np.union1d(bytes_, self._wanted[contents][1]) if contents in self._wanted else np.unique(bytes_)
        )
        self._chain.is_whole &= bytes_.size <= _MOST_WANTED_BYTES
        if bytes_.size:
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
        self._want(self._readers[get.place.contents], np.setdiff1d(near, visited[positions]))
        if not positions.size:
            return
        self._note_lifetime(get.handle)
        self._chain.link(get.site.location, get).targets[get.handle.buffer] = None
        positions += layout.size_bytes - visited.size
        for tag, offset, size in self._history.shares[get]:
            if (own := positions[(positions >= 0) & (positions < size)]).size:
                self._in_moves[tag].append(own + offset)
            positions = positions - size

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
        written = [entry.writes for entry in work.site.inputs if isinstance(entry, Operand)]
        operands = list(zip(_handles(work), work.places, strict=True))
        self._readers.clear()
        taken = [
            (handle, self._take(handle, place)) for handle, place in itertools.compress(operands, written)
        ]
        results = self._results.pop(work, set())
        if not results and all(near is None for _, near in taken):
            return
        before = self._history.snapshots.get(work)
        if before is None and self._history.is_steered(work.site):
            self._chain.is_whole = False
            return
        before = before and {contents: data.copy() for contents, data in before.items()}
        starts = {
            h: _start(before[place.contents] if before else place.contents.data) for h, place in operands
        }
        stepper, recorded = self._record(work, before)
        passed: list[CoreInstruction] = []
        slicer = Slicer(stepper, self._history.probes, passed.append)
        for handle, near in taken:
            slicer.memory.update(() if near is None else (near + starts[handle]).tolist())
        at_end, code = set(slicer.memory), work.site.code
        slicer.lanes = {
            code.block.yields[i]: np.ones(code.types[code.block.yields[i]].shape, np.bool_) for i in results
        }
        slicer.follow(recorded)
        for step in passed:
            link = self._chain.link(step.location if step.location.line else work.site.location, work)
            link.ops[op_name(step)] = None
        for register, argument in zip(code.block.args, work.arguments, strict=True):
            if register in slicer.lanes and type(argument) is Cell:
                self._results[argument.task].add(argument.position)
        wanted = np.fromiter(slicer.memory, np.int64, len(slicer.memory))
        for handle, start in starts.items():
            own = wanted[(wanted >= start) & (wanted < start + handle.storage.contents.size_bytes)]
            reader = self._readers.get(handle.storage.contents)
            if reader is not None and passed:
                self._note_lifetime(handle)
            untouched = reader is not None and not passed and at_end.issuperset(own.tolist())
            self._want(reader if reader and untouched else handle, own - start)

    def _record(self, work: Work, before: Snapshot | None) -> tuple[Stepper, Recorded]:
        """The steps of a run of code. Those on the same places and scalars are the same, unless data steers them."""
        key = (
            work
            if before
            else (
                work.site,
                *work.places,
                *(np.asarray(work.values()[i]).tobytes() for i in work.code.scalars),
            )
        )  # type: ignore[union-attr]
        if key not in self._recorded:
            stepper = Stepper(work, before)
            self._recorded[key] = stepper, list(itertools.islice(record(stepper), max(self._steps_left, 0)))
        self._steps_left -= len(self._recorded[key][1])
        self._chain.is_whole &= self._steps_left > 0
        return self._recorded[key] if self._chain.is_whole else (self._recorded[key][0], [])


def op_name(step: CoreInstruction) -> str:
    """What the user wrote, as far as core code still knows it."""
    if step.opcode == "call":
        return f"@{step.attributes[0]}"
    return step.attributes[-1] if step.opcode in ("fill", "copy", "matmul") else step.opcode
