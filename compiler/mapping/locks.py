"""Puts locks round the accesses to a shared L1 buffer, where the real compiler puts them."""

from herdsim.compiler.ir.ops import Block, Op, constant_of
from herdsim.compiler.lowering.air.instructions import LOCK
from herdsim.compiler.mapping.segment_l1 import Use
from herdsim.simulator.device.model import Tile
from herdsim.simulator.program.model import Herd


def insert_locks(allocation: Op, uses: list[Use]) -> None:
    """The buffer goes to each writing herd in turn, and then to all the cores that only read."""
    writers = {use.core: use.herd.name for use in uses if use.touch.writes}
    turns: list[str | None] = [*dict.fromkeys(writers.values())]
    turns += [None] * any(use.core not in writers for use in uses)
    stages = {use.core: turns.index(writers.get(use.core)) for use in uses}
    sizes = tuple(list(stages.values()).count(stage) for stage in range(len(turns)))

    accesses: dict[tuple[Herd, Tile], dict[Op, None]] = {}
    for use in uses:
        accesses.setdefault((use.herd, use.core), {})[use.touch.op] = None
    groups: dict[tuple[tuple[Op, ...], int], dict[int, None]] = {}
    for (herd, core), own in accesses.items():
        groups.setdefault((tuple(own), stages[core]), {})[herd.cores.index(core)] = None

    loops = [_outermost_loop(ops) for ops, _ in groups]
    # Loops of different lengths cannot take turns trip by trip, unless transfers pace them.
    each_trip = all(loops) and (
        len({_trips(loop) for loop in loops if loop}) == 1 or all(map(_transfers, loops))
    )
    # Where every core loops, but one has accesses before or after its loop too, that one locks each access.
    piecemeal = not all(loops) and all(any(_outermost_loop((op,)) for op in ops) for ops, _ in groups)
    for ((ops, stage), cores), loop in zip(groups.items(), loops, strict=True):
        if piecemeal and not loop:
            sections = _adjacent_runs(ops)
        else:
            block = (
                loop.body if loop and (each_trip or piecemeal) else _common_block((loop,) if loop else ops)
            )
            sections = [[op for op in block.ops if not set(ops).isdisjoint(op.walk())]]
        for inside in sections:
            for acquire, insert in ((True, inside[0].insert_before), (False, inside[-1].insert_after)):
                attributes = {"acquire": acquire, "stage": stage, "stage_sizes": sizes, "cores": tuple(cores)}
                insert(Op(LOCK, allocation.results, (), attributes, location=inside[0].location))


def _adjacent_runs(ops: tuple[Op, ...]) -> list[list[Op]]:
    runs: list[list[Op]] = []
    for op in ops:
        assert op.parent is not None
        code = [other for other in op.parent.ops if other.name != "arith.constant"]
        at = code.index(op)
        # A second call of the same kernel makes the next result, where other ops add to the same one.
        again = bool(runs) and op.name == "func.call" and op.attr("callee") == runs[-1][-1].attr("callee")
        if runs and at and code[at - 1] is runs[-1][-1] and not again:
            runs[-1].append(op)
        else:
            runs.append([op])
    return runs


def _outermost_loop(ops: tuple[Op, ...]) -> Op | None:
    found = None
    for parent in ops[0].ancestors():
        if parent.name == "air.herd":
            break
        if parent.name in ("scf.for", "affine.for") and all(parent in op.ancestors() for op in ops):
            found = parent
    return found


def _trips(loop: Op) -> int | None:
    bounds = [constant_of(value) for value in loop.operands[:3]]
    return len(range(*bounds)) if loop.name == "scf.for" and None not in bounds else None


def _transfers(loop: Op | None) -> bool:
    return loop is not None and any(op.name.startswith(("air.channel", "air.dma")) for op in loop.walk())


def _common_block(ops: tuple[Op, ...]) -> Block:
    blocks = (op.parent for op in (ops[0], *ops[0].ancestors()) if op.parent)
    return next(block for block in blocks if set(block.walk()).issuperset(ops))
