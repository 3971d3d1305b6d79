"""The builders of the `linalg` dialect. As in MLIR, it also has OpDSL and all of `air.ir`."""

from herdsim.air import ir as _ir
from herdsim.air._exports import publish
from herdsim.air.dialects.linalg.opdsl import lang as _lang
from herdsim.compiler.frontend.builders.dialects.linalg import DIALECT

__getattr__ = publish(globals(), _lang, _ir, DIALECT.names)
