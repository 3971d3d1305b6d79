"""The AIR dialect."""

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.rules.base import YIELD, Malformed, Rule, alike, body, each, require, types_of
from herdsim.compiler.ir.types import INDEX

_CHANNEL_TYPES = ("dma_stream", "dma_packet", "cascade", "mmio")


def _hierarchy(op: Op) -> None:
    body(op, op.body, [INDEX] * (2 * len(op.group("sizes"))) + types_of(op.group("operands")), [])


def _execute(op: Op) -> None:
    body(op, op.body, [], types_of(op.results[1:]))


def _patterns(op: Op) -> None:
    for side in ("dst", "src"):
        sizes, strides = op.attr(f"static_{side}_sizes", ()), op.attr(f"static_{side}_strides", ())
        if len(sizes) != len(strides):
            raise Malformed(
                f"has {len(sizes)} {side} size(s) but {len(strides)} stride(s)",
                "give one stride for each size",
            )
    if "pad_before" in op.attributes or "pad_after" in op.attributes:
        before, after = op.attr("pad_before"), op.attr("pad_after")
        paired = before is not None and after is not None and len(before) == len(after)
        require(paired, "needs both pad_before and pad_after, of one length")
        require(min(before + after, default=0) >= 0, "cannot have negative padding")


def _channel(op: Op) -> None:
    size, shape = op.attr("size", ()), op.attr("broadcast_shape")
    kind = op.attr("channel_type", "npu_dma_stream")
    if kind.removeprefix("npu_") not in _CHANNEL_TYPES and kind != "gpu_symmetric_heap":
        hint = f"use one of {', '.join(f'npu_{name}' for name in _CHANNEL_TYPES)}"
        raise Malformed(f"has the unknown channel_type {kind!r}", hint)
    require(min(size, default=0) >= 0, f"cannot have the size {list(size)}")
    if shape is not None:
        fits = len(size) == len(shape) and all(a == b or a == 1 < b for a, b in zip(size, shape, strict=True))
        hint = "give both as many dimensions, and make each size 1 or equal to its broadcast size"
        require(fits, f"cannot broadcast the size {list(size)} to {list(shape)}", hint)


_NAME = "sym_name?:string"
_PADDING = "pad_before?:integers pad_after?:integers"
_PATTERN = "anymemref index* index* index*"
_ON_CHANNEL = f"chan_name:symbol {_PADDING}"

RULES = {
    "air.rank": Rule("token* any? index* any* -> token?", _hierarchy, attributes=_NAME, blocks=1),
    **each(
        "air",
        "launch segment herd",
        Rule("token* index* any* -> token?", _hierarchy, attributes=f"{_NAME} link_with?:string", blocks=1),
    ),
    **each("air", "rank_terminator launch_terminator segment_terminator herd_terminator", Rule("")),
    "air.execute": Rule("token* -> token any*", _execute, blocks=1),
    "air.execute_terminator": YIELD,
    "air.wait_all": Rule("token* -> token?"),
    "air.custom": Rule("token* any* -> token?", attributes=_NAME),
    "air.dma_memcpy_nd": Rule(f"token* {_PATTERN} {_PATTERN} -> token?", _patterns, attributes=_PADDING),
    "air.channel": Rule(
        "",
        _channel,
        attributes="sym_name:string size:integers broadcast_shape?:integers channel_type?:string "
        "buffer_resources?:integer",
    ),
    "air.channel.put": Rule(f"token* index* {_PATTERN} index? -> token?", _patterns, attributes=_ON_CHANNEL),
    "air.channel.get": Rule(f"token* index* {_PATTERN} -> token?", _patterns, attributes=_ON_CHANNEL),
    "air.universe.alloc": Rule("index -> any"),
    "air.translate": Rule("memref index index memref -> memref", lambda op: alike(op.operands[0], op.result)),
}
