"""Lowers the runtime sequence: the host's transfers, its waits, and what it writes to the tiles.

As in mlir-aie, its loops are unrolled, so that it is known which descriptor each task takes and which task each
wait is for. A wait takes the next token of a channel, whichever task it names.
"""

from collections import deque
from collections.abc import Sequence

from herdsim.compiler.ir.attributes import Number
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import I32, MemRefType
from herdsim.compiler.lowering import control_flow
from herdsim.compiler.lowering.blocks import BlockLowering
from herdsim.compiler.lowering.iron.cores import adopt_outer_values
from herdsim.compiler.lowering.iron.explicit import chain_from, port_of
from herdsim.compiler.lowering.iron.fabric import MOST_IN_A_LOCK, Fabric
from herdsim.compiler.lowering.iron.patterns import executions, memcpy_pattern, task_pattern
from herdsim.compiler.lowering.iron.shims import Descriptors, HostTask
from herdsim.compiler.lowering.symbols import loop_bounds
from herdsim.compiler.lowering.unread import never_runs
from herdsim.simulator.diagnostics import Related, error
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import LockUse, Port, Release, Transfer, View, Wait

_MOST_UNROLLED = 200_000
# Far from any index that a sequence computes, so that a number is not mistaken for a task.
_FIRST_TASK = 1 << 60
_WRITES = ("aiex.npu.rtp_write", "aiex.set_lock", "arith.constant")


class SequenceLowering(BlockLowering):
    """A task is known by its number in `tasks`, so that loops can carry one like any other integer."""

    def __init__(self, fabric: Fabric, sequence: Op, idle: Sequence[int]) -> None:
        adopt_outer_values(sequence)
        super().__init__(fabric.design, sequence)
        self.fabric, self.sequence = fabric, sequence
        self.descriptors = Descriptors(fabric.device)
        self.tasks: list[HostTask] = []
        self.parameters: dict[int, None] = {}
        self._tokens: dict[Port, deque[str]] = {}
        self._latest: dict[Port, Transfer] = {}
        self._idle = tuple(LockUse(None, lock) for lock in idle)
        self._last_write: Op | None = None
        self._trips = 0
        self.handlers |= {
            "aiex.dma_configure_task": self._configure,
            "aiex.dma_configure_task_for": self._configure,
            "aiex.dma_start_task": lambda op: self._start(self._task(op), op),
            "aiex.dma_await_task": self._await,
            "aiex.dma_free_task": lambda op: self.descriptors.free(self._task(op), op),
            "aiex.npu.dma_memcpy_nd": self._memcpy,
            "aiex.npu.dma_wait": lambda op: self._wait(self._named(op, "symbol"), op),
            "aiex.npu.sync": self._sync,
            "aiex.npu.rtp_write": self._write,
            "aiex.set_lock": self._set_lock,
        }

    def is_sequenced(self, op: Op) -> bool:
        """No core runs a sequence, so it can hold no code but arithmetic on its own integers."""
        return True

    def lower(self) -> None:
        """The sequence has no terminator, so its last op is lowered like the others."""
        body, location = self.sequence.body, self.sequence.location
        self.design.program.arguments = tuple(
            self.argument(i, arg, location) for i, arg in enumerate(body.args)
        )
        for op in body.ops:
            self.op(op)
        self._wake_pollers()
        self.emitter.flush()

    def op(self, op: Op) -> None:
        if op.name not in _WRITES:
            self._wake_pollers()
        if op.name not in control_flow.FLOW_OPS:
            super().op(op)
        elif not self._unroll(op):
            decided = op.name == "scf.if" and isinstance(self.symbols.integer(op.operands[0]), int)
            control_flow.FLOW_OPS[op.name](self.emitter, op, self.block if decided else self._whole_block)

    def _unroll(self, loop: Op) -> bool:
        if loop.name != "scf.for":
            return False
        ((lower, upper, step),) = loop_bounds(loop, self.symbols.integer)
        if not (isinstance(lower, int) and isinstance(upper, int) and isinstance(step, int) and step > 0):
            return False
        self._trips += max(0, (upper - lower) // step)
        if self._trips > _MOST_UNROLLED:
            message = f"the loops of the runtime sequence make more than {_MOST_UNROLLED:,} trips"
            raise error("limit", message, loop.location, hint="move more with each task")
        if lower >= upper:
            never_runs(loop.body)
        variable, *arguments = loop.body.args
        carried: Sequence[Value] = loop.operands[3:]
        for self.symbols.integers[variable] in range(lower, upper, step):
            control_flow.alias(self.emitter, arguments, carried)
            carried = self.block(loop.body)
        control_flow.alias(self.emitter, loop.results, carried)
        return True

    def _whole_block(self, block: Block) -> Sequence[Value]:
        """A block that runs as often as a dispatch's arguments say has to take all the tokens that it asks for."""
        before = {port: list(tokens) for port, tokens in self._tokens.items() if tokens}
        latest = dict(self._latest)
        yielded = self.block(block)
        self._latest = latest
        self._wake_pollers()
        if before != {port: list(tokens) for port, tokens in self._tokens.items() if tokens}:
            assert block.parent is not None
            message = f"a task that is awaited across the edge of this {block.parent.name} is not modelled"
            hint = "give it constant bounds, or wait inside it for each task that it starts"
            raise error("unsupported", message, block.parent.location, hint=hint)
        return yielded

    def _named(self, op: Op, attribute: str) -> Port:
        name = op.attr(attribute)
        if name not in self.fabric.shims:
            hint = f"the fifos with an end at a shim are {', '.join(self.fabric.shims) or 'none'}"
            raise error(
                "invalid", f"{op.name} names @{name}, which has no end at a shim", op.location, hint=hint
            )
        return self.fabric.shims[name]

    def _task(self, op: Op) -> HostTask:
        number = self.symbols.integer(op.operands[0])
        if not isinstance(number, int):
            message = f"{op.name} of a task that is known only at run time is not modelled"
            raise error("unsupported", message, op.location)
        if number - _FIRST_TASK not in range(len(self.tasks)):
            raise error("invalid", f"{op.name} needs a task that has been configured", op.location)
        return self.tasks[number - _FIRST_TASK]

    def _host_view(self, op: Op) -> View:
        view = self.symbols.views.get(op.operands[0])
        if view is None or self.design.level(view) != "L3":
            raise error("invalid", "a shim can move only the arguments of the runtime sequence", op.location)
        return view

    def _header(self, *ops: Op, name: str = "") -> int | None:
        return next((op.attr("packet")[1] for op in ops if op.attr("packet")), self.fabric.headers.get(name))

    def _configure(self, op: Op) -> None:
        repeats: Sequence[Value | int] = op.operands
        if "alloc" in op.attributes:
            port = self._named(op, "alloc")
        else:
            tile, *repeats = op.operands
            port = port_of(
                self.fabric, self.fabric.placement[tile], op.attr("direction"), op.attr("channel"), op
            )
        blocks, cycle = chain_from(op.body)
        if self.fabric.device.kind_of(port.tile) != "shim" or cycle:
            what = "whose descriptors form a cycle" if cycle else "for the DMA of a memtile or a core"
            raise error("unsupported", f"a task {what} is not modelled", op.location)
        descriptors = []
        for inner in (inner for block in blocks for inner in block.ops if not inner.is_terminator):
            if inner.name == "aie.dma_bd":
                descriptors.append(inner)
            else:
                self.op(inner)
        if not descriptors:
            raise error("invalid", "a task needs at least one aie.dma_bd", op.location)
        runs = ex.add(self.symbols.integer((*repeats, op.attr("repeat_count", 0))[0]), 1)
        patterns = [
            task_pattern(self.fabric, bd, self._host_view(bd), self.symbols.integer) for bd in descriptors
        ]
        headers = [self._header(bd, op, name=op.attr("alloc", "")) for bd in descriptors]
        steps = list(executions(self.fabric.device, op, patterns, headers, runs))
        task = HostTask(port, steps, bool(op.attr("issue_token")), op.location)
        self.descriptors.take(task, [bd.attr("bd_id") for bd in descriptors])
        self.symbols.integers[op.result] = _FIRST_TASK + len(self.tasks)
        self.tasks.append(task)

    def _memcpy(self, op: Op) -> None:
        port = self._named(op, "metadata")
        pattern = memcpy_pattern(self.fabric, op, self._host_view(op), self.symbols.integer)
        header = self._header(op, name=op.attr("metadata"))
        steps = list(executions(self.fabric.device, op, [pattern], [header], pattern.iteration[0]))
        task = HostTask(port, steps, port.direction == "S2MM" or bool(op.attr("issue_token")), op.location)
        self.descriptors.overwrite(task, op.attr("id"))
        self.tasks.append(task)
        self._start(task, op)

    def _start(self, task: HostTask, op: Op) -> None:
        tokens = []
        for step in task.steps:
            transfer = self.fabric.transfer(task.port, step)
            transfer.token, transfer.is_async, transfer.ahead = self.design.register("t"), True, True
            # A stream keeps its own order. Packets for other receivers take their turn on the same channel.
            earlier = self._latest.get(task.port, transfer)
            transfer.after = (earlier.token,) if earlier.channel != transfer.channel else ()
            self._latest[task.port] = transfer
            self.emitter.emit(transfer)
            tokens.append(transfer.token)
        self.descriptors.started(task, tokens[0], tokens[-1])
        if task.issues_token:
            self._tokens.setdefault(task.port, deque()).append(tokens[-1])

    def _await(self, op: Op) -> None:
        task = self._task(op)
        if not task.issues_token:
            related = [Related(task.location, "it is configured here")]
            message = "this waits for a task that issues no token"
            raise error("invalid", message, op.location, related=related, hint="give it issue_token=True")
        self._wait(task.port, op)
        self.descriptors.free(task, op)

    def _sync(self, op: Op) -> None:
        first = op.attr("column"), op.attr("row")
        columns, rows = (
            range(at, at + op.attr(n, 1)) for at, n in zip(first, ("column_num", "row_num"), strict=True)
        )
        for tile in ((column, row) for column in columns for row in rows):
            self._wait(Port(tile, "MM2S" if op.attr("direction") else "S2MM", op.attr("channel")), op)

    def _wait(self, port: Port, op: Op) -> None:
        if not self._tokens.get(port):
            name = self.fabric.users.get(port, (f"{port} of tile {port.tile}",))[0]
            message = f"this waits for a token from {name}, and no task that issues one is outstanding there"
            hint = "wait once for each such task; one that sends to the array needs issue_token=True"
            raise error("deadlock", message, op.location, hint=hint)
        token = self._tokens[port].popleft()
        self.emitter.emit(Wait((token,), op.location))
        self.descriptors.ended(port, token)

    def _write(self, op: Op) -> None:
        """The host stores one 32-bit word, whatever the buffer's elements are."""
        name, index = op.attr("buffer"), op.attr("index")
        if name not in self.fabric.named:
            raise error("invalid", f"{op.name} names @{name}, but there is no such buffer", op.location)
        view = self.fabric.named[name]
        if (words := self.design.buffers[view.buffers[0]].size_bytes // 4) <= index:
            message = f"this writes word {index} of {name}, which has {words}"
            raise error("out-of-bounds", message, op.location)
        word = Block([MemRefType((), I32)]).args[0]
        self.symbols.views[word] = view._replace(dtype="i32", start_bytes=4 * index, sizes=(), strides=())
        number = Number(ex.wrap(op.attr("value", 0), 32), I32)
        value = (*op.operands, Op("arith.constant", (), [I32], {"value": number}).result)[0]
        if value.type != I32:
            raise error("invalid", f"{op.name} writes an i32, and is given {value.type}", op.location)
        self.emitter.defer(Op("memref.store", [value, word], location=op.location))
        self.emitter.flush()
        self.parameters[view.buffers[0]] = None
        self._last_write = op

    def _set_lock(self, op: Op) -> None:
        if op.attr("value") > MOST_IN_A_LOCK:
            message = f"a lock counts to {MOST_IN_A_LOCK}, and this sets one to {op.attr('value')}"
            raise error("invalid", message, op.location)
        lock = LockUse(None, self.fabric.locks[op.operands[0]])
        self.emitter.emit(Release((lock,), op.attr("value"), op.location, exact=True))
        self._last_write = op

    def _wake_pollers(self) -> None:
        """After a row of writes, the cores that sleep in place of polling look again."""
        if self._last_write is not None and self._idle:
            self.emitter.emit(Release(self._idle, 1, self._last_write.location, exact=True))
        self._last_write = None
