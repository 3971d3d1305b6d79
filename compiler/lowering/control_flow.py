"""Lowers the loops and branches that hold transfers. What they carry becomes registers."""

import itertools
import math
from collections.abc import Callable, Sequence

from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import INDEX, TOKEN
from herdsim.compiler.lowering.attributes import read_loop
from herdsim.compiler.lowering.code_runs import ALLOCS
from herdsim.compiler.lowering.emitter import Emitter, is_memref
from herdsim.compiler.lowering.symbols import (
    INTEGER_OPS,
    branch_conditions,
    dtype_of,
    is_integer,
    loop_bounds,
    row_major,
)
from herdsim.compiler.mapping.design import Design
from herdsim.simulator.diagnostics import error, not_modelled
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import (
    FOREVER,
    Assign,
    Break,
    Compute,
    If,
    Instruction,
    Join,
    Loop,
    Operand,
    Transfer,
    View,
    walk,
)
from herdsim.simulator.program.ranges import trips

LowerBlock = Callable[[Block], Sequence[Value]]
_MOST_UNROLLED = 256


def _sources(value: Value) -> list[Value] | None:
    """The values that flow into a result or an argument of a loop or a branch."""
    op = value.op or (value.block.parent if value.block else None)
    if op is None or op.name not in FLOW_OPS or op.name in ("scf.parallel", "scf.forall"):
        return None
    peers = op.results if value.op else value.owner.args  # type: ignore[union-attr]
    back = len(peers) - peers.index(value)
    is_loop = op.name in ("scf.for", "affine.for")
    if is_loop and back > len(op.results):
        return []
    if op.name == "scf.while":
        into_before = value.owner is op.body
        givers = [op, op.blocks[1].ops[-1]] if into_before else [op.body.ops[-1]]
    else:
        givers = [block.ops[-1] for block in op.blocks if block.ops] + ([op] if is_loop else [])
    return [giver.operands[-back] for giver in givers]


def origins(value: Value, through: Callable[[Op], Sequence[Value] | None]) -> set[Value]:
    """Where a value comes from, looking through control flow and through the ops that `through` opens."""
    seen, ends, pending = {value}, set(), [value]
    while pending:
        current = pending.pop()
        sources: Sequence[Value] | None = _sources(current)
        if sources is None and current.op is not None:
            sources = through(current.op)
        if sources is None:
            ends.add(current)
        pending += [source for source in sources or () if source not in seen]
        seen.update(sources or ())
    return ends


def is_control(value: Value) -> bool:
    """Whether an integer comes from ids, counters and constants alone, so that it needs no data."""
    ends = origins(value, lambda op: op.operands if op.name in INTEGER_OPS else None)
    return is_integer(value) and all(end.op is None and is_integer(end) for end in ends)


def buffer_origins(value: Value) -> set[Value]:
    """The allocations and arguments that a memref may be a view of."""
    return origins(value, lambda op: [operand for operand in op.operands if is_memref(operand)] or None)


class Carried:
    """Registers for values that several places assign: a loop's arguments, or a branch's results."""

    def __init__(self, emitter: Emitter, op: Op, values: Sequence[Value]) -> None:
        self._emitter, self._op = emitter, op
        self._values = values
        self._registers = [emitter.design.register("c") for _ in values]
        self._buffers: list[set[int]] = [set() for _ in values]

    def assign(self, given: Sequence[Value]) -> None:
        emitter, moves = self._emitter, dict[str, Expr]()
        for value, register, buffers, source in zip(
            self._values, self._registers, self._buffers, given, strict=True
        ):
            if value.type == TOKEN:
                joined = emitter.design.register("t")
                emitter.emit(Join(joined, emitter.after([source]), False))
                moves[register] = joined
            elif is_memref(value):
                view, target = emitter.view(source, self._op), self._view(value, register, ())
                buffers.update(view.buffers)
                fields = (target.register, target.start_bytes, *target.sizes, *target.strides)
                entries = (view.register, view.start_bytes, *view.sizes, *view.strides)
                moves |= {
                    name: entry for name, entry in zip(fields, entries, strict=True) if isinstance(name, str)
                }
            else:
                read = emitter.symbols.integer if _counts(value) else emitter.scalar
                moves[register] = read(source)
        if moves:
            emitter.emit(Assign(tuple(moves), tuple(moves.values())))

    def bind(self, values: Sequence[Value]) -> None:
        emitter = self._emitter
        for value, model, register, buffers in zip(
            values, self._values, self._registers, self._buffers, strict=True
        ):
            if value.type == TOKEN:
                emitter.tokens[value] = (register,)
            elif is_memref(value):
                emitter.symbols.views[value] = self._view(value, register, tuple(sorted(buffers)))
            elif _counts(model):
                emitter.symbols.integers[value] = register
            else:
                emitter.data[value] = register

    def _view(self, value: Value, register: str, buffers: tuple[int, ...]) -> View:
        type = value.type
        if not hasattr(type, "shape"):
            raise not_modelled(f"{self._op.name} that carries {type}", self._op.location)
        sizes = tuple(size if size >= 0 else f"{register}n{i}" for i, size in enumerate(type.shape))
        shape = type.shape if type.is_static else (-1,) * type.rank
        strides = getattr(type.layout, "strides", None) or row_major(shape)
        known = type.layout is not None or type.is_static
        steps = tuple(
            s if known and isinstance(s, int) and s >= 0 else f"{register}s{i}" for i, s in enumerate(strides)
        )
        return View(register, buffers, dtype_of(type, self._op.location), f"{register}at", (), sizes, steps)


def complete_carried_views(design: Design) -> None:
    """A loop's body is lowered before it is known which buffers later trips hand to it."""
    program = design.program
    given: dict[str, set[Expr]] = {}
    for instruction in walk(program.body):
        if isinstance(instruction, Assign):
            for register, value in zip(instruction.registers, instruction.values, strict=True):
                given.setdefault(register, set()).add(value)
    numbers = design.buffer_numbers()

    def completed(view: View) -> View:
        reached = [view.register]
        for register in reached:
            reached += [
                name for name in given.get(register, ()) if isinstance(name, str) and name not in reached
            ]
        return view._replace(buffers=tuple(sorted(numbers[name] for name in reached if name in numbers)))

    for instruction in walk(program.body) if given else ():
        touches = design.touches.get(instruction, [])
        touches[:] = [touch._replace(view=completed(touch.view)) for touch in touches]
        if isinstance(instruction, Transfer):
            instruction.view = completed(instruction.view)
        elif isinstance(instruction, Compute):
            instruction.inputs = tuple(
                entry._replace(view=completed(entry.view)) if isinstance(entry, Operand) else entry
                for entry in instruction.inputs
            )


def _counts(value: Value) -> bool:
    return value.type == INDEX or is_control(value)


def alias(emitter: Emitter, values: Sequence[Value], sources: Sequence[Value]) -> None:
    """Let each value stand for a source, with no register between them."""
    symbols = emitter.symbols
    known: list[tuple[dict, object]] = []
    for source in sources:
        if source.type == TOKEN:
            known.append((emitter.tokens, emitter.after([source])))
        elif source in symbols.views:
            known.append((symbols.views, symbols.views[source]))
        else:
            scalars = symbols.integers if symbols.knows(source) else emitter.data
            known.append((scalars, emitter.scalar(source)))
    for value, (table, entry) in zip(values, known, strict=True):
        symbols.integers.pop(value, None)
        table[value] = entry


def _check_step(op: Op, step: Expr) -> None:
    if isinstance(step, int) and step <= 0:
        raise error("invalid", f"the step of {op.name} is {step}, and has to be positive", op.location)


def _reserve_carried_copies(emitter: Emitter, op: Op, first_buffer: int) -> None:
    """A buffer that outlives its trip needs a copy for each trip that can still hold it."""
    design = emitter.design
    carried = [value for value in op.blocks[-1].ops[-1].operands if is_memref(value)]
    escaping = {
        end.op for value in carried for end in buffer_origins(value) if end.op and end.op.name in ALLOCS
    }
    for number in range(first_buffer, len(design.buffers)):
        if emitter.allocations.get(number) in escaping:
            design.buffers[number].copies += len(carried)


def _for(emitter: Emitter, op: Op, lower_block: LowerBlock) -> None:
    ((lower, upper, step),) = loop_bounds(op, emitter.symbols.integer)
    _check_step(op, step)
    variable, *args = op.body.args
    inits = op.operands[len(op.operands) - len(args) :]
    span = ex.simplify(ex.sub(upper, lower))
    if isinstance(span, int) and isinstance(step, int) and span <= step:
        if span > 0:
            emitter.symbols.integers[variable] = lower
            alias(emitter, args, inits)
        alias(emitter, op.results, lower_block(op.body) if span > 0 else inits)
        return
    carried = Carried(emitter, op, args)
    carried.assign(inits)
    loop = Loop(emitter.design.register("i"), lower, upper, step, [], op.location)
    emitter.emit(loop)
    read_loop(emitter.design, op, loop)
    emitter.symbols.integers[variable] = loop.variable
    first_buffer = len(emitter.design.buffers)
    with emitter.into(loop.body):
        carried.bind(args)
        carried.assign(lower_block(op.body))
    carried.bind(op.results)
    _reserve_carried_copies(emitter, op, first_buffer)


def _while(emitter: Emitter, op: Op, lower_block: LowerBlock) -> None:
    before, after = op.blocks
    carried, passed = Carried(emitter, op, before.args), Carried(emitter, op, after.args)
    carried.assign(op.operands)
    loop = Loop(emitter.design.register("i"), 0, FOREVER, 1, [], op.location)
    emitter.emit(loop)
    read_loop(emitter.design, op, loop)
    first_buffer = len(emitter.design.buffers)
    with emitter.into(loop.body):
        carried.bind(before.args)
        condition, *forwarded = lower_block(before)
        passed.assign(forwarded)
        emitter.emit(If(emitter.symbols.integer(condition), [], [Break()], op.location))
        passed.bind(after.args)
        carried.assign(lower_block(after))
    passed.bind(op.results)
    _reserve_carried_copies(emitter, op, first_buffer)


def _parallel(emitter: Emitter, op: Op, lower_block: LowerBlock) -> None:
    if any(result.type != TOKEN for result in op.results):
        raise not_modelled(f"{op.name} that holds transfers and reduces data", op.location)
    dimensions = loop_bounds(op, emitter.symbols.integer)
    for _, _, step in dimensions:
        _check_step(op, step)
    grid = [range(*bounds) for bounds in dimensions if all(isinstance(bound, int) for bound in bounds)]  # type: ignore[arg-type]
    copies = emitter.unrolled * math.prod(map(trips, grid))
    if len(grid) < len(dimensions) or copies > _MOST_UNROLLED or not _runs_side_by_side(emitter, op):
        return _nest(emitter, op, dimensions, lower_block)
    outer, emitter.unrolled = emitter.unrolled, copies
    tokens = [emitter.after([init]) for init in op.operands[len(op.operands) - len(op.results) :]]
    for point in itertools.product(*grid):
        emitter.symbols.integers.update(zip(op.body.args, point, strict=True))
        reduced = lower_block(op.body)
        emitter.flush()
        tokens = [(*old, *emitter.after([new])) for old, new in zip(tokens, reduced, strict=False)]
    emitter.unrolled = outer
    emitter.tokens.update(zip(op.results, tokens, strict=True))


def _runs_side_by_side(emitter: Emitter, op: Op) -> bool:
    """Whether each point needs transfers and buffers of its own. Points that take turns on cores share them."""
    names = {inner.name for inner in op.walk()}
    if emitter.herd is not None or not names.isdisjoint(("air.launch", "air.segment", "air.herd")):
        return False
    return names.isdisjoint(ALLOCS) or not names.isdisjoint(("air.channel.put", "air.channel.get"))


def _nest(
    emitter: Emitter, op: Op, dimensions: list[tuple[Expr, Expr, Expr]], lower_block: LowerBlock
) -> None:
    carried = Carried(emitter, op, op.results)
    carried.assign(op.operands[len(op.operands) - len(op.results) :])
    carried.bind(op.results)
    loops = [Loop(emitter.design.register("i"), *bounds, [], op.location) for bounds in dimensions]
    emitter.emit(loops[0])
    for outer, inner in itertools.pairwise(loops):
        outer.body.append(inner)
    for loop in loops:
        read_loop(emitter.design, op, loop)
    emitter.symbols.integers.update(zip(op.body.args, (loop.variable for loop in loops), strict=True))
    with emitter.into(loops[-1].body):
        for result, reduced in zip(op.results, lower_block(op.body), strict=False):
            emitter.tokens[result] = emitter.after([result, reduced])
        carried.assign(op.results)
    carried.bind(op.results)


def _branch(emitter: Emitter, op: Op, lower_block: LowerBlock) -> None:
    arms = [
        (position, test) for position, test in branch_conditions(op, emitter.symbols.integer) if test != 0
    ]
    arms = arms[: next(i for i, (_, test) in enumerate(arms) if isinstance(test, int)) + 1]
    blocks = [op.blocks[position] if position < len(op.blocks) else Block() for position, _ in arms]
    if len(arms) == 1:
        return alias(emitter, op.results, lower_block(blocks[0]))
    carried = Carried(emitter, op, op.results)
    bodies: list[list[Instruction]] = [[] for _ in arms]
    for block, body in zip(blocks, bodies, strict=True):
        with emitter.into(body):
            carried.assign(lower_block(block))
    carried.bind(op.results)
    moves = [body[0] for body in bodies if len(body) == 1 and isinstance(body[0], Assign)]
    if len(moves) == len(arms) and all(map(emitter.symbols.knows, op.results)):
        # It only chooses between numbers, and as an expression the choice stays open to analysis.
        for position, result in enumerate(op.results):
            chosen = moves[-1].values[position]
            for (_, test), move in zip(arms[-2::-1], moves[-2::-1], strict=True):
                chosen = ex.apply("select", test, move.values[position], chosen)
            emitter.symbols.integers[result] = chosen
        return None
    rest = bodies[-1]
    for (_, test), body in zip(arms[-2::-1], bodies[-2::-1], strict=True):
        rest = [If(test, body, rest, op.location)]
    return emitter.emit(rest[0])


def _region(emitter: Emitter, op: Op, lower_block: LowerBlock) -> None:
    alias(emitter, op.results, lower_block(op.body))


def select_buffer(emitter: Emitter, op: Op) -> None:
    """`arith.select` between two memrefs."""
    carried = Carried(emitter, op, op.results)
    choice = If(emitter.symbols.integer(op.operands[0]), [], [], op.location)
    emitter.emit(choice)
    for body, source in zip((choice.body, choice.otherwise), op.operands[1:], strict=True):
        with emitter.into(body):
            carried.assign([source])
    carried.bind(op.results)


FLOW_OPS: dict[str, Callable[[Emitter, Op, LowerBlock], None]] = {
    "scf.for": _for,
    "affine.for": _for,
    "scf.while": _while,
    "scf.parallel": _parallel,
    "scf.forall": _parallel,
    "scf.if": _branch,
    "affine.if": _branch,
    "scf.index_switch": _branch,
    "scf.execute_region": _region,
}
