"""The places of tensors that go into and come out of regions."""

from collections.abc import Callable
from typing import Any

from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.passes.bufferize import notes
from herdsim.compiler.passes.bufferize.conflicts import Conflicts
from herdsim.compiler.passes.bufferize.places import NEVER, Place, one_of
from herdsim.compiler.passes.bufferize.plan import Move
from herdsim.compiler.passes.bufferize.uses import carried_by, is_tensor, tensors_among


class ControlFlow:
    def __init__(self, conflicts: Conflicts, visit_block: Callable[[Block], None]) -> None:
        self.conflicts = conflicts
        self.visit_block = visit_block
        self.plan, self.order, self.uses = conflicts.plan, conflicts.order, conflicts.uses
        self.define = conflicts.define

    def visit(self, op: Op) -> None:
        kinds = {"loop": self._loop, "parallel": self._parallel, "branch": self._branch}
        (self._while if op.name == "scf.while" else kinds.get(self.order.effects[op].regions, self._inline))(
            op
        )

    def hand_over(self, op: Op, operand: int, space: Any = None) -> Place:
        """Give `op` an operand in a whole buffer that is no longer this block's to use or to free."""
        place = self.plan.places[op.operands[operand]]
        root = place.root
        space = self.conflicts.level(op) if space is None else space
        is_ours = (
            root.kind == "new" and root.block is self.order.home_of(op) and root not in self.plan.given_away
        )
        if is_ours and not place.steps and place.type.space == space and self._is_last_use(op, operand):
            self.plan.operands[op, operand] = place
        else:
            place = self.conflicts.set_aside(op, operand, notes.HANDED_OVER, space)
        self.plan.given_away.add(place.root)
        return place

    def _is_last_use(self, op: Op, operand: int) -> bool:
        """Whether the operand's buffer is needed by no later op, not even just to be overwritten."""
        root = self.plan.places[op.operands[operand]].root
        block = self.order.home_of(op)
        assert block is not None
        for later in block.walk():
            for i, value in enumerate(
                later.operands if self.order.start[later] >= self.order.start[op] else ()
            ):
                place = self.plan.places.get(value)
                shares = place and any(choice.root is root for choice in place.candidates)
                if shares and (later, i) != (op, operand) and (later is not op or op is not block.ops[-1]):
                    return False
        return not any(True for _ in self.conflicts.readers(op, self.plan.places[op.operands[operand]]))

    def receive(self, op: Op, value: Value, space: Any = None) -> None:
        """`value`, a result or a block argument of `op`, comes in a buffer that has been handed over."""
        place = self.conflicts.new_place(op, value, space)
        if value.op is None:
            place.root.block = value.block
        self.plan.written.add(place.root)
        self.define(value, place._replace(memref=value))

    def _inline(self, op: Op) -> None:
        """A barrier region, or a herd, a segment or a launch: the arguments are the operands."""
        effects = self.order.effects[op]
        for i, arg in effects.aliases:
            if is_tensor(arg):
                place = self.plan.places[op.operands[i]]
                self.define(arg, place if effects.synchronises else place._replace(memref=arg, entry=(op, i)))
        self.visit_block(op.body)
        for i in tensors_among(op.results):
            self.define(op.results[i], self.plan.places[op.body.ops[-1].operands[i]])

    def _parallel(self, op: Op) -> None:
        places = {}
        for i in tensors_among(op.results):
            places[op.results[i]] = self.conflicts.update(op, carried_by(op, i)[0], op.results[i])
        for i in tensors_among(op.results):
            arg, place = carried_by(op, i)[1], places[op.results[i]]
            # Only the slices that an iteration inserts are its own to write.
            inserts = any(
                demand.op.name == "tensor.parallel_insert_slice" for demand in self.uses.demands[arg]
            )
            self.define(arg, place._replace(owner=op) if inserts else place)
        self.visit_block(op.body)
        for result, place in places.items():
            self.define(result, place)

    def _loop(self, op: Op) -> None:
        tensors = tensors_among(op.results)
        fixed = [i for i in tensors if self.uses.keeps_sizes(op, i)]
        places = {i: self.conflicts.update(op, carried_by(op, i)[0], op.results[i]) for i in fixed}
        for i in tensors:
            if i not in fixed:
                self.hand_over(op, carried_by(op, i)[0])
        args = {i: carried_by(op, i)[1] for i in tensors}
        rotated = self._rotation(op, places)
        inside, family = dict(places), object()
        for i in tensors:
            if i in rotated:
                inside[i] = one_of([places[j] for j in rotated], args[i], family)
            if i in fixed:
                self.define(args[i], inside[i])
            else:
                self.receive(op, args[i])
        for block in op.blocks:
            self._body(op, block, {i: inside[rotated.get(i, i)] for i in fixed})
        family = object()
        for i in tensors:
            result = op.results[i]
            if i in rotated:
                self.define(result, one_of([places[j] for j in rotated], result, family))
            elif i in fixed:
                self.define(result, places[i])
            else:
                self.receive(op, result)

    def _while(self, op: Op) -> None:
        """Its blocks need not pass on what they take, so every tensor is handed over in a buffer of its own."""
        for i in tensors_among(op.operands):
            self.hand_over(op, i)
        for block in op.blocks:
            for arg in filter(is_tensor, block.args):
                self.receive(op, arg)
            self.visit_block(block)
            for i in tensors_among(block.ops[-1].operands):
                self.hand_over(block.ops[-1], i)
        for result in filter(is_tensor, op.results):
            self.receive(op, result)

    def _rotation(self, op: Op, places: dict[int, Place]) -> dict[int, int]:
        """For tensors that trade places on every trip, as ping and pong do, whose buffer each one takes."""
        indices = {carried_by(op, i)[1]: i for i in places}
        taken = {i: indices.get(self.uses.origins(op, i)[0], i) for i in places}
        taken = {i: j for i, j in taken.items() if i != j}
        is_uniform = len({(places[i].type, places[i].owner) for i in taken}) == 1
        return taken if is_uniform and sorted(taken.values()) == sorted(taken) else {}

    def _branch(self, op: Op) -> None:
        tensors = tensors_among(op.results)
        places: dict[int, Place] = {}
        picked = {i: choices for i in tensors if (choices := self._choices(op, i))}
        reserved = [place for choices in picked.values() for place in choices]
        for i in tensors:
            origins = self.uses.origins(op, i)
            is_one = len(set(origins)) == 1 and not self.order.defines(op, origins[0])
            if i not in picked and (is_one or op.results[i].type.is_static):
                places[i] = self._destination(op, i, [*reserved, *places.values()])
                self.conflicts.record_write(places[i])
        for block in op.blocks:
            self._body(op, block, places, set(picked))
        for i in tensors:
            if i in picked:
                self.define(op.results[i], one_of(picked[i], op.results[i]))
            elif i in places:
                self.define(op.results[i], places[i])
            else:
                self.receive(op, op.results[i])

    def _choices(self, op: Op, index: int) -> list[Place]:
        """The places of the outer tensors that a result picks from, if one memref type fits them all."""
        yielded = [block.ops[-1].operands[index] for block in op.blocks]
        if any(self.order.defines(op, value) for value in yielded):
            return []
        places = [self.plan.places[value] for value in yielded]
        is_shared = any(
            self.conflicts.is_shared(op, place) and place.writable_until == NEVER for place in places
        )
        is_uniform = len({(place.type, place.owner) for place in places}) == 1
        return places if is_uniform and not (is_shared and op.results[index] in self.uses.published) else []

    def _destination(self, op: Op, index: int, taken: list[Place]) -> Place:
        """Where every branch leaves a result: where it came from, where it goes next, or a new buffer."""
        result, conflicts = op.results[index], self.conflicts
        yielded = [block.ops[-1].operands[index] for block in op.blocks]
        origins = [value for value in self.uses.origins(op, index) if not self.order.defines(op, value)]
        candidates = []
        for origin in origins:
            place = self.plan.places[origin]
            is_updated = any(
                value is not origin and self.uses.origin(value, op) is origin for value in yielded
            )
            is_free = not any(map(place.overlaps, taken))
            if is_free and is_updated and result in self.uses.published and conflicts.must_share(op, place):
                conflicts.save_readers(op, place, inside=False)
                return place
            if is_updated or (place.root.kind == "new" and place.type.space == conflicts.level(op)):
                candidates.append((not is_updated, place))
        ranked = [place for _, place in sorted(candidates, key=lambda candidate: candidate[0])]
        for option in [*ranked, conflicts.wish(op, result)]:
            if (
                option
                and not any(map(option.overlaps, taken))
                and not conflicts.obstacle(op, option, inside=False)
            ):
                return option
        place = conflicts.new_place(op, result)
        like = self.plan.places[origins[0]] if origins else None
        self.plan.moves[op].append(Move(like, place, copies=False))
        return place

    def _body(
        self, op: Op, block: Block, destinations: dict[int, Place], picked: set[int] | None = None
    ) -> None:
        """Visit a block. What it yields is brought to `destinations`, is `picked`, or is handed over."""
        if not block.ops:
            return
        last = block.ops[-1]
        self.conflicts.destinations.update({(last, i): place for i, place in destinations.items()})
        self.visit_block(block)
        for i in tensors_among(op.results):
            if i not in destinations and i not in (picked or ()):
                self.hand_over(last, i)
        pending = [i for i, place in destinations.items() if self.plan.place_of(last, i).key != place.key]

        def in_the_way(i: int) -> list[int]:
            sources = [j for j in pending if last.operands[j] not in self.uses.undefined]
            return [j for j in sources if self.plan.place_of(last, j).overlaps(destinations[i])]

        while pending:
            first = min(pending, key=lambda i: len(in_the_way(i)))
            for other in in_the_way(first):
                self.conflicts.set_aside(last, other, notes.used_twice(last, last.operands[first]))
            self.conflicts.move(last, first, destinations[first], notes.yielded_elsewhere(op))
            pending.remove(first)
