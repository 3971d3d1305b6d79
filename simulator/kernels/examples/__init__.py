"""Stand-ins for the C++ kernels of MLIR-AIR's programming examples.

They follow the C++ in layout and in the types that are stored. They compute in float32 and round to nearest
even on each store, where the C++ may use a table, a polynomial or a narrower datapath.
"""

# For each object file, the module and the table that hold its functions.
OBJECTS = {
    "attn_decode_npu2.o": "decode.ATTN_DECODE",
    "attn_npu1.o": "attention.NPU1",
    "attn_npu2.o": "attention.NPU2",
    "conv2dk1.o": "convolution.CONV_1X1",
    "conv2dk1_skip.o": "convolution.CONV_1X1_SKIP",
    "conv2dk3.o": "convolution.CONV_3X3",
    "dequant.o": "int4.DEQUANT",
    "extern_func.o": "elementwise.EXTERN_FUNC",
    "ffn_kernels.o": "matvec.FFN",
    "gelu_and_mul.o": "elementwise.GELU_AND_MUL",
    "mm.o": "matmul.MM",
    "mm_bf16_x_bfp16.o": "block_float.MM_MIXED",
    "mm_bfp.o": "block_float.MM_BFP",
    "mv.o": "matvec.MV",
    "mv_bf16.o": "matvec.MV_BF16",
    "mv_int4_bf16.o": "int4.MV_INT4",
    "passThrough.cc.o": "moves.PASS_THROUGH",
    "rope.o": "rope.ROPE",
    "silu_and_mul.o": "elementwise.SILU_AND_MUL",
    "sine_cosine.o": "elementwise.SINE_COSINE",
    "softmax.o": "elementwise.SOFTMAX",
    "transpose.o": "moves.TRANSPOSE",
    "vm.o": "matvec.VM",
}

# What the operands of some kernels leave open. All but PAIRS_HALVES are macros of the C++.
PAIRS_HALVES = "pairs halves"
SETTINGS = {
    "attn_npu1.o": ("dk_full", "dk", "dv"),
    "attn_npu2.o": ("dk_full", "dk", "dv"),
    "dequant.o": ("GROUP_SIZE",),
    "mv_int4_bf16.o": ("DIM_GS", "DIM_K"),
    "rope.o": (PAIRS_HALVES,),
    "transpose.o": ("DIM_M", "DIM_N"),
}
