"""The way from a module to a Program."""

from collections.abc import Collection
from typing import NamedTuple

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.verifier import verify
from herdsim.compiler.lowering.air.instructions import dissolve_boundaries, lower_function
from herdsim.compiler.mapping.balance import check_balance
from herdsim.compiler.mapping.broadcast import broadcast_reads
from herdsim.compiler.mapping.configurations import form_configurations
from herdsim.compiler.mapping.connections import connect
from herdsim.compiler.mapping.descriptors import assign_descriptors
from herdsim.compiler.mapping.design import Design
from herdsim.compiler.mapping.double_buffer import double_buffer
from herdsim.compiler.mapping.edge_tiles import check_edge_tiles
from herdsim.compiler.mapping.free_running import release_channel_ends
from herdsim.compiler.mapping.locks import insert_locks
from herdsim.compiler.mapping.memory import allocate_l1, allocate_l2
from herdsim.compiler.mapping.overlap import overlap_transfers
from herdsim.compiler.mapping.placement import place_herds
from herdsim.compiler.mapping.relays import extend_relays
from herdsim.compiler.mapping.routing import route
from herdsim.compiler.mapping.segment_l1 import Use, classify_segment_l1
from herdsim.compiler.mapping.shortcuts import (
    drop_needless_order,
    mark_ordered_herds,
    mark_repeating_launches,
    mark_repeating_loops,
)
from herdsim.compiler.mapping.split_l2 import split_l2
from herdsim.compiler.mapping.tile_launches import tile_launches
from herdsim.compiler.passes.buffer_pipeline import manage_buffers
from herdsim.compiler.passes.inline import inline_calls
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import HerdsimError, error
from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import Configuration, Program

SCHEDULING_PASSES = (
    "overlap",
    "double-buffer-l1",
    "double-buffer-l2",
    "broadcast",
    "split-l2",
    "spread-shims",
)


class Options(NamedTuple):
    function: str | None = None
    without: Collection[str] = ()
    reuse_buffers: bool = False
    stack_bytes: int | None = None
    columns: int | None = None


def enabled_passes(without: Collection[str]) -> tuple[str, ...]:
    """`double-buffer` stands for both its levels."""
    for name in without:
        if name not in (*SCHEDULING_PASSES, "double-buffer"):
            hint = f"choose from double-buffer, {', '.join(SCHEDULING_PASSES)}"
            raise error("input", f"there is no scheduling pass {name!r}", hint=hint)
    return tuple(name for name in SCHEDULING_PASSES if not name.startswith(tuple(without)))


def entry_function(module: Op, name: str | None) -> Op:
    """The function called `name`, or else the only one that is public and that no other calls."""
    functions = {op.attr("sym_name"): op for op in module.walk() if op.name == "func.func" and op.body.ops}
    if name is None:
        called = {op.attr("callee") for op in module.walk() if op.name == "func.call"}
        roots = [key for key in functions if key not in called] or list(functions)
        roots = [key for key in roots if functions[key].attr("sym_visibility") != "private"] or roots
        if len(roots) == 1:
            return functions[roots[0]]
    elif name in functions:
        return functions[name]
    if not functions:
        raise error("input", "the module has no function with a body", module.location)
    problem = "the module has several functions" if name is None else f"the module has no function {name!r}"
    raise error("input", problem, module.location, hint=f"choose one with --function: {', '.join(functions)}")


def compile_module(module: Op, device: Device, options: Options) -> Program:
    """Lower a copy of the module. Raises the first error, with the warnings that were found before it."""
    passes = enabled_passes(options.without)
    if options.columns is not None and not 0 < options.columns <= device.columns:
        raise error(
            "input", f"{options.columns} columns were asked for, and {device.name} has {device.columns}"
        )
    if options.stack_bytes is not None and options.stack_bytes < 0:
        raise error("input", f"the stack size is {options.stack_bytes}, and cannot be negative")
    verify(module)
    module = module.clone()
    name = entry_function(module, options.function).attr("sym_name")
    notes = manage_buffers(module, entry=name, lifetimes=options.reuse_buffers)
    notes += inline_calls(module, entry=name)
    function = entry_function(module, name)
    dissolve_boundaries(function)
    design = _lower(function, device, options)
    try:
        for configuration in configurations(design.program):
            _schedule(design, configuration, passes)
    except HerdsimError as problem:
        raise type(problem)(*problem.diagnostics, *notes, *design.diagnostics) from None
    design.program.passes, design.program.diagnostics = passes, (*notes, *design.diagnostics)
    return design.program


def _lower(function: Op, device: Device, options: Options, *, with_locks: bool = False) -> Design:
    """Which buffers need locks is known only once the cores are placed, so then the function is lowered again."""
    stack_bytes = device.stack_bytes if options.stack_bytes is None else options.stack_bytes
    program = Program(function.attr("sym_name"), device, (), (), [], [], function.location, stack_bytes)
    design = Design(program, options.columns or device.columns)
    lower_function(design, function)
    form_configurations(design)
    shared: dict[Op, list[Use]] = {}
    for configuration in configurations(design.program):
        place_herds(design, configuration)
        shared |= classify_segment_l1(design, configuration)
    if with_locks or not shared:
        return design
    for allocation, uses in shared.items():
        insert_locks(allocation, uses)
    return _lower(function, device, options, with_locks=True)


def _schedule(design: Design, configuration: Configuration, passes: tuple[str, ...]) -> None:
    check_edge_tiles(design, configuration)
    extend_relays(design, configuration)
    if "overlap" in passes:
        overlap_transfers(design, configuration)
    double_buffer(
        design, configuration, [level for level in ("L1", "L2") if f"double-buffer-{level.lower()}" in passes]
    )
    if "broadcast" in passes:
        broadcast_reads(design, configuration)
    if "split-l2" in passes:
        split_l2(design, configuration)
    connections = connect(design, configuration)
    allocate_l1(design, configuration)
    allocate_l2(design, configuration, connections, spill="split-l2" in passes)
    route(design, configuration, connections, spread="spread-shims" in passes)
    release_channel_ends(configuration, connections)
    mark_repeating_launches(design, configuration)
    if "overlap" in passes:
        tile_launches(design, configuration)
    assign_descriptors(design, configuration)
    check_balance(design, connections)
    mark_ordered_herds(design, configuration)
    mark_repeating_loops(design, configuration)
    drop_needless_order(design, configuration)
