"""The way from a module to a Program."""

from collections.abc import Collection
from typing import NamedTuple

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.verifier import verify
from herdsim.compiler.lowering.air.instructions import lower_function
from herdsim.compiler.lowering.unread import attributes_kept, attributes_read
from herdsim.compiler.mapping.design import Design
from herdsim.compiler.mapping.table import PASSES, STATED_PASSES, map_design
from herdsim.compiler.passes.buffer_pipeline import manage_buffers
from herdsim.compiler.passes.calls import reachable
from herdsim.compiler.passes.inline import inline_calls
from herdsim.compiler.passes.names import number_namesakes
from herdsim.compiler.passes.normalise import normalise
from herdsim.compiler.passes.switch_arms import share_between_arms
from herdsim.compiler.restrictions.air import check_air
from herdsim.compiler.restrictions.core import check_cores
from herdsim.compiler.restrictions.rule import Target
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import error
from herdsim.simulator.program.model import Program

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
    reloads: bool = False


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
    written, module = module, module.clone()
    normalise(module)
    stack_bytes = device.stack_bytes if options.stack_bytes is None else options.stack_bytes
    program = Program("", device, (), (), [], [], module.location, stack_bytes, reloads=options.reloads)
    design = Design(program, options.columns or device.columns)
    if any(op.name == "aie.device" for op in module.walk()):
        design.diagnostics += check_cores(module.walk(), Target(device))
        number_namesakes(module)
        return _compile_iron(module, design, options.function)
    name = entry_function(module, options.function).attr("sym_name")
    with attributes_kept(module, _ops_of(entry_function(module, name))):
        notes = manage_buffers(module, entry=name, lifetimes=options.reuse_buffers)
        notes += inline_calls(module, entry=name)
    function = entry_function(module, name)
    number_namesakes(function)
    share_between_arms(function)
    program.name, program.location, program.passes = name, function.location, passes
    design.diagnostics += notes
    design.is_stack_given = options.stack_bytes is not None
    with attributes_read(_ops_of(function), design.diagnostics):
        lower_function(design, function)
    design.diagnostics += check_air(written, entry_function(written, name), device)
    return map_design(design, PASSES)


def _ops_of(function: Op) -> list[Op]:
    return [op for called in reachable(function) for op in called.walk()]


def _compile_iron(module: Op, design: Design, name: str | None) -> Program:
    """An IRON design states its own buffers and order, so no scheduling pass applies to it."""
    from herdsim.compiler.lowering.iron.device import lower_device

    lower_device(design, module, name)
    return map_design(design, STATED_PASSES)
