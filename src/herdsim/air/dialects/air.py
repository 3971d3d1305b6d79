"""The builders of the `air` dialect. As in MLIR-AIR, it also has `T`, `arith` and all of `air.ir`."""

import functools

from herdsim.air import ir as _ir
from herdsim.air._exports import publish
from herdsim.air.dialects import arith
from herdsim.air.extras import types as T
from herdsim.compiler.frontend.builders.dialects.air import DIALECT

__getattr__ = publish(globals(), _ir, {"T": T, "arith": arith, "functools": functools}, DIALECT.names)
