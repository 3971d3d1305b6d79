"""Where MLIR-AIR keeps its compiled bindings. Some scripts import from here directly."""

from herdsim.air._exports import publish

__getattr__ = publish(globals())
