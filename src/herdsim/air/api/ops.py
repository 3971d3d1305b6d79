"""What a body does: transfers, branches, `dot`, and the functions of expressions over tiles."""

from herdsim.air._exports import guard_keywords as _guard_keywords
from herdsim.air._exports import publish as _publish
from herdsim.compiler.frontend.api.branches import Branch as Branch
from herdsim.compiler.frontend.api.branches import SwitchRegion as SwitchRegion
from herdsim.compiler.frontend.api.branches import (
    branch,
    switch,
)
from herdsim.compiler.frontend.api.contraction import dot
from herdsim.compiler.frontend.api.errors import reserved as _reserved
from herdsim.compiler.frontend.api.expressions import BufferExpr as BufferExpr
from herdsim.compiler.frontend.api.functions import (
    GELU_BETA,
    GELU_SQRT_2_OVER_PI,
    argmax,
    bitcast,
    cast,
    equal,
    erf,
    exp,
    fma,
    gelu,
    maximum,
    minimum,
    not_equal,
    reduce_add,
    reduce_max,
    relu,
    rsqrt,
    select,
    sigmoid,
    silu,
    tanh,
)
from herdsim.compiler.frontend.api.index import Condition as Condition
from herdsim.compiler.frontend.api.memory import Buffer as Buffer
from herdsim.compiler.frontend.api.memory import Tensor as Tensor
from herdsim.compiler.frontend.api.regions import BufferSlice as BufferSlice
from herdsim.compiler.frontend.api.regions import TensorSlice as TensorSlice
from herdsim.compiler.frontend.api.transfers import Token as Token
from herdsim.compiler.frontend.api.transfers import fill, load, store

__all__ = [
    "GELU_BETA",
    "GELU_SQRT_2_OVER_PI",
    "argmax",
    "bitcast",
    "branch",
    "cast",
    "copy",
    "dot",
    "equal",
    "erf",
    "exp",
    "fill",
    "fma",
    "gelu",
    "load",
    "maximum",
    "minimum",
    "not_equal",
    "reduce_add",
    "reduce_max",
    "relu",
    "rsqrt",
    "select",
    "sigmoid",
    "silu",
    "store",
    "switch",
    "tanh",
]

atomic_add = _reserved("ops.atomic_add", "accumulate in one core's buffer, and store that")
copy = _reserved("ops.copy", "load into a buffer, and store from it")
dequant = _reserved(
    "ops.dequant", "unpack with ops.bitcast and ops.cast, or call a kernel through air.extern"
)
reduce = _reserved("ops.reduce", "use ops.reduce_add, ops.reduce_max or ops.argmax")
stack = _reserved("ops.stack", "store each buffer into a slice of a larger one")

_guard_keywords(globals())
__getattr__ = _publish(globals())
