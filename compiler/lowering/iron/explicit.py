"""Lowers what a design states itself: buffers, locks, flows, and the descriptors of its tiles' DMAs."""

from collections.abc import Iterator, Sequence

from herdsim.compiler.ir.ops import Block, Op, Value, constant_of
from herdsim.compiler.lowering.iron.array import reaches, title
from herdsim.compiler.lowering.iron.fabric import Direction, Fabric, Step, Task
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import Related, error
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import FOREVER, Acquire, CountingLock, LockUse, Port, Release

# Flows from these ports carry the trace and the completion tokens.
_NO_DATA = ("Trace", "TileControl", "Ctrl")
_DMA_KINDS = {"aie.mem": "core", "aie.memtile_dma": "memtile"}


def lower_explicit(fabric: Fabric, ops: Sequence[Op]) -> None:
    for op in (inner for outer in ops for inner in outer.walk()):
        if op.name in _DECLARATIONS:
            _DECLARATIONS[op.name](fabric, op)
    _flows(fabric, [op for op in ops if op.name == "aie.flow"])
    _packet_flows(fabric, [op for op in ops if op.name == "aie.packet_flow"])
    queues: dict[Port, list[tuple[Op, list[Task]]]] = {}
    for op in ops:
        if op.name in _DMA_KINDS:
            for port, start, tasks in _started(fabric, op):
                queues.setdefault(port, []).append((start, tasks))
    for port, queue in queues.items():
        tasks = [task for _, each in queue for task in each if task.steps]
        if tasks:
            name, descriptors = (
                f"{port} of {title(fabric.device, port.tile)}",
                sum(len(t.steps) for t in tasks),
            )
            fabric.ring(name, port, tasks, queue[0][0].location, descriptors)


def _buffer(fabric: Fabric, op: Op) -> None:
    name = op.attr("sym_name") or op.result.name or f"buffer at line {op.location.line}"
    tile, initial = fabric.placement[op.operands[0]], op.attr("initial_value", ())
    fabric.views[op.result] = fabric.named[name] = fabric.buffer(
        name, op.result.type, tile, op.location, initial
    )


def _lock(fabric: Fabric, op: Op) -> None:
    if fabric.device.architecture == "aie1":
        message = f"the binary locks of {fabric.device.name} are not modelled"
        raise error("unsupported", message, op.location, hint="use object fifos")
    name = op.attr("sym_name") or op.result.name or f"the lock at line {op.location.line}"
    tile, initial = fabric.placement[op.operands[0]], op.attr("init", 0)
    fabric.locks[op.result] = fabric.lock(CountingLock(name, tile, initial, op.location, initial > 0))


def _allocation(fabric: Fabric, op: Op) -> None:
    if op.attr("plio"):
        raise error("unsupported", "a shim channel to the programmable logic is not modelled", op.location)
    name, tile = op.attr("sym_name"), fabric.placement[op.operands[0]] if op.operands else (op.attr("col"), 0)
    fabric.shims[name] = port = port_of(fabric, tile, op.attr("channel_dir"), op.attr("channel_index"), op)
    fabric.users[port] = name, op.location
    if header := op.attr("packet"):
        fabric.headers[name] = header[1]


def _cascade(fabric: Fabric, op: Op) -> None:
    raise error("unsupported", "a cascade between the kernels of two cores is not modelled", op.location)


_DECLARATIONS = {
    "aie.buffer": _buffer,
    "aie.lock": _lock,
    "aie.shim_dma_allocation": _allocation,
    "aie.cascade_flow": _cascade,
}


def port_of(fabric: Fabric, tile: Tile, direction: Direction, number: int, user: Op) -> Port:
    """A DMA channel that an op names. No fifo may then take it."""
    device = fabric.device
    available = device.limits(device.kind_of(tile)).channels if 0 <= tile[0] < fabric.design.columns else 0
    if not 0 <= number < available:
        message = f"{title(device, tile)} has no channel {direction} {number}: it has {available} each way"
        raise error("channel-limit", message, user.location)
    port = Port(tile, direction, number)
    fabric.users.setdefault(port, (f"the flow at line {user.location.line}", user.location))
    return port


def _end(fabric: Fabric, op: Op, tile: Value, direction: Direction, prefix: str = "") -> Port:
    bundle = op.attr(f"{prefix}bundle")
    if bundle != "DMA":
        raise error("unsupported", f"a flow that ends at the port {bundle} is not modelled", op.location)
    return port_of(fabric, fabric.placement[tile], direction, op.attr(f"{prefix}channel"), op)


def _label(fabric: Fabric, source: Port, targets: Sequence[Port]) -> str:
    """A stream goes by the name that the runtime sequence has for it, if there is one."""
    names = (name for name, port in fabric.shims.items() if port in (source, *targets))
    return next(names, f"{source.tile} -> {', '.join(str(port.tile) for port in targets)}")


def is_plumbing(flow: Op) -> bool:
    """Whether an op is a flow that carries none of the design's data."""
    sources = [op.attr("bundle") for op in flow.walk() if op.name == "aie.packet_source"]
    return any(bundle in _NO_DATA for bundle in sources or [flow.attr("source_bundle")])


def _flows(fabric: Fabric, flows: list[Op]) -> None:
    fans: dict[Port, list[Port]] = {}
    feeders: dict[Port, Op] = {}
    for op in flows:
        source = _end(fabric, op, op.operands[0], "MM2S", "source_")
        target = _end(fabric, op, op.operands[1], "S2MM", "dest_")
        if feeders.setdefault(target, op) is not op:
            message = f"two flows end at {target} of {title(fabric.device, target.tile)}"
            related = [Related(feeders[target].location, "this is the other")]
            raise error("invalid", message, op.location, related=related, hint="use packet flows")
        fans.setdefault(source, []).append(target)
    for source, targets in fans.items():
        fabric.connect(_label(fabric, source, targets), [(source, None)], targets)


def _packet_flows(fabric: Fabric, flows: list[Op]) -> None:
    """All the packets for the same receivers make one stream, whoever sends them."""
    routes: dict[tuple[Port, int | None], set[Port]] = {}
    places: dict[Port, Op] = {}
    for op in flows:
        ends = [end for end in op.body.ops if end.operands]
        if op.attr("keep_pkt_header"):
            raise error("unsupported", "a packet flow that keeps its headers is not modelled", op.location)
        targets = {
            _end(fabric, end, end.operands[0], "S2MM") for end in ends if end.name == "aie.packet_dest"
        }
        places |= dict.fromkeys(targets, op)
        for end in ends:
            if end.name == "aie.packet_source":
                source = _end(fabric, end, end.operands[0], "MM2S")
                routes.setdefault((source, op.attr("ID")), set()).update(targets)
    streams: dict[tuple[Port, ...], list[tuple[Port, int | None]]] = {}
    for sender, targets in routes.items():
        streams.setdefault(tuple(sorted(targets)), []).append(sender)
    for receivers, senders in streams.items():
        for port in receivers:
            if any(port in others for others in streams if others != receivers):
                message = (
                    "a channel that gets some packets alone and others with further receivers is not modelled"
                )
                raise error("unsupported", message, places[port].location)
        fabric.connect(_label(fabric, senders[0][0], receivers), senders, receivers, "packet")


def chain_from(block: Block) -> tuple[list[Block], list[Block]]:
    """The blocks of descriptors that are run once, and those of the cycle that they lead into, if any."""
    blocks: list[Block] = []
    while block not in blocks:
        blocks.append(block)
        if not block.ops or block.ops[-1].name != "aie.next_bd":
            return blocks, []
        block = block.ops[-1].successors[0]
    return blocks[: blocks.index(block)], blocks[blocks.index(block) :]


def _started(fabric: Fabric, dma: Op) -> Iterator[tuple[Port, Op, list[Task]]]:
    """Each start of a channel, with the tasks that it queues."""
    tile = fabric.placement[dma.operands[0]]
    if fabric.device.kind_of(tile) != _DMA_KINDS[dma.name]:
        message = f"{dma.name} is for a {_DMA_KINDS[dma.name]}, and this is {title(fabric.device, tile)}"
        raise error("invalid", message, dma.location)
    for start in (op for block in dma.blocks for op in block.ops if op.name in ("aie.dma_start", "aie.dma")):
        port = port_of(fabric, tile, start.attr("channel_dir"), start.attr("channel_index"), start)
        if start.name == "aie.dma_start":
            once, cycle = chain_from(start.successors[0])
        else:
            once, cycle = ([], start.blocks) if start.attr("loop", True) else (start.blocks, [])
        trips = 1 if cycle else start.attr("repeat_count", 0) + 1
        steps = (
            [step for block in blocks for step in _steps(fabric, tile, block, start.attr("pad_value", 0))]
            for blocks in (once, cycle)
        )
        yield port, start, [Task(*task) for task in zip(steps, (trips, FOREVER), strict=True)]


def lock_use(fabric: Fabric, op: Op, tile: Tile, count: Expr) -> Acquire | Release:
    """What `aie.use_lock` does on a core, or in a descriptor, of `tile`."""
    number = fabric.locks[op.operands[0]]
    lock = fabric.design.program.locks[number]
    require_reach(fabric, op, tile, lock.name, lock.tile)
    if op.attr("blocking") == "NonBlocking" or not op.attr("acq_en", True):
        raise error("unsupported", "an acquire that does not wait is not modelled", op.location)
    if op.attr("action") == "Release":
        return Release((LockUse(None, number),), count, op.location)
    return Acquire((LockUse(None, number),), count, op.location, exact=op.attr("action") == "Acquire")


def require_reach(fabric: Fabric, op: Op, user: Tile, name: str, owner: Tile) -> None:
    if not reaches(fabric.device, user, owner):
        message = (
            f"{title(fabric.device, user)} cannot reach {name}, which is on {title(fabric.device, owner)}"
        )
        hint = "a core reaches its own memory and that to its north, south and west; send the data by a fifo"
        raise error("invalid", message, op.location, hint=hint * (fabric.device.kind_of(user) == "core"))


def refuse_descriptor_modes(op: Op) -> None:
    for name in ("iteration", "offset_parameter"):
        if name in op.attributes:
            raise error("unsupported", f"{op.name} with the attribute {name} is not modelled", op.location)


def _constant(op: Op, number: Value | int) -> int:
    known = constant_of(number)
    if known is None:
        raise error("invalid", f"{op.name} needs constants where it sets up a tile's DMA", op.location)
    return int(known)


def _steps(fabric: Fabric, tile: Tile, block: Block, pad_value: int) -> Iterator[Step]:
    """The descriptor in a block, if there is one. It takes its lock first and gives its lock last, in any order."""
    uses, descriptors, packet = [], [], None
    for op in block.ops:
        if op.name == "aie.use_lock":
            uses.append(lock_use(fabric, op, tile, _constant(op, (*op.operands[1:], op.attr("value", 1))[0])))
        elif op.name == "aie.dma_bd":
            descriptors.append(op)
        elif op.name == "aie.dma_bd_packet":
            packet = op.attr("packet_id")
        elif op.name not in ("arith.constant", *_DECLARATIONS) and not op.is_terminator:
            raise error("unsupported", f"{op.name} among a DMA's descriptors is not modelled", op.location)
    for op in descriptors[1:]:
        raise error(
            "invalid", "a block can hold only one aie.dma_bd", op.location, hint="chain with aie.next_bd"
        )
    for op in descriptors:
        refuse_descriptor_modes(op)
        view = fabric.views.get(op.operands[0])
        if view is None:
            raise error("invalid", "a tile's descriptor needs the result of aie.buffer", op.location)
        require_reach(fabric, op, tile, fabric.design.buffers[view.buffers[0]].name, fabric.tile_of(view))
        offset, length, sizes, strides = (
            [_constant(op, entry) for entry in op.mixed(name)]
            for name in ("offset", "len", "sizes", "strides")
        )
        view, padding = fabric.walk(
            view,
            tile,
            sum(offset),
            length[0] if length else op.operands[0].type.size,
            tuple(zip(sizes, strides, strict=True)),
            op.attr("pad_dimensions", ()),
            op.location,
        )
        before = tuple(use for use in uses if isinstance(use, Acquire))
        after = tuple(use for use in uses if isinstance(use, Release))
        yield Step(view, op.location, before, after, padding, op.attr("packet", (0, packet))[1], pad_value)
