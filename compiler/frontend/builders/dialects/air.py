"""The `air` dialect, with the wrappers that MLIR-AIR puts around its ops."""

from __future__ import annotations

import enum
from typing import Any

from herdsim.compiler.frontend.builders.arguments import split_mixed
from herdsim.compiler.frontend.builders.attributes import ArrayAttr, IntegerAttr
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.dialects.arith import constant
from herdsim.compiler.frontend.builders.dialects.func import CallOp, FuncOp
from herdsim.compiler.frontend.builders.errors import as_ints, as_list, expect, is_integer, misuse
from herdsim.compiler.frontend.builders.module import module_builder, module_op, region_op
from herdsim.compiler.frontend.builders.opview import Dialect, OpView
from herdsim.compiler.frontend.builders.types import AsyncTokenType, IndexType, IntegerType
from herdsim.compiler.frontend.lacking import NamedMembers
from herdsim.compiler.ir import types


class MemorySpace(enum.IntEnum, metaclass=NamedMembers):
    L1, L2, L3 = types.L1, types.L2, types.L3

    def __str__(self) -> str:
        return self.name


_PARTS = ("offsets", "sizes", "strides")


DIALECT = Dialect(
    "air",
    rules={"universe": lambda op: [types.OpaqueType("!air.universe")]},
    defaults={"size": ()},
    names=(MemorySpace, AsyncTokenType, FuncOp, CallOp, module_builder, region_op),
)


class _Hierarchy(OpView):
    """A rank, launch, segment or herd, built together with the block of its body."""

    def _build(
        self, name: Any, sizes: Any, token: Any, after: Any, operands: Any, attributes: Any, **more: Any
    ) -> None:
        OpView.__init__(self, token, after, sizes, operands, sym_name=name, **more)
        for key, attribute in expect(attributes or {}, dict, "`attributes`").items():
            self.attributes[key] = attribute
        rank, passed = len(self.sizes), self.op.group("operands")
        block = self.body.blocks.append(*[IndexType.get()] * (2 * rank))
        for value in passed:
            block.ir.add_arg(value.type, value.name)
        self._arguments_hint = f"give it {rank} ids, then {rank} sizes, then {len(passed)} for `operands`"


class _Level(_Hierarchy):
    def __init__(
        self,
        name: Any = None,
        sizes: Any = (),
        async_token: Any = None,
        async_dependencies: Any = (),
        operands: Any = (),
        attributes: Any = None,
    ) -> None:
        self._build(name, sizes, async_token, async_dependencies, operands, attributes)


@DIALECT.add
class RankOp(OpView):
    pass


@DIALECT.add
class LaunchOp(OpView):
    pass


@DIALECT.add
class SegmentOp(OpView):
    pass


@DIALECT.add
class HerdOp(OpView):
    pass


@DIALECT.add
class ChannelOp(OpView):
    pass


@DIALECT.add
class ChannelPutOp(OpView):
    pass


@DIALECT.add
class ChannelGetOp(OpView):
    pass


@DIALECT.add
class DmaMemcpyNdOp(OpView):
    pass


@DIALECT.add
class Launch(_Level, LaunchOp):
    """A grid of runs of its body. The body sees only the ids, the sizes and `operands`."""


@DIALECT.add
class Segment(_Level, SegmentOp):
    """A part of the device, with its L2 memory. The body sees only the ids, the sizes and `operands`."""


@DIALECT.add
class Herd(_Hierarchy, HerdOp):
    """A grid of cores that each run the body, which sees only the ids, the sizes and `operands`."""

    def __init__(
        self,
        name: Any = None,
        sizes: Any = (1, 1),
        async_token: Any = None,
        async_dependencies: Any = (),
        operands: Any = (),
        link_with: Any = None,
        attributes: Any = None,
    ) -> None:
        self._build(name, sizes, async_token, async_dependencies, operands, attributes, link_with=link_with)


@DIALECT.add
class Rank(_Hierarchy, RankOp):
    """A grid of devices."""

    def __init__(
        self,
        name: Any = None,
        sizes: Any = (),
        async_token: Any = None,
        async_dependencies: Any = (),
        operands: Any = (),
        universe: Any = None,
        attributes: Any = None,
    ) -> None:
        self._build(name, sizes, async_token, async_dependencies, operands, attributes, universe=universe)


def _decorator(level: type[_Hierarchy]) -> Any:
    return region_op(level, lambda _: DIALECT.build(f"{level.__name__}TerminatorOp"))


DIALECT.names |= {level.__name__.lower(): _decorator(level) for level in (Rank, Launch, Segment, Herd)}


@DIALECT.add
class Channel(ChannelOp):
    """Declares a channel. `buffer_resources` is its depth."""

    def __init__(
        self, sym_name: Any, broadcast_shape: Any = None, size: Any = None, *, buffer_resources: Any = None
    ) -> None:
        more: dict[str, Any] = {}
        if isinstance(broadcast_shape, ArrayAttr):
            more["broadcast_shape"] = broadcast_shape
        elif broadcast_shape is not None:
            extents = as_ints(broadcast_shape, "`broadcast_shape`")
            more["broadcast_shape"] = ArrayAttr.get([IntegerAttr.get(IndexType.get(), n) for n in extents])
        if buffer_resources is not None:
            depth = buffer_resources.value if isinstance(buffer_resources, IntegerAttr) else buffer_resources
            more["buffer_resources"] = IntegerAttr.get(IntegerType.get_signless(64), depth)
        super().__init__(sym_name, size=size)
        self.attributes.update(more)


def _pattern(op_name: str, side: str, prefix: str, *lists: Any) -> dict[str, Any]:
    """A transfer's arguments for one side's offsets, sizes and strides, which mix integers and values."""
    arguments: dict[str, Any] = {}
    for part, given in zip(_PARTS, lists, strict=True):
        split = split_mixed(given, f"`{prefix}{part}` of {op_name}")
        arguments[f"dynamic_{side}_{part}"], arguments[f"static_{side}_{part}"] = split
    return arguments


def _padding(before: Any, after: Any) -> dict[str, Any]:
    if (before is None) != (after is None):
        raise misuse("`pad_before` and `pad_after` go together", "give the other as a list of zeros")
    return {"pad_before": before, "pad_after": after}


@DIALECT.add
class ChannelPut(ChannelPutOp):
    """Sends a region of `src` into a channel. `dest` picks the receiver of a packet at run time."""

    def __init__(
        self,
        chan_name: Any,
        src: Any,
        offsets: Any = (),
        sizes: Any = (),
        strides: Any = (),
        indices: Any = (),
        dest: Any = None,
        async_token: Any = None,
        async_dependencies: Any = (),
        pad_before: Any = None,
        pad_after: Any = None,
    ) -> None:
        region = _pattern("air.channel.put", "src", "", offsets, sizes, strides) | _padding(
            pad_before, pad_after
        )
        super().__init__(async_token, async_dependencies, chan_name, indices, src, dest=dest, **region)


@DIALECT.add
class ChannelGet(ChannelGetOp):
    """Fills a region of `dst` from a channel."""

    def __init__(
        self,
        chan_name: Any,
        dst: Any,
        offsets: Any = (),
        sizes: Any = (),
        strides: Any = (),
        indices: Any = (),
        async_token: Any = None,
        async_dependencies: Any = (),
        pad_before: Any = None,
        pad_after: Any = None,
    ) -> None:
        region = _pattern("air.channel.get", "dst", "", offsets, sizes, strides) | _padding(
            pad_before, pad_after
        )
        super().__init__(async_token, async_dependencies, chan_name, indices, dst, **region)


@DIALECT.add
class DmaMemcpyNd(DmaMemcpyNdOp):
    """Copies a region of `src` to a region of `dst`. A side with three empty lists is the whole buffer."""

    def __init__(
        self,
        dst: Any,
        src: Any,
        async_dependencies: Any = (),
        async_token: Any = None,
        dst_offsets: Any = (),
        dst_sizes: Any = (),
        dst_strides: Any = (),
        src_offsets: Any = (),
        src_sizes: Any = (),
        src_strides: Any = (),
        pad_before: Any = None,
        pad_after: Any = None,
    ) -> None:
        regions = _pattern("air.dma_memcpy_nd", "dst", "dst_", dst_offsets, dst_sizes, dst_strides)
        regions |= _pattern("air.dma_memcpy_nd", "src", "src_", src_offsets, src_sizes, src_strides)
        regions |= _padding(pad_before, pad_after)
        super().__init__(async_token, async_dependencies, dst=dst, src=src, **regions)


DIALECT.names["dma_memcpy_nd"] = DmaMemcpyNd


@DIALECT.add
@builder
def external_func(name: str, inputs: Any, outputs: Any = None, visibility: str = "private") -> FuncOp:
    """Declare a kernel that is compiled elsewhere."""
    return FuncOp(name, (inputs, () if outputs is None else outputs), visibility=visibility)


@DIALECT.add
class call(CallOp):
    """A call whose Python integers become constants of their `input_types`."""

    def __init__(self, calleeOrResults: Any, inputs: Any = (), input_types: Any = ()) -> None:
        given, stated = as_list(inputs, "`inputs`"), as_list(input_types, "`input_types`")
        is_op = isinstance(calleeOrResults, FuncOp)
        expected = stated or (calleeOrResults.type.inputs if is_op else [])
        if len(expected) != len(given):
            raise misuse(f"the call has {len(given)} inputs and {len(expected)} input types")
        values = [constant(type, v) if is_integer(v) else v for v, type in zip(given, expected, strict=True)]
        # By name, MLIR-AIR takes the input types for the result types as well.
        super().__init__(*((calleeOrResults, values) if is_op else (stated, calleeOrResults, values)))


@DIALECT.add
@builder
def pyint_to_index(i: Any) -> Any:
    return constant(IndexType.get(), i) if is_integer(i) else i


@DIALECT.add
@builder
def run_transform(transform_ir: Any, payload_ir: Any) -> None:
    """Apply a script of the transform dialect to a module, in the real compiler."""
    from herdsim.compiler.frontend.outside import passes

    passes.run_transform(
        module_op(transform_ir, "a transform script"), module_op(payload_ir, "what is transformed")
    )


@DIALECT.add
def register_dialect(*_: object) -> None:
    """The dialect is always there."""
