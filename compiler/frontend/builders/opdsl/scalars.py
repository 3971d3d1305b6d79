"""OpDSL's scalar functions, as `arith` and `math` ops."""

from __future__ import annotations

from typing import Any

from herdsim.compiler.frontend.builders.dialects import arith
from herdsim.compiler.frontend.builders.errors import misuse
from herdsim.compiler.frontend.builders.types import FloatType, IndexType, IntegerType

_BUILDERS = arith.DIALECT.names | arith.MATH.names

# Each function's op for floats and for integers. The rest are the float op of their own name.
_OPS = {
    "add": ("addf", "addi"),
    "sub": ("subf", "subi"),
    "mul": ("mulf", "muli"),
    "div": ("divf", "divsi"),
    "div_unsigned": ("", "divui"),
    "max_signed": ("maximumf", "maxsi"),
    "min_signed": ("minimumf", "minsi"),
    "max_unsigned": ("", "maxui"),
    "min_unsigned": ("", "minui"),
    "abs": ("absf", "absi"),
    "select": ("select", "select"),
}


def apply_function(name: str, *arguments: Any) -> Any:
    type = arguments[-1].type
    if name == "square":
        return apply_function("mul", *arguments, *arguments)
    if name == "reciprocal":
        return apply_function("div", arith.constant(type, 1), *arguments)
    if len(arguments) > 1 and arguments[-2].type != type:
        hint = "cast both to one type, as in `TypeFn.cast_signed(U, A[D.m])`"
        raise misuse(f"OpDSL's `{name}` is applied to {arguments[-2].type} and {type}", hint)
    mnemonic = _OPS.get(name, (name, ""))[not isinstance(type, FloatType)]
    if not mnemonic:
        raise misuse(f"OpDSL's `{name}` does not take values of type {type}")
    return _BUILDERS[mnemonic](*arguments)


def cast(value: Any, target: Any, *, signed: bool) -> Any:
    source, sign = value.type, "si" if signed else "ui"
    if source == target:
        return value
    from_float, to_float = isinstance(source, FloatType), isinstance(target, FloatType)
    if from_float != to_float:
        if isinstance(source, IndexType):
            value = _BUILDERS["index_cast"](IntegerType.get_signless(64), value)
        mnemonic = f"fpto{sign}" if from_float else f"{sign}tofp"
    elif isinstance(source, IndexType) or isinstance(target, IndexType):
        mnemonic = "index_cast"
    elif source.width == target.width:
        raise misuse(f"OpDSL has no cast from {source} to {target}")
    elif source.width < target.width:
        mnemonic = "extf" if to_float else f"ext{sign}"
    else:
        mnemonic = "truncf" if to_float else "trunci"
    return _BUILDERS[mnemonic](target, value)
