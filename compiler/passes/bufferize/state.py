"""The buffers of one function, while it is rewritten. Every allocation is made and recorded here."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from herdsim.compiler.ir.attributes import Number
from herdsim.compiler.ir.ops import Op, Operands, Value, constant_of
from herdsim.compiler.ir.types import DYNAMIC, INDEX, L1, L2, MemRefType, Type
from herdsim.compiler.passes.bufferize import notes
from herdsim.compiler.passes.bufferize.places import Index, Place, Reshape, Root, Slice
from herdsim.simulator.diagnostics import error


class State:
    """Ops are made when they are first needed, and go into `before` the op that needs them."""

    def __init__(self) -> None:
        self.before: dict[Op, list[Op]] = {}
        self.allocations: dict[Root, Value] = {}
        self._announced: dict[Root, tuple[Op, Sequence[Index]]] = {}
        self._views: ChainMap[Any, Value] = ChainMap()

    @contextmanager
    def scope(self, *, isolated: bool) -> Iterator[None]:
        """Views that are made in a block are not seen after it."""
        outer = self._views
        self._views = ChainMap() if isolated else outer.new_child()
        yield
        self._views = outer

    def emit(
        self,
        at: Op,
        name: str,
        operands: Sequence[Value] | Mapping[str, Operands] = (),
        types: Sequence[Type] = (),
        attributes: Mapping[str, Any] | None = None,
    ) -> Op:
        op = Op(name, operands, types, attributes, location=at.location)
        self.before.setdefault(at, []).append(op)
        return op

    def index(self, at: Op, entry: Index) -> Value:
        if isinstance(entry, Value):
            return entry
        return self.emit(at, "arith.constant", (), [INDEX], {"value": Number(entry, INDEX)}).result

    def announce(self, root: Root, at: Op, sizes: Sequence[Index]) -> None:
        """If the buffer is ever used, allocate it before `at`."""
        self._announced.setdefault(root, (at, sizes))

    def is_announced(self, root: Root) -> bool:
        return root in self._announced or root in self.allocations

    def adopt(self, root: Root, memref: Value) -> None:
        """Record a buffer that a call, a loop or a branch hands over."""
        self.allocations[root] = memref

    def size(self, at: Op, place: Place, dim: int) -> Index:
        if place.type.shape[dim] != DYNAMIC:
            return int(place.type.shape[dim])
        if place.memref is None:
            if not place.steps:
                return self._announced[place.root][1][dim]
            assert place.parent is not None
            step = place.steps[-1]
            if isinstance(step, Slice):
                return step.sizes[step.kept()[dim]]
            if isinstance(step, Reshape) and step.name == "memref.cast":
                return self.size(at, place.parent, dim)
        return self.emit(at, "memref.dim", [self.buffer(at, place), self.index(at, dim)], [INDEX]).result

    def sizes(self, at: Op, place: Place) -> list[Index]:
        return [self.size(at, place, dim) for dim in range(place.type.rank)]

    def buffer(self, at: Op, place: Place, name: str = "") -> Value:
        """A memref that shows `place` at the op `at`."""
        if place.memref is not None:
            return place.memref
        if place.key not in self._views:
            self._views[place.key] = self._view(at, place) if place.steps else self._whole(at, place.root)
        memref = self._views[place.key]
        memref.name = memref.name or name
        return memref

    def _view(self, at: Op, place: Place) -> Value:
        assert place.parent is not None
        source, step = self.buffer(at, place.parent), place.steps[-1]
        if isinstance(step, Slice):
            groups = {"source": source, "offsets": step.offsets, "sizes": step.sizes, "strides": step.strides}
            return self.emit(at, "memref.subview", groups, [place.type]).result  # type: ignore[arg-type]
        assert isinstance(step, Reshape)
        return self.emit(at, step.name, [source, *step.operands], [place.type], dict(step.attributes)).result

    def _whole(self, at: Op, root: Root) -> Value:
        if root not in self.allocations:
            self.allocations[root] = self._allocate(root)
        memref = self.allocations[root]
        return (
            memref if memref.type == root.type else self.emit(at, "memref.cast", [memref], [root.type]).result
        )

    def _allocate(self, root: Root) -> Value:
        at, sizes = self._announced[root]
        type = root.type
        if type.space in (L1, L2) and not type.is_static:
            shape = tuple(map(constant_of, sizes))
            if None in shape or min(shape) < 0:
                raise error(
                    "unsupported",
                    f"{at.name} needs an {notes.level_name(type.space)} buffer for "
                    f"{notes.name_of(root.origin)}, a {root.origin.type}, whose size is not a constant",
                    at.location,
                    hint="buffers on the device are static: use the largest shape, and take a slice of it",
                )
            type = MemRefType(shape, type.element, None, type.space)
        dynamic = [
            self.index(at, size) for size, static in zip(sizes, type.shape, strict=True) if static == DYNAMIC
        ]
        memref = self.emit(at, "memref.alloc", {"sizes": dynamic}, [type]).result
        memref.name = root.origin.name
        return memref

    def drop_unused(self, function: Op) -> None:
        """Remove the views and buffers that turned out not to be needed."""
        counts = Counter(value for op in function.walk() for value in op.operands)
        made = {op for ops in self.before.values() for op in ops}
        for op in reversed(list(function.walk())):
            if op in made and op.results and not counts[op.result]:
                counts.subtract(op.detach().operands)
        self.allocations = {root: memref for root, memref in self.allocations.items() if memref.block}

    def free_all(self, given_away: set[Root]) -> None:
        """Free each recorded buffer at the end of its block."""
        for root, memref in self.allocations.items():
            if root not in given_away:
                assert memref.block is not None
                memref.block.insert(-1, Op("memref.dealloc", [memref], location=memref.location))
