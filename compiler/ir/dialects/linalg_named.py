"""The linalg ops whose name says what they compute. They have no body here."""

import functools
from typing import Any

from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.dialects import linalg
from herdsim.compiler.ir.dialects.indexing import agree, mapped, shape_of
from herdsim.compiler.ir.literals import format_attribute
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.rules import Check, describe, require
from herdsim.compiler.ir.syntax import Reader, Syntax, Writer, parse_arrow

# Sums of products, with a letter for each loop of each operand, unless the op has `indexing_maps`.
CONTRACTIONS = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "matmul": "mk,kn,mn",
    "matmul_transpose_a": "km,kn,mn",
    "matmul_transpose_b": "mk,nk,mn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matmul_transpose_a": "bkm,bkn,bmn",
    "batch_matmul_transpose_b": "bmk,bnk,bmn",
    "batch_matvec": "bmk,bk,bm",
    "batch_vecmat": "bk,bkn,bn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "mmt4d": "mkac,nkbc,mnab",
    "batch_mmt4d": "gmkac,gnkbc,gmnab",
    "contract": ",,",
}
# A capital is a window: the output position of that letter times its stride, plus the position in the filter,
# which is x, y or z, times its dilation.
WINDOWS = {"D": "dx", "H": "hy", "W": "wz"}
_PLAIN_CONVOLUTIONS = {"conv_1d": "W,z,w", "conv_2d": "HW,yz,hw", "conv_3d": "DHW,xyz,dhw"}
CONVOLUTIONS = _PLAIN_CONVOLUTIONS | {
    "conv_1d_nwc_wcf": "nWc,zcf,nwf",
    "conv_1d_ncw_fcw": "ncW,fcz,nfw",
    "conv_2d_nhwc_hwcf": "nHWc,yzcf,nhwf",
    "conv_2d_nhwc_fhwc": "nHWc,fyzc,nhwf",
    "conv_2d_nchw_fchw": "ncHW,fcyz,nfhw",
    "conv_2d_ngchw_fgchw": "ngcHW,fgcyz,ngfhw",
    "conv_2d_ngchw_gfchw": "ngcHW,gfcyz,ngfhw",
    "conv_2d_nhwgc_gfhwc": "nHWgc,gfyzc,nhwgf",
    "conv_3d_ncdhw_fcdhw": "ncDHW,fcxyz,nfdhw",
    "conv_3d_ndhwc_dhwcf": "nDHWc,xyzcf,ndhwf",
    "depthwise_conv_1d_nwc_wc": "nWc,zc,nwc",
    "depthwise_conv_1d_ncw_cw": "ncW,cz,ncw",
    "depthwise_conv_1d_nwc_wcm": "nWc,zcm,nwcm",
    "depthwise_conv_2d_nhwc_hwc": "nHWc,yzc,nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nHWc,yzcm,nhwcm",
    "depthwise_conv_2d_nchw_chw": "ncHW,cyz,nchw",
    "depthwise_conv_3d_ndhwc_dhwc": "nDHWc,xyzc,ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ncDHW,cxyz,ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "nDHWc,xyzcm,ndhwcm",
}
# Each with its loops, and the function that combines a window.
POOLS = {
    f"pooling_{layout}_{kind}": (letters, kind.replace("sum", "add"))
    for layout, letters, kinds in (
        ("nwc", "nWc,z,nwc", "sum max min max_unsigned min_unsigned"),
        ("nhwc", "nHWc,yz,nhwc", "sum max min max_unsigned min_unsigned"),
        ("ndhwc", "nDHWc,xyz,ndhwc", "sum max min"),
        ("ncw", "ncW,z,ncw", "sum max"),
        ("nchw", "ncHW,yz,nchw", "sum max"),
    )
    for kind in kinds.split()
}
# Sums of products that first subtract a zero point from each factor, each with the op that does not.
QUANTIZED = {f"quantized_{name}": name for name in ("matmul", "batch_matmul")} | {
    f"{name}_q": name
    for name in (
        *("conv_2d_nhwc_hwcf", "conv_2d_nhwc_fhwc", "conv_2d_nchw_fchw", "conv_2d_nhwgc_gfhwc"),
        *(
            "conv_2d_ngchw_gfchw",
            "conv_3d_ndhwc_dhwcf",
            "depthwise_conv_2d_nhwc_hwc",
            "depthwise_conv_2d_nhwc_hwcm",
        ),
    )
}
# The number of inputs of each op that has a builder.
INPUTS: dict[str, int | None] = {}

_WITH_MAPS = ("matmul", "batch_matmul", "batch_reduce_matmul", "contract")
# The attributes that each of these ops writes before its operands.
_LEADING = {f"linalg.{name}": ["indexing_maps"] for name in _WITH_MAPS}
_LEADING["linalg.elementwise"] = ["kind", "indexing_maps"]


def _parse_named(reader: Reader, op: Op) -> None:
    """(name `=` attribute)* attributes? operands attributes? (`->` types)?"""
    for name in _LEADING.get(op.name, ()):
        if reader.accept(name):
            reader.expect("=")
            op.attributes[name] = reader.attribute()
    reader.attributes(op)
    linalg.parse_operands(reader, op)
    reader.attributes(op)
    parse_arrow(reader, op)


def _print_named(writer: Writer, op: Op) -> str:
    leading = [name for name in _LEADING.get(op.name, ()) if name in op.attributes]
    text = "".join(f" {name} = {format_attribute(op.attributes[name])}" for name in leading)
    return (
        text + writer.attributes(op, leading) + linalg.format_operands(writer, op) + linalg.format_results(op)
    )


def _finish_named(op: Op) -> None:
    linalg.drop_implied_parts(op)
    if op.name in _LEADING and op.mnemonic in CONTRACTIONS:
        letters = CONTRACTIONS[op.mnemonic]
        loops = [loop for loop in "bmnk" if loop in letters]
        results = [tuple(f"d{loops.index(loop)}" for loop in operand) for operand in letters.split(",")]
        if op.attributes.get("indexing_maps") == tuple(AffineMap(len(loops), 0, dims) for dims in results):
            del op.attributes["indexing_maps"]


def _contraction(op: Op) -> None:
    if "indexing_maps" in op.attributes or op.name == "linalg.contract":
        require("indexing_maps" in op.attributes, "needs indexing_maps")
        mapped(op, op.operands)
    else:
        agree(op.operands, CONTRACTIONS[op.mnemonic].split(","))


def _fill(op: Op) -> None:
    value = op.operands[0]
    require(not shape_of(value), f"needs a scalar to fill with, but {describe(value)} is {value.type}")


def _named(
    names: str,
    inputs: int | None,
    *checks: Check,
    builder: str | None = "",
    attributes: str = "",
    harmless: str = "",
    **how: Any,
) -> None:
    """`builder` has the builder's arguments after the operands, and `how` those of `structured_effects`."""
    if builder is not None:
        INPUTS.update(dict.fromkeys(names.lower().split(), inputs))
        builder = f"result_tensors:types inputs:values outputs:values {builder}"
    linalg.define_structured(
        f"linalg.{names}",
        linalg.counts(inputs),
        *checks,
        attributes=attributes,
        harmless=harmless,
        syntax=Syntax(_parse_named, _print_named),
        finish=_finish_named,
        has_generic_form=False,
        effects=functools.partial(linalg.structured_effects, **how),
        builder=builder,
    )


_WINDOWED = " ".join(name for name in (*CONVOLUTIONS, *POOLS) if name not in _PLAIN_CONVOLUTIONS)
_STRIDED: dict[str, Any] = {
    "attributes": "strides?:integers dilations?:integers",
    "builder": "strides:elements? dilations:elements?",
}

# fmt: off
_named("abs ceil erf exp floor log negF reciprocal round rsqrt sqrt square tanh", 1, linalg.elementwise, in_step=True)
_named("add sub mul div div_unsigned max min powF", 2, linalg.elementwise, in_step=True)
_named("select", 3, linalg.elementwise, in_step=True)
# A copy between buffers of one type, which may be a DMA, casts nothing.
_named("copy", 1, linalg.elementwise, builder="cast:cast?", harmless="cast", in_step=True)
_named("fill", 1, _fill, in_step=True)
_named("fill_rng_2d", 3, accumulates=True)
_named("elementwise", None, linalg.elementwise, attributes="kind:enum", builder="kind:elementwise indexing_maps:maps?")
_named("dot matvec vecmat batch_matvec batch_vecmat mmt4d batch_mmt4d", 2, _contraction, accumulates=True)
_named("matmul batch_matmul batch_reduce_matmul", 2, _contraction, accumulates=True,
    builder="indexing_maps:maps? cast:cast?")
_named("contract", 2, _contraction, accumulates=True, builder="indexing_maps:maps cast:cast?")
_named(" ".join(_PLAIN_CONVOLUTIONS), 2, accumulates=True)
_named(_WINDOWED, 2, accumulates=True, **_STRIDED)
_named(" ".join(name for name, plain in QUANTIZED.items() if plain in CONTRACTIONS), 4, accumulates=True)
_named(" ".join(name for name, plain in QUANTIZED.items() if plain in CONVOLUTIONS), 4, accumulates=True,
    **_STRIDED)
# Only older files have these.
_named("elemwise_unary", 1, builder=None, in_step=True)
_named("elemwise_binary", 2, builder=None, in_step=True)
_named("matmul_transpose_a matmul_transpose_b batch_matmul_transpose_a batch_matmul_transpose_b", 2,
    _contraction, builder=None, accumulates=True)
