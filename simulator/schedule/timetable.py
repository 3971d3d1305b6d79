"""Gives each instruction the first cycle in which its operands, its unit and a register are there."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from herdsim.simulator.device.core import CoreCosts
from herdsim.simulator.schedule.instructions import ANY_ARRAY, Instruction, Origin, Weights

# Half a vector register, and the smallest part of an accumulator, hold a value of their own.
_PART_BYTES = {"vector": 32, "accumulator": 64}
# An instruction word has a header and a field for each unit that it uses (llvm-aie, AIE2Slots.td).
_HEADER_BYTES, _FIELD_BYTES = 2, 2.5
# Moving the arguments into place, and the jump with its delay slots.
CALL_BYTES = 24
# A device may give any figure. These keep the work of scheduling in bounds, and are far beyond those of a real core.
_MOST_PORTS, _MOST_PARTS, _MOST_PASSES = 32, 4096, 4096


class Issue(NamedTuple):
    """An instruction in its place. `cause` is the one that kept it from starting earlier."""

    start: float
    end: float
    ready: float
    origin: Origin
    cause: Issue | None


# A time, and the instruction that it waits for.
Wait = tuple[float, Issue | None]
_NOW: Wait = (0, None)


def _latest(waits: Iterable[Wait]) -> Wait:
    return max(waits, key=lambda wait: wait[0], default=_NOW)


class _Port:
    """One issue slot. An instruction may fill a gap that earlier ones left."""

    def __init__(self) -> None:
        self._after: dict[int, int] = {}
        self.holders: dict[int, Issue] = {}

    def free_from(self, cycle: int) -> int:
        passed = []
        while cycle in self._after:
            passed.append(cycle)
            cycle = self._after[cycle]
        self._after.update(dict.fromkeys(passed, cycle))
        return cycle

    def take(self, cycle: int, cycles: int = 1) -> None:
        self._after[cycle] = cycle + cycles


class _File:
    """The parts of a register file, by the time from which each is free."""

    def __init__(self, parts: int) -> None:
        self.parts = parts
        self._free: list[tuple[float, int, Issue | None]] = [(-math.inf, n, None) for n in range(parts)]
        self._count = parts

    def release(self, parts: int, time: float, reader: Issue | None) -> None:
        for _ in range(parts):
            self._count += 1
            heapq.heappush(self._free, (time, self._count, reader))

    def take(self, parts: int) -> tuple[Wait, int]:
        """When they are free, and how many of them had to be made free by spilling."""
        taken = [heapq.heappop(self._free) for _ in range(min(parts, len(self._free)))]
        return (taken[-1][0], taken[-1][2]) if taken else (-math.inf, None), parts - len(taken)


def _parts(one: Instruction) -> int:
    return math.ceil(one.size_bytes / _PART_BYTES[one.file]) if one.file else 0


def unrolled(body: Sequence[Instruction], copies: int) -> list[Instruction]:
    """Several trips as one. Each reads what the one before it carries on."""
    if copies == 1:
        return list(body)
    carried = {one: _copy(one, []) for one in body if one.follows is not None}
    done: list[Instruction] = [
        *carried.values(),
        *(one for one in body if not one.unit and one.follows is None),
    ]
    now: dict[Instruction, tuple[Instruction, ...]] = {one: (twin,) for one, twin in carried.items()}
    for _ in range(copies):
        for one in (one for one in body if one.unit):
            operands = [(twin, late) for source, late in one.operands for twin in now.get(source, (source,))]
            now[one] = (_copy(one, operands),)
            done += now[one]
        now |= {one: tuple({t: 0 for p in one.follows or () for t in now.get(p, (p,))}) for one in carried}
    for one, twin in carried.items():
        twin.follows = now[one]
    return done


def _copy(one: Instruction, operands: list[tuple[Instruction, float]]) -> Instruction:
    return Instruction(
        one.unit,
        one.busy,
        one.latency,
        one.origin,
        operands,
        one.file,
        one.size_bytes,
        one.array,
        one.is_call,
    )


def memory_order(body: Sequence[Instruction]) -> dict[Instruction, list[Instruction]]:
    """For each access, the earlier ones that it may not pass."""
    stores: dict[int | None, Instruction] = {}
    loads: dict[int, list[Instruction]] = {}
    before: dict[Instruction, list[Instruction]] = {}
    for one in body:
        if is_store(one):
            if one.array is not None:
                before[one] = loads.pop(one.array, []) + ([stores[one.array]] if one.array in stores else [])
            stores[one.array] = stores[ANY_ARRAY] = one
        elif one.array is not None:
            before[one] = [stores[one.array]] if one.array in stores else []
            loads.setdefault(one.array, []).append(one)
    return before


def is_store(one: Instruction) -> bool:
    """The store unit also narrows accumulators, and those instructions have a result."""
    return one.unit == "store" and not one.file


class Timetable:
    """One pass through some instructions. In a loop, inputs and carried values keep their registers to the end.

    `work` has the cycles that each origin holds each unit.
    `is_crowded` says that the values would fill over half of a file.
    """

    def __init__(self, core: CoreCosts, body: Sequence[Instruction], *, is_loop: bool) -> None:
        self._core = core
        loads, stores = (
            [_Port() for _ in range(min(max(round(n), 1), _MOST_PORTS))]
            for n in (core.load_ports, core.store_ports)
        )
        self._ports = {
            "load": loads[::-1],
            "first load": loads[:1],
            "second load": loads[-1:],
            "store": stores,
        }
        self._ports |= {unit: [_Port()] for unit in ("scalar", "move", "vector")}
        sizes = {"vector": core.vector_register_bytes, "accumulator": core.accumulator_bytes}
        self._files = {
            name: _File(min(int(size // _PART_BYTES[name]), _MOST_PARTS)) for name, size in sizes.items()
        }
        self.issues: dict[Instruction, Issue] = {}
        self.work: dict[str, Weights] = {unit: Weights(float) for unit in self._ports}
        self.last: Issue | None = None
        self.end = 0.0
        self._call: Wait = _NOW
        self._calls: list[Issue] = []
        self._place_all(body, is_loop)
        wanted = Counter[str]()
        for one in body:
            wanted[one.file] += _parts(one) * (one.follows is None)
        self.is_crowded = any(wanted[name] > file.parts / 2 for name, file in self._files.items())

    @property
    def length(self) -> float:
        """Until the last result is there."""
        return self.last.ready if self.last else 0

    @property
    def size_bytes(self) -> float:
        """A cycle in which nothing is issued has a word too, but one that is spent in a call has none."""
        fields = sum(sum(work.values()) for work in self.work.values())
        in_calls = sum(call.ready - call.start for call in self._calls)
        return (
            _HEADER_BYTES * max(self.end - in_calls, 0)
            + _FIELD_BYTES * fields
            + CALL_BYTES * len(self._calls)
        )

    def busiest(self) -> tuple[float, Weights]:
        """The cycles of the unit that has most to do, and whose they are."""
        work = self.work | {"load": Weights(float)}
        for unit in ("load", "first load", "second load"):
            for origin, cycles in self.work[unit].items():
                work["load"][origin] += cycles
        loads = {unit: sum(work[unit].values()) / len(ports) for unit, ports in self._ports.items()}
        unit = max(loads, key=loads.__getitem__)
        return loads[unit], work[unit]

    def path(self) -> Weights:
        """The chain of waits that ends last, with the cycles of each origin on it."""
        found, issue, until = Weights(float), self.last, self.length
        while issue is not None:
            since = min(issue.start, until) if issue.cause else 0
            found[issue.origin] += until - since
            issue, until = issue.cause, since
        return found

    def _place_all(self, body: Sequence[Instruction], is_loop: bool) -> None:
        readers = Counter(source for one in body for source, _ in one.operands)
        outside = [one for one in body if not one.unit]
        for one in outside:
            readers.update(one.follows or [one] * (is_loop and one.follows is None))
            self._register(one, 0)
        order, last_read = memory_order(body), dict[Instruction, Issue]()
        for one in (one for one in body if one.unit):
            waits = [
                self._call,
                *((self.issues[s].ready - late, self.issues[s]) for s, late in one.operands if s.unit),
            ]
            waits += [self._after(earlier, one) for earlier in order.get(one, ())]
            wait = _latest([*waits, (self.length, self.last)] if one.is_call else waits)
            readers.subtract(source for source, _ in one.operands)
            dying = [source for source in dict(one.operands) if source.file and not readers[source]]
            # A result may take the register of an operand that nothing else reads.
            reused = next((s for s in dying if s.file == one.file and _parts(s) == _parts(one)), None)
            if reused is None and one.file:
                free, reader = self._register(one, wait[0])
                wait = _latest([wait, (free - one.latency + 1, reader)])
            issue = self.issues[one] = self._issue(one, wait)
            for source in dict(one.operands):
                if source not in last_read or last_read[source].end < issue.end:
                    last_read[source] = issue
            for source in dying:
                if source is not reused:
                    self._files[source.file].release(
                        _parts(source), last_read[source].end - 1, last_read[source]
                    )

    def _after(self, earlier: Instruction, one: Instruction) -> Wait:
        issue = self.issues[earlier]
        return issue.ready if is_store(earlier) and not is_store(one) else issue.end, issue

    def _register(self, one: Instruction, time: float) -> Wait:
        """Where none is free, a value that is needed later is stored, and loaded again."""
        if not one.file:
            return _NOW
        file = self._files[one.file]
        wait, lacking = file.take(_parts(one))
        # A value that no file could hold is worked through in pieces, and needs no spill.
        if lacking and _parts(one) <= file.parts:
            words = math.ceil(lacking * _PART_BYTES[one.file] / self._core.port_bytes)
            for unit in ("store", "load"):
                self._issue(Instruction(unit, words, 1, Origin(one.origin.tag, "spill")), (time, wait[1]))
        return wait

    def _issue(self, one: Instruction, wait: Wait) -> Issue:
        (start, cause), ports = wait, self._ports[one.unit]
        cycle = earliest = int(start)
        taken = []
        for _ in range(min(passes := math.ceil(one.busy), _MOST_PASSES)):
            port = min(ports, key=lambda port: port.free_from(cycle)) if len(ports) > 1 else ports[0]
            cycle = port.free_from(cycle)
            port.take(cycle)
            taken.append((port, cycle))
        if passes > _MOST_PASSES:
            rest = math.ceil((passes - _MOST_PASSES) / len(ports))
            for port in ports:
                port.take(port.free_from(cycle), rest)
            cycle += rest
        if taken and taken[0][1] > earliest:
            port, start = taken[0]
            cause = port.holders.get(int(start) - 1, cause)
        end = max(cycle, start) + 1 - (-one.busy % 1)
        issue = Issue(start, end, end - 1 + one.latency, one.origin, cause)
        for port, cycle in taken:
            port.holders[cycle] = issue
        self.work[one.unit][one.origin] += one.busy
        if one.is_call:
            self._call = issue.ready, issue
            self._calls.append(issue)
        self.end = max(self.end, issue.ready if one.is_call else end)
        if self.last is None or issue.ready > self.last.ready:
            self.last = issue
        return issue
