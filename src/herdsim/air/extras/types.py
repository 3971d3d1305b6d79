"""Short names for types. Scripts call this module `T`: `T.i32()` or `T.memref(8, 16, T.f32())`."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.short_types import NAMES

__getattr__ = publish(globals(), NAMES)
