"""Where a tensor lives: a buffer, and the slices and reshapes that lead from it to the tensor."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from herdsim.compiler.ir.ops import Block, Op, Value, constant_of
from herdsim.compiler.ir.types import DYNAMIC, L1, L2, L3, MemRefType, StridedLayout, row_major_strides

NEVER, ALWAYS = -1.0, math.inf
LEVELS = {"air.herd": L1, "air.segment": L2, "air.launch": L3}

Index = Value | int


def level_at(op: Op, outermost: int) -> int:
    """The memory level of new buffers at `op`, in a function that is called at the level `outermost`."""
    around = op.enclosing(*LEVELS)
    return LEVELS[around.name] if around else outermost


class Root:
    """One whole buffer.

    A `new` one belongs to this pass. An `argument` holds a function's tensor, a `memref` is the user's own,
    and an `unknown` one may be any of the user's. A `choice` is one of `choices`, picked at run time, and
    never the same one as another root of its `family`. `origin` is the value that the buffer is named after.
    """

    __slots__ = ("block", "choices", "family", "kind", "origin", "type")

    def __init__(
        self, kind: Literal["new", "argument", "memref", "unknown", "choice"], type: Any, origin: Value
    ) -> None:
        self.kind = kind
        self.type = type
        self.origin = origin
        self.block: Block | None = origin.block
        self.choices: list[Place] = []
        self.family: object = self


class Slice(NamedTuple):
    offsets: tuple[Index, ...]
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]
    shape: tuple[int, ...]

    @staticmethod
    def of(op: Op, part: Value) -> Slice:
        """The slice that `op` takes, which has the shape of `part`."""
        offsets, strides = (
            tuple(entry if constant_of(entry) is None else constant_of(entry) for entry in op.mixed(group))
            for group in ("offsets", "strides")
        )
        return Slice(offsets, tuple(op.mixed("sizes")), strides, part.type.shape)

    @property
    def values(self) -> list[Value]:
        return [entry for entry in self.offsets + self.sizes + self.strides if isinstance(entry, Value)]

    def covers(self, shape: tuple[int, ...]) -> bool:
        return self.sizes == shape and {*self.offsets} <= {0} and {*self.strides} <= {1}

    def kept(self) -> list[int]:
        """The dimensions that are left when the slice drops some of size 1."""
        kept: list[int] = []
        for dim, size in enumerate(self.sizes):
            if len(kept) < len(self.shape) and (size != 1 or self.shape[len(kept)] == 1):
                kept.append(dim)
        return kept

    def misses(self, other: Slice) -> bool:
        """Whether two slices of one buffer certainly share no element."""
        for mine, theirs in zip(zip(*self[:3], strict=True), zip(*other[:3], strict=True), strict=True):
            numbers = [constant_of(entry) for entry in mine + theirs]
            if None in numbers or min(numbers[2], numbers[5]) < 1:
                continue
            start, size, step, other_start, other_size, other_step = numbers
            if start + (size - 1) * step < other_start or other_start + (other_size - 1) * other_step < start:
                return True
            if (start - other_start) % math.gcd(step, other_step):
                return True
        return False


class Reshape(NamedTuple):
    """The same elements in the same order, with another type. `name` is the memref op that does it."""

    name: str
    operands: tuple[Value, ...]
    attributes: tuple[tuple[str, Any], ...]
    shape: tuple[int, ...]


Step = Slice | Reshape | Op
"""An Op is a view of the user's own, of which nothing more is known."""


class Place(NamedTuple):
    """A part of a buffer, with what may be done to it here."""

    root: Root
    type: Any
    steps: tuple[Step, ...] = ()
    parent: Place | None = None
    """The place before the last step."""
    memref: Value | None = None
    """A value that shows the place already."""
    writable_until: float = ALWAYS
    """The position in the function from which the place may no longer be updated."""
    is_lent: bool = False
    """The tensor is here only because this is where it is copied in the end. No write is meant for it."""
    owner: Op | None = None
    """The herd, segment, launch or parallel loop to whose every instance the place is private."""
    entry: tuple[Op, int] | None = None
    """The op and the operand through which the place came into the innermost herd, segment or launch."""

    @property
    def key(self) -> tuple[Root, tuple[Step, ...]]:
        return self.root, self.steps

    @property
    def candidates(self) -> list[Place]:
        """The places in real buffers that this one may lie in."""
        return self.root.choices or [self]

    def then(self, step: Step, type: Any) -> Place:
        return self._replace(type=type, steps=(*self.steps, step), parent=self, memref=None)

    def sliced(self, part: Slice | None) -> Place:
        if part is None or (part.covers(self.type.shape) and part.shape == self.type.shape):
            return self
        strides, offset = strides_of(self.type)
        moves = [_times(entry, stride) for entry, stride in zip(part.offsets, strides, strict=True)]
        offset = DYNAMIC if DYNAMIC in (offset, *moves) else offset + sum(moves)
        layout = StridedLayout(tuple(_times(part.strides[d], strides[d]) for d in part.kept()), offset)
        return self.then(part, _retyped(self.type, part.shape, layout))

    def reshaped(self, op: Op) -> Place | None:
        """The place after a tensor reshape or cast, or None if no strides can describe it."""
        shape = op.result.type.shape
        earlier = self
        while DYNAMIC not in shape:
            if earlier.type.shape == shape:
                return earlier
            if earlier.memref or earlier.parent is None or not isinstance(earlier.steps[-1], Reshape):
                break
            earlier = earlier.parent
        layout = self.type.layout
        if layout is not None and op.name != "tensor.cast":
            regroup = _expanded if op.name == "tensor.expand_shape" else _collapsed
            strides, offset = strides_of(self.type)
            regrouped = regroup(self.type.shape, strides, shape, op.attr("reassociation"))
            if regrouped is None:
                return None
            layout = StridedLayout(regrouped, offset)
        name = op.name.replace("tensor.", "memref.")
        kept = tuple(item for item in op.attributes.items() if item[0] in _RESHAPE_ATTRIBUTES)
        return self.then(
            Reshape(name, tuple(op.operands[1:]), kept, shape), _retyped(self.type, shape, layout)
        )

    def holds(self, other: Place) -> bool:
        return self.root is other.root and other.steps[: len(self.steps)] == self.steps

    def overlaps(self, other: Place) -> bool:
        """Whether the two may share an element."""
        if self.root is not other.root:
            if self.root.family is other.root.family:
                return False
            if self.root.choices or other.root.choices:
                return any(mine.overlaps(theirs) for mine in self.candidates for theirs in other.candidates)
            return {self.root.kind, other.root.kind} in ({"unknown"}, {"unknown", "memref"})
        for mine, theirs in zip(self.steps, other.steps, strict=False):
            if mine != theirs:
                return not (isinstance(mine, Slice) and isinstance(theirs, Slice) and mine.misses(theirs))
        return True


def one_of(places: list[Place], value: Value, family: object = None) -> Place:
    """The place of a memref that is one of `places` at run time. They have one type and one owner."""
    root = Root("choice", places[0].type, value)
    root.choices = list({choice.key: choice for place in places for choice in place.candidates}.values())
    root.family = family or root
    until = min(place.writable_until for place in places)
    is_lent = any(place.is_lent for place in places)
    return Place(root, root.type, memref=value, writable_until=until, is_lent=is_lent, owner=places[0].owner)


_RESHAPE_ATTRIBUTES = ("reassociation", "static_output_shape")
_Numbers = tuple[int, ...]


def _times(a: Index, b: int) -> int:
    if a == 0:
        return 0
    return DYNAMIC if isinstance(a, Value) or DYNAMIC in (a, b) else a * b


def _retyped(type: MemRefType, shape: _Numbers, layout: Any) -> MemRefType:
    return MemRefType(shape, type.element, layout, type.space, type.space_type)


def _expanded(_: _Numbers, strides: _Numbers, shape: _Numbers, groups: tuple[_Numbers, ...]) -> _Numbers:
    expanded = [1] * len(shape)
    for stride, group in zip(strides, groups, strict=True):
        for dim in reversed(group):
            expanded[dim] = stride
            stride = _times(stride, shape[dim])
    return tuple(expanded)


def _collapsed(
    sizes: _Numbers, strides: _Numbers, _: _Numbers, groups: tuple[_Numbers, ...]
) -> _Numbers | None:
    collapsed = []
    for group in groups:
        dims = [dim for dim in group if sizes[dim] != 1] or [group[-1]]
        for outer, inner in zip(dims, dims[1:], strict=False):  # noqa: RUF007
            if strides[outer] == DYNAMIC or strides[outer] != _times(sizes[inner], strides[inner]):
                return None
        collapsed.append(strides[dims[-1]])
    return tuple(collapsed)


def strides_of(type: MemRefType) -> tuple[_Numbers, int]:
    """The strides and the offset."""
    if type.layout is None:
        return row_major_strides(type.shape), 0
    if isinstance(type.layout, StridedLayout):
        return type.layout.strides, type.layout.offset
    return (DYNAMIC,) * type.rank, DYNAMIC


def can_cast(source: MemRefType, target: MemRefType) -> bool:
    """Whether every memref of the type `source` is certainly one of the type `target`."""
    if source.space != target.space:
        return False
    if source.layout == target.layout:
        return True
    (strides, offset), (wanted, wanted_offset) = strides_of(source), strides_of(target)
    if target.layout is None and DYNAMIC in wanted:
        return False
    pairs = zip((*strides, offset), (*wanted, wanted_offset), strict=True)
    return all(want in (have, DYNAMIC) for have, want in pairs)


def buffer_type(value: Value, space: Any) -> MemRefType:
    """The type of a whole buffer for a tensor."""
    return MemRefType(value.type.shape, value.type.element, None, space)
