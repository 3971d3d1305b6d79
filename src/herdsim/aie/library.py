"""`iron.kernels`: functions that give a kernel of the library for some sizes and types. The C++ is herdsim's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from herdsim.aie.external import ExternalFunction, default_source_path, detect_arch, make_extern
from herdsim.compiler.frontend.builders.errors import misuse, unsupported, wrong
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.types import array_type, dtype_to_str

_FIXED_TILE = 1024
_INTEGERS = (np.uint8, np.int16, np.int32)
_PRODUCTS = {"i8": ("i8", "i16", "i32"), "i16": ("i16", "i32"), "bf16": ("bf16", "f32")}
# The sizes (r, s, t) of the blocks that the matrix unit multiplies, r x s by s x t, for each type of input.
_BLOCKS = {
    "aie2": {"i8": (4, 8, 8), "i16": (4, 4, 4), "bf16": (4, 8, 4)},
    "aie2p": {"i8": (8, 8, 8), "i16": (4, 4, 8), "bf16": (4, 8, 8)},
}

FACTORIES: dict[str, Callable[..., Any]] = {}


def _factory(function: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    if name:
        function.__name__ = function.__qualname__ = name
    FACTORIES[function.__name__] = accepts(ignored="use_chess")(function)
    return FACTORIES[function.__name__]


def _kernel(
    symbol: str, file: str, arg_types: Sequence[Any], *macros: str, folder: str | None = None
) -> ExternalFunction:
    source = default_source_path(file, folder)
    if not source.exists():
        hint = "give your own C++ to ExternalFunction"
        raise unsupported(f"herdsim has no version of the library kernel `{symbol}`, from {file}", hint)
    return make_extern(symbol, source, list(arg_types), compile_flags=[f"-D{macro}" for macro in macros])


def _one_of(dtype: Any, *allowed: Any) -> Any:
    if np.dtype(dtype) not in allowed:
        raise wrong(
            "the type of this kernel",
            " or ".join(np.dtype(one).name for one in allowed),
            np.dtype(dtype).name,
        )
    return np.dtype(dtype).type


def _width(dtype: Any, allowed: Sequence[Any] = _INTEGERS) -> str:
    return f"BIT_WIDTH={8 * np.dtype(_one_of(dtype, *allowed)).itemsize}"


def _fixed_tile(tile_size: int) -> Any:
    if tile_size != _FIXED_TILE:
        raise misuse(f"this kernel works on tiles of {_FIXED_TILE} elements, not {tile_size}")
    return array_type(tile_size, bfloat16)


def _variant(vectorized: bool) -> str:
    return "vector" if vectorized else "scalar"


@_factory
def mm(
    dim_m: int = 64,
    dim_k: int = 64,
    dim_n: int = 64,
    input_dtype: Any = np.int16,
    output_dtype: Any = np.int16,
    vectorized: bool = True,
    b_col_maj: bool = False,
    c_col_maj: bool = False,
    emulate_bf16_mmul_with_bfp16: bool = False,
) -> ExternalFunction:
    """C += A x B, on matrices that are stored in blocks of `mac_dims`. Its `zero` clears C."""
    given, made, arch = dtype_to_str(input_dtype), dtype_to_str(output_dtype), detect_arch()
    if made not in _PRODUCTS.get(given, ()):
        raise misuse(f"the library multiplies no matrices of {given} into one of {made}")
    is_emulated = emulate_bf16_mmul_with_bfp16 and (arch, given) == ("aie2p", "bf16")
    options = {
        "B_COL_MAJ": b_col_maj,
        "C_COL_MAJ": c_col_maj,
        "AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16": is_emulated,
    }
    a, b = array_type(dim_m * dim_k, input_dtype), array_type(dim_k * dim_n, input_dtype)
    c, scalar = array_type(dim_m * dim_n, output_dtype), "" if vectorized else "_scalar"
    macros = (
        f"DIM_M={dim_m}",
        f"DIM_K={dim_k}",
        f"DIM_N={dim_n}",
        f"{given}_{made}_ONLY",
        *filter(options.get, options),
    )
    product: Any = _kernel(f"matmul{scalar}_{given}_{made}", "mm.cc", [a, b, c], *macros)
    product.mac_dims = (8, 8, 8) if is_emulated else _BLOCKS[arch][given]
    product.zero = product.companion(f"zero{scalar}_{made}", [c])
    return product


@_factory
def mv(
    dim_m: int = 32,
    dim_k: int = 32,
    input_dtype: Any = np.int16,
    output_dtype: Any = np.int32,
    vectorized: bool = True,
) -> ExternalFunction:
    """c += A x b. Its `zero` clears c."""
    a, b = (array_type(size, _one_of(input_dtype, np.int16)) for size in (dim_m * dim_k, dim_k))
    c, variant = array_type(dim_m, _one_of(output_dtype, np.int32)), "vectorized" if vectorized else "scalar"
    product: Any = _kernel(
        f"matvec_{variant}_i16_i32", "mv.cc", [a, b, c], f"DIM_M={dim_m}", f"DIM_K={dim_k}"
    )
    product.zero = product.companion(f"zero_{variant}_i32", [c])
    return product


@_factory
def passthrough(tile_size: int = 4096, dtype: Any = np.int32) -> ExternalFunction:
    tile = array_type(tile_size, dtype)
    return _kernel("passThroughLine", "passThrough.cc", [tile, tile, np.int32], _width(dtype))


@_factory
def scale(tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True) -> ExternalFunction:
    tile, width = array_type(tile_size, dtype), _width(dtype, (np.int16, np.int32))
    arguments = [tile, tile, array_type(1, np.int32), np.int32]
    return _kernel(f"vector_scalar_mul_{_variant(vectorized)}", "scale.cc", arguments, width)


def _elementwise(name: str) -> None:
    def make(
        tile_size: int = _FIXED_TILE, dtype: Any = bfloat16, vectorized: bool = True
    ) -> ExternalFunction:
        _one_of(dtype, bfloat16)
        return _kernel(
            f"eltwise_{name}_bf16_{_variant(vectorized)}", f"{name}.cc", [_fixed_tile(tile_size)] * 3
        )

    _factory(make, name)


def _activation(name: str, symbol: str, buffers: int, *scalars: Any) -> None:
    def make(tile_size: int = _FIXED_TILE) -> ExternalFunction:
        return _kernel(symbol, f"{name}.cc", [*[_fixed_tile(tile_size)] * buffers, *scalars])

    _factory(make, name)


def _one_word(dtype: Any) -> Any:
    """The type that holds a reduction's result. A shim moves nothing under four bytes."""
    return array_type(4 // np.dtype(dtype).itemsize, dtype)


def _type_suffix(dtype: Any) -> str:
    return "_bfloat16" if np.dtype(dtype) == bfloat16 else ""


def _reduction(name: str, *allowed: Any) -> None:
    def make(tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True) -> ExternalFunction:
        arguments = [array_type(tile_size, _one_of(dtype, *allowed)), _one_word(dtype), np.int32]
        return _kernel(f"{name}_{_variant(vectorized)}{_type_suffix(dtype)}", f"{name}.cc", arguments)

    _factory(make, name)


@_factory
def compute_max(dtype: Any = np.int32) -> ExternalFunction:
    word = _one_word(_one_of(dtype, np.int32, bfloat16))
    return _kernel(f"compute_max{_type_suffix(dtype)}", "reduce_max.cc", [word] * 3)


def _colour_conversion(name: str, bytes_in: int, bytes_out: int) -> None:
    def make(line_width: int = 1920) -> ExternalFunction:
        lines = [array_type(line_width * size, np.uint8) for size in (bytes_in, bytes_out)]
        return _kernel(f"{name}Line", f"{name}.cc", [*lines, np.int32])

    _factory(make, name)


def _on_lines(name: str, stem: str, lines: int, scalars: Callable[[Any], Sequence[Any]]) -> None:
    """An image kernel that takes some lines, their width, and further scalars that depend on the pixels' type."""

    def make(line_width: int = 1920, dtype: Any = np.uint8) -> ExternalFunction:
        arguments = [*[array_type(line_width, dtype)] * lines, np.int32, *scalars(_one_of(dtype, *_INTEGERS))]
        return _kernel(f"{stem}Line", f"{stem}.cc", arguments, _width(dtype))

    _factory(make, name)


@_factory
def filter2d(line_width: int = 1920) -> ExternalFunction:
    lines = [array_type(line_width, np.uint8)] * 4
    return _kernel("filter2dLine", "filter2d.cc", [*lines, np.int32, array_type((3, 3), np.int16)])


def _convolution(
    name: str, act_dtype: Any, buffers: Sequence[tuple[int, Any]], scalars: int
) -> ExternalFunction:
    """The kernel takes buffers of these sizes and types, and then integers. Its symbol ends in `act_dtype`."""
    arguments = [*(array_type(size, dtype) for size, dtype in buffers), *[np.int32] * scalars]
    if _one_of(act_dtype, np.int8, np.uint8) is np.int8:
        return _kernel(f"{name}_i8", f"{name}.cc", arguments, "INT8_ACT")
    return _kernel(f"{name}_ui8", f"{name}.cc", arguments)


@_factory
def conv2dk1(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, act_dtype: Any = np.int8
) -> ExternalFunction:
    line, weights = (input_width * input_channels, act_dtype), (input_channels * output_channels, np.int8)
    return _convolution("conv2dk1", act_dtype, [line, weights, (input_width * output_channels, np.uint8)], 4)


@_factory
def conv2dk1_i8(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> ExternalFunction:
    sizes = input_width * input_channels, input_channels * output_channels, input_width * output_channels
    arguments = [*(array_type(size, np.int8) for size in sizes), *[np.int32] * 4]
    return _kernel("conv2dk1_i8", "conv2dk1_i8.cc", arguments, "INT8_ACT")


@_factory
def conv2dk1_skip(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, act_dtype: Any = np.int8
) -> ExternalFunction:
    half, made = (input_width * (input_channels // 2), np.uint8), input_width * output_channels
    buffers = [half, half, (input_channels * output_channels, np.int8), (made, np.uint8), (made, act_dtype)]
    return _convolution("conv2dk1_skip", act_dtype, buffers, 5)


@_factory
def conv2dk3(
    input_width: int = 32,
    input_channels: int = 64,
    output_channels: int = 64,
    act_dtype: Any = np.int8,
    weight_output_channels: int | None = None,
) -> ExternalFunction:
    """`weight_output_channels` is for workers that share one buffer of weights, and each make part of the channels."""
    lines = [(input_width * input_channels, act_dtype)] * 3
    weights = 9 * input_channels * (weight_output_channels or output_channels), np.int8
    return _convolution(
        "conv2dk3", act_dtype, [*lines, weights, (input_width * output_channels, np.uint8)], 8
    )


@_factory
def conv2dk14(
    input_width: int = 224, input_channels: int = 16, output_channels: int = 16, kernel_width: int = 14
) -> ExternalFunction:
    """One output for each square patch of pixels. A pixel has four channels, whatever `input_channels` says."""
    patches, patch = input_width // kernel_width, 4 * kernel_width**2
    given, weights = array_type(patches * patch, np.uint8), array_type(output_channels * patch, np.int8)
    arguments = [given, weights, array_type(8 * patches * output_channels, np.int8), *[np.int32] * 5]
    return _kernel("conv2dk14_i8", "conv2dk14.cc", arguments, folder="aie2p")


_elementwise("add")
_elementwise("mul")
_activation("relu", "bf16_relu", 2)
_activation("gelu", "gelu_bf16", 2)
_activation("silu", "silu_bf16", 2)
_activation("swiglu", "swiglu_bf16", 4)
_activation("bf16_exp", "exp_bf16_1024", 2)
_activation("softmax", "softmax_bf16", 2, np.int32)
_reduction("reduce_add", np.int32)
_reduction("reduce_min", np.int32)
_reduction("reduce_max", np.int32, bfloat16)
_colour_conversion("rgba2gray", 4, 1)
_colour_conversion("rgba2hue", 4, 1)
_colour_conversion("gray2rgba", 1, 4)
_on_lines("bitwise_or", "bitwiseOR", 3, lambda _: ())
_on_lines("bitwise_and", "bitwiseAND", 3, lambda _: ())
_on_lines(
    "threshold", "threshold", 2, lambda pixel: [*[np.int32 if pixel is np.int32 else np.int16] * 2, np.int8]
)
_on_lines(
    "add_weighted",
    "addWeighted",
    3,
    lambda pixel: [np.int16, np.int16, np.int8 if pixel is np.uint8 else pixel],
)


def _reference(formula: Callable[..., Any]) -> Callable[..., Any]:
    """What a kernel should give, worked out in single precision."""

    def reference(x: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"):
            return formula(x.astype(np.float32), **options).astype(x.dtype)

    return reference


def _softmax(values: Any, tile_size: int = _FIXED_TILE) -> Any:
    rows = values.reshape(-1, tile_size)
    powers = np.exp(rows - rows.max(axis=1, keepdims=True))
    return (powers / powers.sum(axis=1, keepdims=True)).reshape(values.shape)


REFERENCES = {
    "relu_ref": _reference(lambda x: np.maximum(x, 0)),
    "silu_ref": _reference(lambda x: x / (1 + np.exp(-x))),
    "gelu_ref": _reference(lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))),
    "bf16_exp_ref": _reference(np.exp),
    "softmax_ref": _reference(_softmax),
}
