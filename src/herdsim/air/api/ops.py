"""What a body does: transfers, `dot`, and the functions of whole-tile expressions."""

from herdsim.air._exports import publish as _publish
from herdsim.compiler.frontend.api.contraction import dot
from herdsim.compiler.frontend.api.errors import reserved as _reserved
from herdsim.compiler.frontend.api.expressions import (
    GELU_BETA,
    GELU_SQRT_2_OVER_PI,
    gelu,
    maximum,
    minimum,
    relu,
    sigmoid,
    silu,
    tanh,
)
from herdsim.compiler.frontend.api.transfers import load, store

__all__ = [
    "GELU_BETA",
    "GELU_SQRT_2_OVER_PI",
    "copy",
    "dot",
    "gelu",
    "load",
    "maximum",
    "minimum",
    "relu",
    "sigmoid",
    "silu",
    "store",
    "tanh",
]

atomic_add = _reserved("ops.atomic_add", "accumulate in one core's buffer, and store that")
copy = _reserved("ops.copy", "load into a buffer, and store from it")
dequant = _reserved("ops.dequant", "call a kernel of your own through air.extern")
exp = _reserved("ops.exp", "ops.tanh and ops.sigmoid exist, and air.dialects.math has exp")
reduce = _reserved("ops.reduce", "take ops.dot with a buffer of ones, or use air.dialects.vector")
stack = _reserved("ops.stack", "store each buffer into a slice of a larger one")

__getattr__ = _publish(globals())
