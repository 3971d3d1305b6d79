"""The bytes that an access touches over all the trips of its loops, and the other accesses that it meets there."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from herdsim.simulator.engine.layout import Layout
from herdsim.simulator.program import dtypes, model, patterns
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.encoding import tile_kind
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Instruction
from herdsim.simulator.program.patterns import Dims
from herdsim.simulator.program.queries import address, static_dims
from herdsim.simulator.program.ranges import Ranges, always_multiple, bounds, every_byte, points, trips

_MOST_PAIRS = 1024
_MOST_MAPPED_BYTES = 1 << 22

Cells = tuple[Dims, int]
"""A set of bytes, and the lowest of them."""


class Use(NamedTuple):
    site: Instruction
    operand: model.Operand
    ranges: Ranges

    def walk(self, fixed: Mapping[str, Expr]) -> tuple[Dims, int] | None:
        """Its bytes over all the values of the counters that are not `fixed`, unless they make no even pattern."""
        view, size = self.operand.view, dtypes.itemsize(self.operand.view.dtype)
        terms, start = ex.linear(ex.substitute(address(view), fixed))
        if (own := static_dims(view)) is None or not terms.keys() <= self.ranges.keys():
            return None
        counted = [(self.ranges[str(name)], factor) for name, factor in terms.items()]
        dims = tuple((trips(values), values.step * factor) for values, factor in counted)
        start += sum(values.start * factor for values, factor in counted)
        return (*dims, *patterns.in_bytes(own, size)), start

    def cells(self, fixed: Mapping[str, Expr]) -> Cells | None:
        walk = self.walk(fixed)
        return walk and (patterns.as_set(walk[0]), walk[1] + patterns.extent(walk[0])[0])

    def each(self, but: set[str]) -> list[Cells | None]:
        """Its cells for each value of its counters, with those in `but` going through all of theirs."""
        values = points(ex.variables(address(self.operand.view)) - but, self.ranges)
        return [None] if values is None else [self.cells(point) for point in values]


class Uses:
    """The accesses of one configuration. `sizes` has the bytes of the arguments, by their registers."""

    def __init__(
        self,
        program: model.Program,
        configuration: model.Configuration,
        ranges: Mapping[Instruction, Ranges],
        sizes: Mapping[str, int],
    ) -> None:
        self._program, self._written, self._sizes = program, set(configuration.written), sizes
        self._by_bytes: dict[object, list[Use]] = defaultdict(list)
        self._core_ids: set[str] = set()
        self._stints = dict(_stints(configuration.body, [0], has_window=False))
        for entry in model.walk(configuration.body):
            self._core_ids.update(entry.ids if isinstance(entry, model.Herd) else ())
            for operand in model.operands(entry):
                for key in self._bytes_of(operand):
                    self._by_bytes[key].append(Use(entry, operand, ranges[entry]))

    def _bytes_of(self, operand: model.Operand) -> set[object]:
        """Names for the storage that it may be in, where accesses are kept in order."""
        buffers = ((number, self._program.buffers[number]) for number in operand.view.buffers)
        ordered = (buffer for number, buffer in buffers if buffer.level != "L3" or number in self._written)
        return {buffer if buffer.address_group is None else buffer.address_group for buffer in ordered}

    def is_always_valid(self, use: Use) -> bool:
        """Whether it is certain to be in bounds, and aligned if a DMA makes it."""
        view, device = use.operand.view, self._program.device
        reach = bounds(*every_byte(view, use.ranges))
        for buffer in (self._program.buffers[number] for number in view.buffers):
            size_bytes = self._sizes.get(buffer.register, buffer.size_bytes)
            if reach is None or reach[0] < 0 or reach[1] >= size_bytes:
                return False
            routes = use.site.routes if isinstance(use.site, model.Transfer) else ()
            alignment = device.limits(tile_kind(buffer)).alignment_bytes if routes else 1
            if not always_multiple(address(view), use.ranges, alignment):
                return False
        return True

    def meets_the_same(
        self, use: Use, scope: model.Loop | model.Launch, names: set[str], inside: Collection[Instruction]
    ) -> bool:
        """Whether an access that `names` move conflicts with the same others on every trip of `scope`."""
        buffer = self._program.buffers[use.operand.view.buffers[0]]
        is_private = buffer.level == "L1" and not buffer.shared and not buffer.locked
        for other in itertools.chain(*(self._by_bytes[key] for key in self._bytes_of(use.operand))):
            pair = use.site, other.site
            in_turn = is_private and all(isinstance(s, model.Compute) and not s.is_async for s in pair)
            if in_turn or not (use.operand.writes or other.operand.writes):
                continue
            # The transfers of a launch point have all ended before the next begins.
            by_points = isinstance(scope, model.Launch) and buffer.level == "L3"
            if by_points and all(isinstance(site, model.Transfer) for site in pair):
                shift = _moving_part(use, names)
                is_alike = ex.variables(*shift) <= names and shift == _moving_part(other, names)
                if is_alike or other.site not in inside:
                    continue
            if other.site in inside and other.operand.view == use.operand.view:
                if use.site is other.site and len(getattr(use.site, "routes", ())) == 1:
                    continue
                # A skip between the two would leave the first at the address of an earlier trip.
                is_together = self._stints[use.site] == self._stints[other.site]
                if is_together and self._keeps_apart(use, names, is_private, alone=use.site is other.site):
                    continue
            elif _apart(use.cells({}), other.cells({})) or _all_or_nothing(use, other, names):
                continue
            return False
        return True

    def _keeps_apart(self, use: Use, names: set[str], is_private: bool, *, alone: bool) -> bool:
        """Whether no two trips, and no two cores, touch one byte. One transfer `alone` may come back to it later."""
        walk, used = use.walk({}), ex.variables(address(use.operand.view))
        idle = {name for name, values in use.ranges.items() if trips(values) > 1} - used
        clashing = idle & self._core_ids if not is_private else set()
        if walk is None or clashing or (not alone and idle - self._core_ids):
            return False
        return not Layout(walk[0]).revisits


def _stints(
    body: list[Instruction], stint: list[int], *, has_window: bool
) -> Iterator[tuple[Instruction, int]]:
    """Numbers the instructions. Those with one number are issued together, with no time between them."""
    for entry in body:
        yield entry, stint[0]
        is_apart = isinstance(entry, model.Ring) or (isinstance(entry, model.Herd) and not entry.in_order)
        waits = isinstance(entry, model.Await | model.Wait) or (isinstance(entry, model.Launch) and entry.ids)
        pauses = bool(is_apart or waits or (has_window and isinstance(entry, model.Loop)))
        stint[0] += pauses
        for inner in model.bodies(entry):
            yield from _stints(inner, stint, has_window=has_window or is_apart)
        stint[0] += pauses


def _moving_part(use: Use, names: set[str]) -> dict[Expr, int]:
    terms = ex.linear(address(use.operand.view))[0]
    return {term: factor for term, factor in terms.items() if names & ex.variables(term)}


def _apart(a: Cells | None, b: Cells | None) -> bool:
    return a is not None and b is not None and not patterns.overlap(a[0], b[0], b[1] - a[1])


def _all_or_nothing(use: Use, other: Use, names: set[str]) -> bool:
    """Whether each execution of `other` overlaps `use` on all the trips that `names` count, or on none."""
    if names & ex.variables(address(other.operand.view)):
        return False
    ours, theirs = set(use.each(but=names)), set(other.each(but=set()))
    if len(ours) * len(theirs) > _MOST_PAIRS:
        return False
    return all(a and b and (_apart(a, b) or _covers(b, a)) for a in ours for b in theirs)


@functools.lru_cache(maxsize=256)
def _covers(outer: Cells, inner: Cells) -> bool:
    shift, span = inner[1] - outer[1], patterns.extent(outer[0])[1] + 1
    if shift < 0 or shift + patterns.extent(inner[0])[1] >= span:
        return False
    if outer == inner or outer[0] == ((span, 1),):
        return True
    if span > _MOST_MAPPED_BYTES or max(patterns.count(outer[0]), patterns.count(inner[0])) > span * 4:
        return False
    marks = np.zeros(span, np.bool_)
    Layout(outer[0]).view(marks, 0)[...] = True
    return bool(Layout(inner[0]).view(marks, shift).all())
