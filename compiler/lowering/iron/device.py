"""Lowers an `aie.device` to one resident configuration: what is loaded, and then the runtime sequence."""

from collections.abc import Collection, Iterator

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import I8, MemRefType
from herdsim.compiler.lowering.control_flow import complete_carried_views
from herdsim.compiler.lowering.iron.array import chosen_device, family_and_columns, title
from herdsim.compiler.lowering.iron.cores import CoreLowering
from herdsim.compiler.lowering.iron.explicit import is_plumbing, lower_explicit
from herdsim.compiler.lowering.iron.fabric import Fabric
from herdsim.compiler.lowering.iron.fifos import Fifos
from herdsim.compiler.lowering.iron.fit import check_fit
from herdsim.compiler.lowering.iron.placement import place_tiles
from herdsim.compiler.lowering.iron.sequence import SequenceLowering
from herdsim.compiler.lowering.iron.totals import partial_objects
from herdsim.compiler.lowering.unread import attributes_read
from herdsim.compiler.mapping.design import Design, written_by
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError, Related, error
from herdsim.simulator.program.fifos import IronDesign, ParameterRead
from herdsim.simulator.program.model import Alloc, Compute, Configuration, Instruction, Load, walk
from herdsim.simulator.program.ranges import bounds, every_byte

_DECLARATIONS = frozenset(
    "tile logical_tile buffer lock core mem memtile_dma flow packet_flow cascade_flow shim_dma_allocation "  # noqa: SIM905
    "objectfifo objectfifo.link objectfifo.allocate runtime_sequence end".split()
)


def lower_device(design: Design, module: Op, name: str | None) -> None:
    """Fill in an empty design from the device, or the runtime sequence, called `name`. This changes the module.

    An error carries the warnings that were found before it.
    """
    try:
        device_op = chosen_device(module, name)
        for flow in list(filter(is_plumbing, device_op.body.ops)):
            flow.detach()
        sequence = _sequence(device_op.body.ops, name)
        parts = (op for op in device_op.body.ops if op.dialect == "aie")
        used = [op for op in parts if op is sequence or op.name != "aie.runtime_sequence"]
        with attributes_read([inner for op in used for inner in op.walk()], design.diagnostics):
            _lower(design, device_op, sequence)
    except HerdsimError as problem:
        raise type(problem)(*problem.diagnostics, *design.diagnostics) from None


def _lower(design: Design, device_op: Op, sequence: Op | None) -> None:
    program, ops = design.program, device_op.body.ops
    program.name, program.location = device_op.attr("sym_name", "main"), device_op.location
    for op in ops:
        if (
            op.dialect not in ("arith", "func", "memref")
            and op.name.removeprefix("aie.") not in _DECLARATIONS
        ):
            raise error("unsupported", f"{op.name} in an aie.device is not modelled", op.location)
    design.columns = min(design.columns, family_and_columns(device_op)[1] or design.columns)
    fabric = Fabric(design, place_tiles(device_op, design.device, design.columns))
    cores = _cores(fabric, [op for op in ops if op.name == "aie.core"])
    _reserve_stacks(fabric, cores)
    lower_explicit(fabric, ops)
    fifos = Fifos(fabric, ops)
    check_fit(fabric)

    loaded: list[Instruction] = [
        Alloc(buffer.register, number) for number, buffer in enumerate(design.buffers)
    ]
    names = _worker_names(cores)
    lowerings = [CoreLowering(fabric, fifos, core, names[tile]) for tile, core in cores.items()]
    loaded += [*(lowering.lower() for lowering in lowerings), *fabric.rings]
    idle = tuple(lowering.idle for lowering in lowerings if lowering.idle is not None)
    program.iron = IronDesign(fifos.described(names), idle=idle)

    if sequence is not None:
        host = SequenceLowering(fabric, sequence, idle)
        host.lower()
        program.name, program.location = sequence.attr("sym_name", program.name), sequence.location
        reads = tuple(_parameter_reads(design, host.parameters))
        program.iron = program.iron._replace(reuses=tuple(host.descriptors.reuses), parameters=reads)
    for warning in partial_objects(program.iron.fifos, program.body):
        design.report(warning)
    configuration = Configuration([Load(loaded, device_op.location), *program.body], device_op.location)
    program.body[:] = [configuration]
    complete_carried_views(design)
    configuration.written = tuple(sorted(written_by(walk(configuration.body))))


def _cores(fabric: Fabric, ops: list[Op]) -> dict[Tile, Op]:
    cores: dict[Tile, Op] = {}
    for op in ops:
        tile = fabric.placement[op.operands[0]]
        if fabric.device.kind_of(tile) != "core":
            raise error("invalid", f"{title(fabric.device, tile)} has no core to run this", op.location)
        if cores.setdefault(tile, op) is not op:
            related = [Related(cores[tile].location, "this is the other")]
            raise error(
                "does-not-fit", f"two workers are placed on core {tile}", op.location, related=related
            )
    return cores


def _reserve_stacks(fabric: Fabric, cores: dict[Tile, Op]) -> None:
    """A Program has one size of stack, so a core that asks for more than the least gets a buffer for the rest."""
    program = fabric.design.program
    sizes = {tile: core.attr("stack_size", program.stack_bytes) for tile, core in cores.items()}
    program.stack_bytes = min(sizes.values(), default=0)
    for tile, size in sizes.items():
        if size > program.stack_bytes:
            more = MemRefType((size - program.stack_bytes,), I8)
            fabric.buffer("more stack", more, tile, cores[tile].location)


def _worker_names(cores: dict[Tile, Op]) -> dict[Tile, str]:
    """A core goes by what the source calls it, with its tile if that name is not its alone."""
    given = {
        tile: core.result.name if core.result.name.strip("_0123456789") else ""
        for tile, core in cores.items()
    }
    taken = list(given.values())
    return {
        tile: name if name and taken.count(name) == 1 else f"{name or 'core'} {tile}"
        for tile, name in given.items()
    }


def _sequence(ops: list[Op], name: str | None) -> Op | None:
    every = [op for op in ops if op.name == "aie.runtime_sequence"]
    named = [op for op in every if op.attr("sym_name", "sequence") == name] or every
    if named[1:]:
        hint = "choose one with --function: " + ", ".join(op.attr("sym_name", "sequence") for op in every)
        raise error("input", "the device has several runtime sequences", named[1].location, hint=hint)
    return named[0] if named else None


def _parameter_reads(design: Design, written: Collection[int]) -> Iterator[ParameterRead]:
    """The reads of what the host writes, in code that hands results on. Where no index is known, it is all read."""
    for code, touches in design.touches.items():
        for touch in touches if isinstance(code, Compute) and code.results else ():
            if touch.reads and (number := touch.view.buffers[0]) in written:
                low, high = bounds(*every_byte(touch.view, {})) or (0, design.buffers[number].size_bytes - 1)
                yield ParameterRead(code.results[0], number, low, high + 1)  # type: ignore[union-attr]
