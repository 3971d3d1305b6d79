"""The builders of the `func` dialect. As in MLIR, this module also has the names of `air.ir`."""

from herdsim.air import ir as _ir
from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.func import DIALECT

__getattr__ = publish(globals(), _ir, DIALECT.names)
