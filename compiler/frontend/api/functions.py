"""The functions of `ops` that build expressions."""

from typing import Any

from herdsim.compiler.frontend.api.dtypes import DType, checked, conversion, require_signless
from herdsim.compiler.frontend.api.errors import NotOffered, WrongType, WrongValue, kind_of
from herdsim.compiler.frontend.api.expressions import COMPARISONS, BufferExpr, Readable, as_expression
from herdsim.compiler.frontend.api.index import Condition


def _function(name: str, operation: str, *arguments: Any) -> BufferExpr:
    allowed = (Readable, int, float) if len(arguments) > 1 else Readable
    for argument in arguments:
        if not isinstance(argument, allowed):
            raise WrongType.here(
                f"ops.{name} cannot take {kind_of(argument)}",
                "pass an L1 buffer, as `buffer[:]`, or a part of one",
            )
    result = BufferExpr(operation, *map(as_expression, arguments))
    if not result.leaves():
        raise WrongValue.here(
            f"ops.{name} has only scalars to work on", "pass a buffer, or work the number out in Python"
        )
    return result


def maximum(a: Any, b: Any) -> BufferExpr:
    """The larger of each pair of elements. Either side may be a number."""
    return _function("maximum", "max", a, b)


def minimum(a: Any, b: Any) -> BufferExpr:
    """The smaller of each pair of elements. Either side may be a number."""
    return _function("minimum", "min", a, b)


def relu(x: Any) -> BufferExpr:
    """`maximum(x, 0)`."""
    return _function("relu", "max", as_expression(x), 0)


def tanh(x: Any) -> BufferExpr:
    """The hyperbolic tangent of each element, for float buffers."""
    return _function("tanh", "tanh", x)


def exp(x: Any) -> BufferExpr:
    """e to the power of each element, for float buffers."""
    return _function("exp", "exp", x)


def rsqrt(x: Any) -> BufferExpr:
    """One over the square root of each element, for float buffers."""
    return _function("rsqrt", "rsqrt", x)


def erf(x: Any) -> BufferExpr:
    """The error function of each element, for float buffers."""
    return _function("erf", "erf", x)


def fma(a: Any, b: Any, c: Any) -> BufferExpr:
    """`a * b + c` with one rounding, for vectors of floats."""
    return _function("fma", "fma", a, b, c)


def equal(a: Any, b: Any) -> BufferExpr:
    """Whether each pair of elements is equal, for `select` or `branch`."""
    return _function("equal", "eq", a, b)


def not_equal(a: Any, b: Any) -> BufferExpr:
    """Whether each pair of elements differs, for `select` or `branch`. It is false where either is a NaN."""
    return _function("not_equal", "ne", a, b)


def select(cond: Any, a: Any, b: Any) -> BufferExpr:
    """The element of `a` where the comparison `cond` holds, and of `b` elsewhere. Both are computed."""
    if not isinstance(cond, BufferExpr) or cond.operation not in COMPARISONS:
        raise WrongType.here(
            f"ops.select takes a comparison of buffers, not {kind_of(cond)}",
            "a comparison of indices goes to ops.branch"
            if isinstance(cond, Condition)
            else "compare with <, <=, > or >=, or with ops.equal or ops.not_equal in place of == and !=",
        )
    return _function("select", "select", cond, a, b)


def reduce_add(x: Any) -> BufferExpr:
    """The sum along the last axis. The buffer that takes it has that axis as 1, or lacks it."""
    return _function("reduce_add", "reduce_add", x)


def reduce_max(x: Any) -> BufferExpr:
    """The maximum along the last axis."""
    return _function("reduce_max", "reduce_max", x)


def argmax(x: Any) -> BufferExpr:
    """The position of the first maximum along the last axis, for an integer buffer to take."""
    return _function("argmax", "argmax", x)


def _convertible(name: str, x: Any, dtype: Any) -> tuple[BufferExpr, DType]:
    """The operand of a conversion, and the type that it has."""
    checked(dtype, f"the type of ops.{name}", in_memory=False)
    operand = as_expression(x)
    if operand.dtype is None:
        raise WrongType.here(
            f"ops.{name} has only numbers to convert, and those take the type of what is around them",
            "convert a buffer's values, or leave the conversion out",
        )
    if operand.dtype is not dtype:
        for end in (operand.dtype, dtype):
            require_signless(end, f"a type of ops.{name}")
    return operand, operand.dtype


def cast(x: Any, dtype: DType, signed: bool = True) -> BufferExpr:
    """The values of `x` in another type. With `signed` false, an integer is widened with zeros."""
    operand, source = _convertible("cast", x, dtype)
    if source is dtype:
        return operand
    name = conversion(source, dtype)
    if name is None:
        raise NotOffered.here(f"ops.cast cannot convert {source.name} to {dtype.name}", "go through f32")
    if not signed and name != "arith.extsi":
        raise WrongType.here(
            f"signed=False is for widening an integer, but this converts {source.name} to {dtype.name}"
        )
    if name == "arith.trunci" and not _is_clamped(operand, dtype):
        raise NotOffered.here(
            f"ops.cast narrows {source.name} to {dtype.name} only after a clamp, because the hardware "
            "saturates vectors and wraps scalars",
            "cast ops.minimum(ops.maximum(x, low), high), with constant bounds that fit",
        )
    return BufferExpr("cast" if signed else "cast_unsigned", operand, dtype=dtype)


def _is_clamped(expression: BufferExpr, dtype: DType) -> bool:
    """Whether the last two operations are a maximum and a minimum with constants that `dtype` holds."""
    bounds = {}
    for _ in range(2):
        if expression.operation not in ("min", "max"):
            return False
        bounds[expression.operation], expression = expression.operands[1].constant(), expression.operands[0]
    low, high, limit = bounds.get("max"), bounds.get("min"), 1 << dtype.bits - 1
    return low is not None and high is not None and -limit <= low <= high < limit


def bitcast(x: Any, dtype: DType) -> BufferExpr:
    """The same bits as another type. A narrower type has more elements, so it applies only to a buffer."""
    operand, source = _convertible("bitcast", x, dtype)
    if dtype.bits > source.bits:
        raise NotOffered.here(f"ops.bitcast cannot pack {source.name} into the wider {dtype.name}")
    if dtype.bits < source.bits and not (operand.operation == "read" and operand.operands[0].shape):
        raise WrongType.here(
            f"ops.bitcast from {source.name} to {dtype.name} changes the number of elements",
            "apply it directly to a buffer or a slice, and compute afterwards",
        )
    return operand if source is dtype else BufferExpr("bitcast", operand, dtype=dtype)


# The activations are built from tanh, with their operations in upstream's order: in bf16 another order
# would round differently, and cost a different number of cycles.

GELU_SQRT_2_OVER_PI = 0.7978845608
GELU_BETA = 0.044715


def sigmoid(x: Any) -> BufferExpr:
    """The logistic function, as `(tanh(x / 2) + 1) / 2`."""
    halved = 0.5 * as_expression(x)
    return 0.5 * (tanh(halved) + 1.0)


def silu(x: Any) -> BufferExpr:
    """`x * sigmoid(x)`."""
    return as_expression(x) * sigmoid(x)


def gelu(x: Any) -> BufferExpr:
    """The tanh approximation of the Gaussian error linear unit."""
    x = as_expression(x)
    cubic = x + GELU_BETA * (x * x * x)
    return (0.5 * x) * (tanh(GELU_SQRT_2_OVER_PI * cubic) + 1.0)
