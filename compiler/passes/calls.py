"""Functions and the calls between them."""

from herdsim.compiler.ir.ops import Op, lookup
from herdsim.simulator.diagnostics import error


def functions_in(module: Op) -> list[Op]:
    """Every function and declaration, in nested modules too."""
    found = []
    for op in module.body.ops:
        if op.name == "func.func":
            found.append(op)
        elif op.name == "builtin.module":
            found += functions_in(op)
    return found


def has_body(function: Op) -> bool:
    return bool(function.blocks and function.body.ops)


def function_named(module: Op, name: str) -> Op:
    functions = functions_in(module)
    for function in functions:
        if function.attr("sym_name") == name:
            return function
    names = ", ".join(function.attr("sym_name") for function in functions)
    hint = f"choose from {names}" if names else "the module has no functions"
    raise error("input", f"there is no function called '{name}'", module.location, hint=hint)


def callee_of(op: Op) -> Op | None:
    """The function that `op` calls, if it is a call and the function has a body."""
    function = lookup(op, op.attr("callee")) if op.name == "func.call" else None
    return function if function is not None and function.name == "func.func" and has_body(function) else None


def call_sites(module: Op) -> dict[Op, list[Op]]:
    """The calls to each function or declaration that has any."""
    sites: dict[Op, list[Op]] = {}
    for op in module.walk():
        if op.name == "func.call" and (function := lookup(op, op.attr("callee"))) is not None:
            sites.setdefault(function, []).append(op)
    return sites


def reachable(root: Op) -> list[Op]:
    """`root`, then the functions with a body that it calls, directly or not."""
    found = [root]
    for caller in found:
        for op in caller.walk():
            if (callee := callee_of(op)) is not None and callee not in found:
                found.append(callee)
    return found
