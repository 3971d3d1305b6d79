"""Lowers the body of each core. Its loops and its code are lowered as AIR's are; the fifos and locks are new.

A core keeps the objects of a fifo in registers, the oldest first, and turns them round at each release.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from herdsim.compiler.ir.ops import Block, Op, Value, constant_of, replace_uses, trip_count
from herdsim.compiler.ir.types import L1
from herdsim.compiler.lowering.blocks import BlockLowering
from herdsim.compiler.lowering.code_runs import ALLOCS
from herdsim.compiler.lowering.control_flow import FLOW_OPS
from herdsim.compiler.lowering.iron.explicit import lock_use, require_reach
from herdsim.compiler.lowering.iron.fabric import Fabric
from herdsim.compiler.lowering.iron.fifos import End, Fifos
from herdsim.compiler.lowering.iron.holding import Holding, follow, is_endless, uses_after_release
from herdsim.simulator.diagnostics import error
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import (
    FOREVER,
    Acquire,
    Assign,
    CountingLock,
    Herd,
    If,
    Instruction,
    LockUse,
    Loop,
    Release,
)


class _Window(NamedTuple):
    """A core's hold on one end of a fifo. `held` counts the objects, where their number is not always the same."""

    objects: tuple[str, ...]
    holding: Holding
    held: str


def adopt_outer_values(owner: Op) -> None:
    """Give a core or a sequence its own copy of each number, global and view that it takes from the device's block."""
    assert owner.parent is not None
    wanted, outer = {value for op in owner.body.walk() for value in op.operands}, list[Op]()
    for op in reversed(owner.parent.ops):
        if op.dialect != "aie" and not wanted.isdisjoint(op.results):
            outer.insert(0, op)
            wanted.update(value for inner in op.walk() for value in inner.operands)
    copies: dict[Value, Value] = {}
    owner.body.insert(0, *[op.clone(copies) for op in outer])
    replace_uses(owner.body, copies)


def _never_ends(op: Op) -> bool:
    return is_endless(op) or (op.name == "scf.while" and bool(constant_of(op.body.ops[-1].operands[0])))


class CoreLowering(BlockLowering):
    """`idle` is the lock that the core waits on when it only polls, or None if it never does.

    A trip of an endless loop that hands nothing on will be the same next time, unless the host writes to the
    tile. The device spins through such trips. Here the core sleeps until the next write.
    """

    def __init__(self, fabric: Fabric, fifos: Fifos, core: Op, name: str) -> None:
        super().__init__(fabric.design, core)
        self.fabric, self.fifos, self.core = fabric, fifos, core
        self.tile = fabric.placement[core.operands[0]]
        self.herd = Herd(name, (), (), [], core.location, cores=(self.tile,))
        self.windows: dict[End, _Window] = {}
        self.idle: int | None = None
        self._progress = self.design.register("v")
        self.handlers |= {
            "aie.objectfifo.acquire": self._acquire,
            "aie.objectfifo.release": self._release,
            "aie.objectfifo.subview.access": self._access,
            "aie.use_lock": self._use_lock,
            **dict.fromkeys(("aie.buffer", "aie.lock"), lambda declared: None),
        }

    def is_sequenced(self, op: Op) -> bool:
        return op.dialect in ("aie", "aiex") or _never_ends(op)

    def lower(self) -> Herd:
        emitter, core = self.emitter, self.core
        if "elf_file" in core.attributes:
            raise error("unsupported", "a core that runs a given ELF file is not modelled", core.location)
        emitter.herd, emitter.on_device = self.herd, True
        emitter.link_with = core.attr("link_with") or "".join(core.attr("link_files", ())[:1])
        adopt_outer_values(core)
        for op in core.body.walk():
            self._prepare(op)
        with emitter.into(self.herd.body):
            if any(_never_ends(op) and not self._always_advances(op) for op in core.body.walk()):
                self.idle = self.fabric.lock(CountingLock("a write by the host", self.tile, 0, core.location))
                emitter.emit(Assign((self._progress,), (0,)))
            for ends in self.fifos.ends.values():
                for end in ends:
                    if end.accesses and end.tile == self.tile:
                        self._open(end)
            self.block(core.body)
        return self.herd

    def _prepare(self, op: Op) -> None:
        """IRON's memrefs name no level. What a core allocates is in its L1, and what it is given has to be in reach."""
        if op.name in ALLOCS:
            op.result.type = replace(op.result.type, space=L1)
        elif op.name == "aie.event":
            op.detach()
        for value in op.operands:
            if (view := self.fabric.views.get(value)) is not None:
                name = self.design.buffers[view.buffers[0]].name
                require_reach(self.fabric, op, self.tile, name, self.fabric.tile_of(view))
                self.symbols.views[value] = view

    def _always_advances(self, op: Op) -> bool:
        """Whether an op is certain to hand something on, or to take something, each time that it runs."""
        if op.name == "aie.objectfifo.release":
            return self.fifos.end_of(op).core_locks()[1] is not None
        if op.name == "aie.use_lock":
            return bool(op.attr("action") != "Acquire")
        if trip_count(op) or _never_ends(op):
            inside = (inner for block in op.blocks for inner in block.ops)
            return any(_never_ends(inner) or self._always_advances(inner) for inner in inside)
        return op.name == "scf.if" and all(any(map(self._always_advances, arm.ops)) for arm in op.blocks)

    def op(self, op: Op) -> None:
        if not _never_ends(op):
            return super().op(op)
        lowered: list[Instruction] = []
        with self.emitter.into(lowered):
            FLOW_OPS[op.name](
                self.emitter, op, self.block if self._always_advances(op) else self._polling_trip
            )
        for instruction in lowered:
            if isinstance(instruction, Loop):
                instruction.upper = FOREVER
            self.emitter.emit(instruction)
        return None

    def _polling_trip(self, block: Block) -> Sequence[Value]:
        yielded = self.block(block)
        assert block.parent is not None and self.idle is not None
        if block is block.parent.blocks[-1]:
            sleep = Acquire((LockUse(None, self.idle),), 1, block.parent.location)
            self.emitter.emit(If(self._progress, [], [sleep], block.parent.location))
            self.emitter.emit(Assign((self._progress,), (0,)))
        return yielded

    def _advanced(self) -> None:
        if self.idle is not None:
            self.emitter.emit(Assign((self._progress,), (1,)))

    def _open(self, end: End) -> None:
        assert end.pool is not None
        holding, buffers = follow(end, self.core), tuple(view.register for view in end.pool.objects)
        if end.core_locks()[0] is not None:
            for warning in uses_after_release(end, holding):
                self.design.report(warning)
        objects = tuple(self.design.register("c") for _ in buffers) if buffers[1:] else buffers
        held = "" if holding.is_fixed else self.design.register("v")
        self.windows[end] = _Window(objects, holding, held)
        self._assign({**dict(zip(objects, buffers, strict=True)), held: 0})

    def _assign(self, moves: dict[str, Expr]) -> None:
        moves = {register: value for register, value in moves.items() if register and register != value}
        if moves:
            self.emitter.emit(Assign(tuple(moves), tuple(moves.values())))

    def _acquire(self, op: Op) -> None:
        end, size = self.fifos.end_of(op), op.attr("size")
        (_, holding, held), (lock, _) = self.windows[end], end.core_locks()
        assert end.pool is not None
        more = ex.apply("max", ex.sub(size, held or max(holding.before[op], default=0)), 0)
        if lock is not None and more != 0:
            self.emitter.emit(Acquire((LockUse(None, lock),), ex.mul(more, end.pool.repeats), op.location))
        self._assign({held: ex.apply("max", held or 0, size)})

    def _release(self, op: Op) -> None:
        end, size = self.fifos.end_of(op), op.attr("size")
        (objects, _, held), (_, lock) = self.windows[end], end.core_locks()
        assert end.pool is not None
        if lock is not None:
            self.emitter.emit(Release((LockUse(None, lock),), size * end.pool.repeats, op.location))
            self._advanced()
        turned = {register: objects[(i + size) % len(objects)] for i, register in enumerate(objects)}
        self._assign({**turned, held: ex.sub(held or 0, size)})

    def _access(self, op: Op) -> None:
        acquire = op.operands[0].op
        assert acquire is not None
        end = self.fifos.end_of(acquire)
        assert end.pool is not None
        if (op.result.type.shape, op.result.type.element) != (end.type.shape, end.type.element):
            message = f"the objects of {end.name} are {end.type}, and this takes one as {op.result.type}"
            raise error("invalid", message, op.location)
        objects, view = self.windows[end].objects, end.pool.objects[0]
        if objects[1:]:
            numbers = tuple(each.buffers[0] for each in end.pool.objects)
            view = view._replace(register=self.design.register("c"), buffers=numbers)
            self._assign({view.register: objects[op.attr("index") % len(objects)]})
        self.symbols.views[op.result] = view

    def _use_lock(self, op: Op) -> None:
        count = self.symbols.integer((*op.operands[1:], op.attr("value", 1))[0])
        self.emitter.emit(lock_use(self.fabric, op, self.tile, count))
        if self._always_advances(op):
            self._advanced()
