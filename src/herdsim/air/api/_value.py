"""Tensors, buffers and expressions, by the private names that upstream's programs import."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.api.expressions import BufferExpr
from herdsim.compiler.frontend.api.memory import Buffer, Tensor
from herdsim.compiler.frontend.api.regions import BufferSlice, TensorSlice
from herdsim.compiler.frontend.api.transfers import Token

__all__ = ["Buffer", "BufferExpr", "BufferSlice", "Tensor", "TensorSlice", "Token"]

__getattr__ = publish(globals())
