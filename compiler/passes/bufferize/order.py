"""Which ops of a function can run after which."""

from herdsim.compiler.ir.effects import effects_of
from herdsim.compiler.ir.ops import Block, Op, Value


class Order:
    """Every op has a `start` and an `end`, and the ops inside it are numbered between the two."""

    def __init__(self, function: Op) -> None:
        self.start: dict[Op, int] = {}
        self.end: dict[Op, int] = {}
        self.effects = {op: effects_of(op) for op in function.walk()}
        self._function = function
        self._number(function, 0)

    def _number(self, op: Op, position: int) -> int:
        self.start[op] = position
        for block in op.blocks:
            for inner in block.ops:
                position = self._number(inner, position + 1)
        self.end[op] = position + 1
        return position + 1

    def insert_after(self, value: Value, ops: list[Op]) -> None:
        """Put ops just after the definition of `value`, whose position they share."""
        block = value.block
        assert block is not None and block.parent is not None
        block.insert(block.ops.index(value.op) + 1 if value.op else 0, *ops)
        position = self.end[value.op] if value.op else self.start[block.ops[len(ops)]]
        for op in ops:
            self.start[op] = self.end[op] = position
            self.effects[op] = effects_of(op)

    def encloses(self, outer: Op, op: Op) -> bool:
        """Whether `op` is `outer` or inside it."""
        return self.start[outer] <= self.start[op] <= self.end[outer]

    def defines(self, outer: Op, value: Value) -> bool:
        """Whether `value` is defined in one of the blocks of `outer`, at any depth."""
        assert value.block is not None and value.block.parent is not None
        return self.encloses(outer, value.block.parent)

    def is_defined_before(self, value: Value, op: Op) -> bool:
        return value.op is None or self.end[value.op] < self.start[op]

    def around(self, op: Op) -> list[Op]:
        """The ops between `op` and its function, innermost first."""
        ancestors = list(op.ancestors())
        return ancestors[: ancestors.index(self._function)]

    def follows(self, later: Op, op: Op, *, inside: bool) -> bool:
        """Whether `later` can run after `op` on the same trip. `inside` counts the ops in `op` too."""
        if self.start[later] <= (self.start if inside else self.end)[op]:
            return False
        block = later.parent
        while block is not None and block.parent is not None and not self.encloses(block.parent, op):
            block = block.parent.parent
        assert block is not None and block.parent is not None
        return self.effects[block.parent].regions != "branch" or self._is_in(block, op)

    def _is_in(self, block: Block, op: Op) -> bool:
        return op is block.parent or self.start[block.ops[0]] <= self.start[op] <= self.end[block.ops[-1]]

    def loop_around(self, op: Op, other: Op, value: Value) -> Op | None:
        """The outermost loop that runs both ops again and again while `value` stays the same."""
        found = None
        for outer in self.around(op):
            if self.defines(outer, value):
                break
            repeats = self.effects[outer].regions in ("loop", "parallel")
            if repeats and other is not outer and self.encloses(outer, other):
                found = outer
        return found

    def owner_at(self, op: Op) -> Op | None:
        """The innermost op around `op` whose instances run at the same time."""
        concurrent = ("parallel", "isolated")
        return next((outer for outer in self.around(op) if self.effects[outer].regions in concurrent), None)

    def home_of(self, op: Op) -> Block | None:
        """The block that `op` will be in once barrier regions are inlined."""
        while op.parent_op is not None and self.effects[op.parent_op].synchronises:
            op = op.parent_op
        return op.parent
