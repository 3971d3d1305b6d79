"""The names of MLIR-AIR's compiler that scripts import."""

from herdsim.air._exports import publish

__getattr__ = publish(globals())
