"""Lets the functions that a user gives to a pass be written with the Python builders."""

from collections.abc import Callable
from typing import Any

from herdsim.compiler.frontend.builders import structure
from herdsim.compiler.frontend.builders.types import wrap_type
from herdsim.compiler.ir.ops import Block, Op, Value


def _wrapped(given: Any) -> Any:
    if isinstance(given, Op):
        return structure.view_of(given)
    return structure.wrap_value(given) if isinstance(given, Value) else wrap_type(given)


def with_builders(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` gets the builders' ops, values and types. The pass gets the ops that it builds, if any."""

    def call(*args: Any) -> Any:
        scratch = Block()
        with structure.InsertionPoint(structure.Block(scratch)):
            result = function(*map(_wrapped, args))
        return [op.detach() for op in list(scratch.ops)] or result

    return call
