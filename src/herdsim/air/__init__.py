"""MLIR-AIR's Python packages, on herdsim. `herdsim run` also serves them under the name `air`."""

from herdsim.air._exports import publish

__getattr__ = publish(globals())
