"""AIR's high-level Python surface.

Declare tensors, open a `launch`, and in its body a `herd`, within a `segment` if data is staged in L2. A body
allocates buffers, moves data with `ops.load`, `ops.store` and channels, and computes with whole-tile
expressions (`c[:] = a[:] + b[:]`), `ops.dot` or an `extern` kernel.
"""

from herdsim.air._exports import guard_keywords as _guard_keywords
from herdsim.air._exports import publish as _publish
from herdsim.air.api import ops
from herdsim.air.api import types as types
from herdsim.air.api._compile import CompiledKernel, LaunchContext, compile, launch
from herdsim.compiler.frontend.api.allocation import alloc, dealloc
from herdsim.compiler.frontend.api.channels import Channel, channel
from herdsim.compiler.frontend.api.declarations import Symbol, symbol, tensor
from herdsim.compiler.frontend.api.dtypes import DType, bf16, f16, f32, i4, i8, i16, i32, ui8, ui16, ui32
from herdsim.compiler.frontend.api.errors import reserved as _reserved
from herdsim.compiler.frontend.api.externs import ExternKernel, extern
from herdsim.compiler.frontend.api.hierarchy import HerdContext, SegmentContext, herd, segment
from herdsim.compiler.frontend.api.loops import parallel, sequential
from herdsim.compiler.frontend.api.memory import Buffer, Scope, Tensor
from herdsim.compiler.frontend.api.packing import MicroTile, PackedShape, micro_tile
from herdsim.compiler.frontend.api.parameters import RuntimeParam, rtp
from herdsim.compiler.frontend.api.regions import BufferSlice, TensorSlice
from herdsim.compiler.frontend.api.targets import resolve_target as _target
from herdsim.compiler.frontend.api.transfers import Token, wait


def resolve_target(target: str | None = None) -> str:
    """The name of the NPU generation that a target stands for. None and "auto" mean the one being simulated."""
    return _target(target).name


__all__ = [
    "Buffer",
    "BufferSlice",
    "Channel",
    "CompiledKernel",
    "DType",
    "ExternKernel",
    "HerdContext",
    "LaunchContext",
    "MicroTile",
    "PackedShape",
    "RuntimeParam",
    "Scope",
    "SegmentContext",
    "Symbol",
    "Tensor",
    "TensorSlice",
    "Token",
    "alloc",
    "bf16",
    "channel",
    "compile",
    "dealloc",
    "extern",
    "f16",
    "f32",
    "herd",
    "i4",
    "i8",
    "i16",
    "i32",
    "launch",
    "micro_tile",
    "ops",
    "parallel",
    "resolve_target",
    "rtp",
    "segment",
    "sequential",
    "symbol",
    "tensor",
    "ui8",
    "ui16",
    "ui32",
    "wait",
]

_NO_EQUIVALENT = "write the kernel without it"
Adjacency = _reserved("Adjacency", "place herds with at=")
BlockType = _reserved("BlockType", "move the blocks as i8, and compute on them with air.extern")
Broadcast = _reserved("Broadcast", "give air.channel a broadcast_shape=")
CacheDomain = _reserved("CacheDomain", _NO_EQUIVALENT)
Cascade = _reserved("Cascade", 'give air.channel channel_type="npu_cascade"')
Disjoint = _reserved("Disjoint", _NO_EQUIVALENT)
Fabric = _reserved("Fabric", _NO_EQUIVALENT)
Field = _reserved("Field", _NO_EQUIVALENT)
Scratchpad = _reserved("Scratchpad", "use air.alloc")
jit = _reserved("jit", "use air.launch and its compile()")
requires = _reserved("requires", _NO_EQUIVALENT)

_guard_keywords(globals())
__getattr__ = _publish(globals())
