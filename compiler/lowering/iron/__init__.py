"""Lowers an IRON design, which is an `aie.device`, to the same Program that AIR gives."""

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.lowering.iron.array import devices_in, family_and_columns


def device_of(module: Op) -> str | None:
    """The kind of device that a module's first `aie.device` names, less its count of columns."""
    return next((family_and_columns(op)[0] for op in devices_in(module)), None)
