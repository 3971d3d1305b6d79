"""The places of the user's own memrefs, as far as they matter to the tensors that share them."""

from collections.abc import Set

from herdsim.compiler.ir.ops import Op, Value, lookup
from herdsim.compiler.ir.types import TOKEN, MemRefType
from herdsim.compiler.passes.bufferize.order import Order
from herdsim.compiler.passes.bufferize.places import ALWAYS, Place, Root, Slice

_RESTRIDING = ("memref.extract_strided_metadata", "memref.reinterpret_cast")


def is_memref(value: Value) -> bool:
    return isinstance(value.type, MemRefType)


def _definer(value: Value) -> Op:
    op = value.op or (value.block.parent if value.block else None)
    assert op is not None
    return op


def _waits(op: Op) -> bool:
    """Whether `op` waits for a token, and so perhaps for an earlier access to any memref."""
    return any(value.type == TOKEN for value in op.operands)


class Memrefs:
    """`places` has the results of `to_buffer`. With `aliased`, the function's arguments may overlap."""

    def __init__(self, order: Order, places: dict[Value, Place], kept: Set[Op], aliased: bool) -> None:
        self._order = order
        self._places = places
        self._kept = kept
        self._aliased = aliased
        self._roots: dict[Value | str, Root] = {}
        self._accesses = [
            op
            for op in order.effects
            if any(map(is_memref, op.operands)) or op.name == "func.call" or _waits(op)
        ]
        self.variables: set[Root] = set()
        """The globals that are not constant. Any call may write them."""

    def place(self, value: Value) -> Place:
        if value in self._places:
            return self._places[value]
        op, source = _definer(value), self._source(value)
        place = self.place(source) if source else Place(self._root(value, op), value.type)
        if op.name in _RESTRIDING:
            place = Place(place.root, value.type)
        if source and value.op:
            place = place.then(Slice.of(op, value) if self._order.effects[op].sliced else op, value.type)
        return place._replace(type=value.type, memref=value)

    def is_through(self, op: Op, memref: Value) -> bool:
        """Whether `op` is given `memref` itself, or a view of it."""
        for value in filter(is_memref, op.operands):
            while value is not memref and (source := self._source(value)):
                value = source
            if value is memref:
                return True
        return False

    def _source(self, value: Value) -> Value | None:
        """The memref that `value` is a view of, or that was passed in for it."""
        op = _definer(value)
        effects = self._order.effects[op]
        if value.op is None and effects.regions == "isolated":
            return next(op.operands[i] for i, arg in effects.aliases if arg is value)
        return op.operands[0] if effects.view else None

    def _root(self, value: Value, op: Op) -> Root:
        key = op.attr("name") if op.name == "memref.get_global" else value
        if key not in self._roots:
            is_distinct = self._order.effects[op].allocates or op in self._kept or key is not value
            is_argument = op.name == "func.func" and not self._aliased
            self._roots[key] = Root("memref" if is_distinct or is_argument else "unknown", value.type, value)
            if isinstance(key, str) and "constant" not in (lookup(op, key) or op).attributes:
                self.variables.add(self._roots[key])
        return self._roots[key]

    def changed_by(self, op: Op) -> list[Place]:
        """The places that `op` writes or frees through memrefs."""
        effects = self._order.effects[op]
        operands = op.operands[:1] if effects.frees else [op.operands[i] for i in effects.writes]
        places = [self.place(value) for value in operands if is_memref(value)]
        return places + [Place(root, root.type) for root in self.variables if op.name == "func.call"]

    def next_change(self, place: Place, op: Op) -> float:
        """The position from which something after `op` may have written `place` through a memref."""
        for other in self._accesses:
            if self._order.start[other] > self._order.start[op] and any(
                map(place.overlaps, self.changed_by(other))
            ):
                apart = [outer for outer in self._order.around(other) if not self._order.encloses(outer, op)]
                return self._order.start[apart[-1] if apart else other]
        return ALWAYS

    def is_untouched(self, place: Place, first: Op, last: Op) -> bool:
        """Whether no op from `first` up to, but not including, `last` reaches `place` through a memref."""
        for op in self._accesses:
            if self._order.start[first] <= self._order.start[op] < self._order.start[last]:
                if _waits(op):
                    return False
                touched = [self.place(value) for value in op.operands if is_memref(value)] + self.changed_by(
                    op
                )
                if not self._order.effects[op].pure and any(map(place.overlaps, touched)):
                    return False
        return True
