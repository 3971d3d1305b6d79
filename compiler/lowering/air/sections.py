"""Finds the sections in which a core holds an L1 buffer that cores hand to each other.

AIR states no locks, and these are the places where the real compiler puts them. A run of core code is one step, so
it has to be cut at the ends of a section as it is lowered. `mapping/locks.py` then gives each section its locks.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from herdsim.compiler.ir.ops import Block, Op, trip_count
from herdsim.compiler.lowering.control_flow import buffer_origins
from herdsim.compiler.lowering.emitter import Emitter, is_memref
from herdsim.compiler.lowering.touches import accesses, follow, fresh_symbols
from herdsim.compiler.mapping.design import may_hold, where_may_hold

HIERARCHY = ("air.launch", "air.segment", "air.herd")
_COUNTED_LOOPS = ("scf.for", "affine.for")
_LOOPS = (*_COUNTED_LOOPS, "scf.while", "scf.parallel", "scf.forall")
_TRANSFERS = ("air.channel.put", "air.channel.get", "air.dma_memcpy_nd")


class Section(NamedTuple):
    """The ops of one block from `first` to `last`, for the cores at the positions `cores` of their herd."""

    first: Op
    last: Op
    cores: tuple[int, ...]


class _Access(NamedTuple):
    """One core's share in one op. Herds of one name are the same cores, so a `core` is that name and its ids."""

    op: Op
    herd: Op
    position: int
    core: tuple[str, tuple[int, ...]]
    writes: bool


def find_sections(emitter: Emitter, allocation: Op, name_of: Callable[[Op], str]) -> list[Section]:
    """Nothing, unless cores take turns on this buffer from outside their herds."""
    every = _accesses(emitter, allocation, name_of)
    writers = {access.core for access in every if access.writes}
    hands_on = len({access.core[0] for access in every}) > 1 or any(a.core not in writers for a in every)
    if not writers or not hands_on or _out_of_step(every):
        return []
    by_core: dict[tuple[Op, int], dict[Op, None]] = {}
    for access in every:
        by_core.setdefault((access.herd, access.position), {})[access.op] = None
    groups: dict[tuple[Op, ...], list[int]] = {}
    for (_, position), ops in by_core.items():
        groups.setdefault(tuple(ops), []).append(position)
    loops = [_outermost_loop(ops) for ops in groups]
    # Loops of different lengths cannot take turns trip by trip, unless transfers pace them.
    are_alike = len({trip_count(loop) for loop in loops if loop}) == 1
    each_trip = all(loops) and (are_alike or all(loop and _holds(loop, *_TRANSFERS) for loop in loops))
    # Where every core loops, but one has accesses before or after its loop too, that one locks each access.
    piecemeal = not all(loops) and all(any(_outermost_loop((op,)) for op in ops) for ops in groups)
    sections = []
    for (own, cores), loop in zip(groups.items(), loops, strict=True):
        if piecemeal and not loop:
            runs = _adjacent_runs(own)
        else:
            block = (
                loop.body if loop and (each_trip or piecemeal) else _common_block((loop,) if loop else own)
            )
            runs = [[op for op in block.ops if not set(own).isdisjoint(op.walk())]]
        sections += [Section(run[0], run[-1], tuple(cores)) for run in runs]
    return sections


def _accesses(emitter: Emitter, allocation: Op, name_of: Callable[[Op], str]) -> list[_Access]:
    """In program order. There are none to lock if a barrier orders them, or code outside the herds takes part."""
    scope, device = allocation.enclosing(*HIERARCHY, "func.func"), emitter.design.device
    assert scope is not None
    symbols, found = fresh_symbols(), list[_Access]()
    symbols.integers |= emitter.symbols.integers
    shapes: dict[Op, tuple[int, ...]] = {}
    is_ours = functools.cache(lambda value: is_memref(value) and allocation.result in buffer_origins(value))
    has_barrier = functools.cache(lambda herd: _holds(herd, "gpu.barrier"))
    for op, guards, _ in follow(scope.body.ops, symbols):
        if op.name == "air.herd":
            sizes = [n for size in op.group("sizes") if isinstance(n := symbols.integer(size), int)]
            fits = 0 < min(sizes, default=1) <= math.prod(sizes) <= device.columns * device.core_rows
            shapes[op] = tuple(sizes) if fits else (0,)
            symbols.integers.update(zip(op.body.args, (*_id_names(len(sizes)), *sizes), strict=False))
        if op.name in HIERARCHY or not any(map(is_ours, op.operands)):
            continue
        for value, _, writes in accesses(op):
            if not is_ours(value) or not may_hold(guards, {}):
                continue
            herd = op.enclosing("air.herd")
            if herd is None or has_barrier(herd):
                return []
            cores, name = where_may_hold(guards, _id_names(len(shapes[herd])), shapes[herd]), name_of(herd)
            found += (_Access(op, herd, position, (name, ids), writes) for position, ids in cores)
    return found


def _id_names(rank: int) -> tuple[str, ...]:
    return tuple(f"id{i}" for i in range(rank))


def _out_of_step(every: list[_Access]) -> bool:
    """Whether whole herds hand the buffer on, but do not run equally often, so that turns would not pair up.

    The real compiler first merges the runs of a herd into one program, and then it is program order that holds.
    """
    writers = {access.core for access in every if access.writes}
    herds = {access.herd: access.core[0] for access in every}
    roles = {(access.herd, access.core in writers) for access in every}
    if len(roles) > len(herds) or every[0].core not in writers:
        return False
    names = list(herds.values())
    turns = list(dict.fromkeys(names))
    outer = {herd: _pacing_loops(herd) for herd in herds}
    if len(turns) == 1 or (len(set(outer.values())) == 1 and names == turns * (len(names) // len(turns))):
        return False
    # Where each side has a loop of its own, they take turns trip by trip.
    common = frozenset.intersection(*outer.values())
    around = {op: _pacing_loops(op) for op in {access.op for access in every}}
    looping = [access for access in every if around[access.op] != common]
    each_loops = {access.core[0] for access in looping} == set(turns)
    streams = any(around[access.op] != outer[access.herd] for access in looping)
    return not (each_loops and (streams or len(looping) == len(every)))


def _pacing_loops(op: Op) -> frozenset[Op]:
    """The loops around an op that repeat a herd or a transfer."""
    loops = (parent for parent in op.ancestors() if parent.name in _LOOPS)
    return frozenset(loop for loop in loops if trip_count(loop) != 1 and _holds(loop, "air"))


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
        if parent.name in _COUNTED_LOOPS and all(parent in op.ancestors() for op in ops):
            found = parent
    return found


def _holds(scope: Op, *names: str) -> bool:
    """Whether a scope has an op of one of these names or dialects."""
    return any(op.name in names or op.dialect in names for op in scope.walk())


def _common_block(ops: tuple[Op, ...]) -> Block:
    blocks = (op.parent for op in (ops[0], *ops[0].ancestors()) if op.parent)
    return next(block for block in blocks if set(block.walk()).issuperset(ops))
