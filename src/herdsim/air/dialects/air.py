"""The builders of the `air` dialect. As in MLIR-AIR, this module also has `T`, `arith` and the names of `air.ir`."""

import functools
import typing

from herdsim.air import ir as _ir
from herdsim.air._exports import publish
from herdsim.air.dialects import arith
from herdsim.air.extras import types as T
from herdsim.compiler.frontend.builders.dialects.air import DIALECT

# Scripts come to rely on whatever `import *` gives them, and in MLIR-AIR it gives these too.
_INCIDENTAL = {"functools": functools} | {
    name: getattr(typing, name) for name in ("Optional", "Sequence", "Union")
}

__getattr__ = publish(globals(), _ir, _INCIDENTAL, {"T": T, "arith": arith}, DIALECT.names)
