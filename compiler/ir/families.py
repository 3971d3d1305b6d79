"""Ops that differ only in what they compute, so that they share a syntax and a rule."""


def _names(dialect: str, names: str) -> tuple[str, ...]:
    return tuple(f"{dialect}.{name}" for name in names.split())


INTEGER_UNARY = _names("math", "absi ctlz cttz ctpop")
INTEGER_BINARY = _names(
    "arith",
    "addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori shli shrsi shrui "
    "maxsi maxui minsi minui",
) + _names("math", "ipowi")
FLOAT_UNARY = _names("arith", "negf") + _names(
    "math",
    "absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 log1p "
    "log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc",
)
FLOAT_BINARY = _names("arith", "addf subf mulf divf remf maximumf minimumf maxnumf minnumf") + _names(
    "math", "atan2 copysign powf"
)
FLOAT_TERNARY = _names("math", "fma clampf")
FLOAT_TESTS = _names("math", "isnan isinf isfinite isnormal")
CASTS = _names(
    "arith", "extsi extui trunci extf truncf sitofp uitofp fptosi fptoui index_cast index_castui bitcast"
)

# In the order of MLIR's numbers for them.
INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)

ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)

LINALG_UNARY = _names(
    "linalg", "copy abs ceil erf exp floor log negf reciprocal round rsqrt sqrt square tanh"
)
LINALG_BINARY = _names("linalg", "add sub mul div div_unsigned max min powf")
# The dimensions of each operand of a contraction, unless the op has `indexing_maps`.
LINALG_CONTRACTIONS = {
    "linalg.dot": ("k", "k", ""),
    "linalg.matvec": ("mk", "k", "m"),
    "linalg.vecmat": ("k", "kn", "n"),
    "linalg.matmul": ("mk", "kn", "mn"),
    "linalg.matmul_transpose_a": ("km", "kn", "mn"),
    "linalg.matmul_transpose_b": ("mk", "nk", "mn"),
    "linalg.mmt4d": ("MKmk", "NKnk", "MNmn"),
    "linalg.batch_matvec": ("bmk", "bk", "bm"),
    "linalg.batch_vecmat": ("bk", "bkn", "bn"),
    "linalg.batch_matmul": ("bmk", "bkn", "bmn"),
    "linalg.batch_matmul_transpose_a": ("bkm", "bkn", "bmn"),
    "linalg.batch_matmul_transpose_b": ("bmk", "bnk", "bmn"),
    "linalg.batch_mmt4d": ("bMKmk", "bNKnk", "bMNmn"),
    "linalg.batch_reduce_matmul": ("bmk", "bkn", "mn"),
}
LINALG_WINDOWS = _names(
    "linalg",
    "conv_1d conv_2d conv_3d conv_1d_nwc_wcf conv_1d_ncw_fcw conv_2d_nhwc_hwcf conv_2d_nhwc_fhwc "
    "conv_2d_nchw_fchw conv_2d_ngchw_fgchw conv_2d_ngchw_gfchw conv_3d_ndhwc_dhwcf conv_3d_ncdhw_fcdhw "
    "depthwise_conv_1d_nwc_wc depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nchw_chw "
    "depthwise_conv_2d_nhwc_hwcm pooling_nhwc_sum pooling_nhwc_max pooling_nhwc_min pooling_nchw_sum "
    "pooling_nchw_max pooling_nhwc_max_unsigned pooling_nhwc_min_unsigned pooling_nwc_sum pooling_nwc_max "
    "pooling_nwc_min pooling_nwc_max_unsigned pooling_nwc_min_unsigned pooling_ncw_sum pooling_ncw_max "
    "pooling_ndhwc_sum pooling_ndhwc_max pooling_ndhwc_min conv_2d_nhwgc_gfhwc depthwise_conv_1d_ncw_cw",
)
LINALG_OTHERS = _names(
    "linalg",
    "fill select contract elementwise elemwise_unary elemwise_binary quantized_matmul quantized_batch_matmul "
    "fill_rng_2d",
)
