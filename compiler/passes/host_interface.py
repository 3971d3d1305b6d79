"""Gives a function the arguments that the host passes to it on the hardware: flat buffers, outputs last."""

from itertools import takewhile

from herdsim.compiler.ir.ops import Op, Value, users
from herdsim.compiler.ir.rules import is_unranked
from herdsim.compiler.ir.types import (
    DYNAMIC,
    FunctionType,
    MemRefType,
    ScalarType,
    StridedLayout,
    row_major_strides,
)
from herdsim.compiler.ir.verifier import verify
from herdsim.simulator.diagnostics import not_modelled

_HIERARCHY = ("air.launch", "air.segment", "air.herd")


def flatten_unranked(function: Op) -> None:
    """Make each unranked argument, such as a pointer of Triton's, a buffer of one dimension and any size."""
    pending = [arg for arg in function.body.args if is_unranked(arg.type, "memref")]
    if not pending:
        return
    from herdsim.compiler.frontend.parser import parse_type

    uses = users(function)
    for value in pending:
        value.type = parse_type(str(value.type).replace("*", "?", 1))
        for op in uses.get(value, ()):
            if op.name in _HIERARCHY:
                pairs = zip(reversed(op.group("operands")), reversed(op.body.args), strict=False)
                pending += [inner for outer, inner in pairs if outer is value]
            elif op.name == "memref.cast" and isinstance(op.result.type, MemRefType):
                _view_from_start(op, value)
            elif op.name in ("memref.dim", "memref.rank"):
                raise not_modelled(f"{op.name} of an unranked argument", op.location)
    results = function.attr("function_type").results
    function.attributes["function_type"] = FunctionType(
        tuple(arg.type for arg in function.body.args), results
    )


def _view_from_start(cast: Op, flat: Value) -> None:
    """Replace a cast to a ranked type, which has to say all that the flat buffer no longer does."""
    type = cast.result.type
    if type.rank == 1 and type.layout is None:
        return
    layout = type.layout or StridedLayout(row_major_strides(type.shape))
    if not isinstance(layout, StridedLayout) or DYNAMIC in (*type.shape, *layout.strides, layout.offset):
        raise not_modelled(f"a cast of an unranked argument to {type}", cast.location)
    cast.name, cast.operands, cast.segments = "memref.reinterpret_cast", [flat], [1, 0, 0, 0]
    for group, entries in (("offsets", [layout.offset]), ("sizes", type.shape), ("strides", layout.strides)):
        cast.set_group(group, entries)


def unused_last_scalars(function: Op) -> int:
    """How many of the last arguments are numbers that nothing reads, as Triton's grid is once it is a launch."""
    arguments = function.body.args
    if not arguments or not isinstance(arguments[-1].type, ScalarType):
        return 0
    uses = users(function)
    unused = takewhile(lambda arg: isinstance(arg.type, ScalarType) and arg not in uses, arguments[::-1])
    return len(list(unused))


def with_outputs_as_arguments(module: Op, function: Op) -> tuple[Op, int]:
    """A module whose function takes the buffers that it allocated and returned, and how many those are.

    That is how the real compiler has the host receive them. The module that is given stays as it is.
    """
    if not function.attr("function_type").results:
        return module, 0
    from herdsim.compiler.passes.buffer_flow import Flow
    from herdsim.compiler.passes.calls import function_named
    from herdsim.compiler.passes.normalise import normalise
    from herdsim.compiler.passes.out_params import buffer_results, obstacle, results_to_out_params

    verify(module)
    given, module = module, module.clone()
    normalise(module)
    function = function_named(module, function.attr("sym_name"))
    flow, results = Flow(module), buffer_results(function)
    makers = [origin.value.op for i in results for origin in flow.origins[function.body.ops[-1].operands[i]]]
    is_new = all(op is not None and op.name == "memref.alloc" for op in makers)
    if not results or not is_new or any(map(obstacle, results.values())):
        return given, 0
    results_to_out_params(module, hoist_static_allocs=True, functions=[function.attr("sym_name")])
    return module, len(results)
