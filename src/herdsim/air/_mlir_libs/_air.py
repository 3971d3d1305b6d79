"""The functions of MLIR-AIR's compiled binding that scripts call."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.air import register_dialect, run_transform

__getattr__ = publish(globals(), {"register_dialect": register_dialect, "run_transform": run_transform})
