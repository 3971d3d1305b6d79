"""A small transformer, driven as a real model is: several designs, and buffers that stay on the device.

Each block is five dispatches, each of a design of its own. The host writes the weights once, and reads back
only the last block's output. Its products are of row-major tiles, which is simple and slow: gemm.py packs them.
"""

import argparse
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import pyxrt as xrt
from aie.utils.verify import assert_pass
from air import api as air
from air.backend.xrt import XRTBackend
from air.ir import Module
from ml_dtypes import bfloat16
from numpy.typing import NDArray

Array = NDArray[Any]

TOKENS, WIDTH, CORES = 32, 64, 4
ROWS, HEAD = TOKENS // CORES, WIDTH // CORES
EPSILON = 1e-5
# As a share of the largest output. Each rounding to bf16 is off by up to 0.4%, and a block makes some twenty.
MOST_ERROR = 0.03
TO_DEVICE = xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
FROM_DEVICE = xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE


def on_each_core(name: str, work: Callable[[Any, Callable[..., air.Buffer]], None]) -> Module:
    """`work` is given the core's number, and a function that allocates a tile in its L1."""
    launch = air.launch(name=name)

    @launch.body
    def _() -> None:
        herd = air.herd(range(CORES), shape=[CORES])

        @herd.body
        def _(core: Any) -> None:
            work(core, lambda *shape, of=air.bf16: air.alloc(list(shape), of, scope=herd.private()))

    return launch.build()


def multiply(a: air.Buffer, b: air.Buffer, total: air.Buffer, *, transpose_b: bool = False) -> Any:
    """a @ b, summed in the f32 tile `total`, as an expression in bf16."""
    total[:] = 0
    air.ops.dot(a, b, acc=total, transpose_b=transpose_b)
    return air.ops.cast(total[:], air.bf16)


def divide(a: Any, b: Any) -> Any:
    """The cores have no division of bf16 vectors."""
    return air.ops.cast(air.ops.cast(a, air.f32) / air.ops.cast(b, air.f32), air.bf16)


def span(number: Any, size: int) -> slice:
    return slice(number * size, (number + 1) * size)


def normed_product(name: str, parts: int) -> Module:
    """Y[part] = rms_norm(X) @ W[part], with some rows on each core."""
    X, W = air.tensor([TOKENS, WIDTH], air.bf16), air.tensor([parts * WIDTH, WIDTH], air.bf16)
    Y = air.tensor([parts * TOKENS, WIDTH], air.bf16)

    def work(core: Any, tile: Callable[..., air.Buffer]) -> None:
        x, w, y, squares = tile(ROWS, WIDTH), tile(WIDTH, WIDTH), tile(ROWS, WIDTH), tile(ROWS, 1)
        total = tile(ROWS, WIDTH, of=air.f32)
        air.ops.load(x, X[span(core, ROWS), :])
        squares[:] = air.ops.reduce_add(x[:] * x[:])
        x[:] = x[:] * air.ops.rsqrt(squares[:] * (1 / WIDTH) + EPSILON)
        for part in air.sequential(0, parts):
            air.ops.load(w, W[span(part, WIDTH), :])
            y[:] = multiply(x, w, total)
            air.ops.store(y, Y[span(part * CORES + core, ROWS), :])

    return on_each_core(name, work)


def attention() -> Module:
    """Y = softmax(Q @ K.T / sqrt(HEAD) + MASK) @ V, with one head on each core."""
    QKV, MASK = air.tensor([3 * TOKENS, WIDTH], air.bf16), air.tensor([TOKENS, TOKENS], air.bf16)
    Y = air.tensor([TOKENS, WIDTH], air.bf16)

    def work(head: Any, tile: Callable[..., air.Buffer]) -> None:
        q, k, v, y = (tile(TOKENS, HEAD) for _ in range(4))
        scores, of_row = tile(TOKENS, TOKENS), tile(TOKENS, 1)
        for part, buffer in enumerate((q, k, v)):
            air.ops.load(buffer, QKV[span(part, TOKENS), span(head, HEAD)])
        air.ops.load(scores, MASK[:, :])
        products = multiply(q, k, tile(TOKENS, TOKENS, of=air.f32), transpose_b=True)
        scores[:] = products * HEAD**-0.5 + scores[:]
        of_row[:] = air.ops.reduce_max(scores[:])
        scores[:] = air.ops.exp(scores[:] - of_row[:])
        of_row[:] = air.ops.reduce_add(scores[:])
        y[:] = divide(multiply(scores, v, tile(TOKENS, HEAD, of=air.f32)), of_row[:])
        air.ops.store(y, Y[:, span(head, HEAD)])

    return on_each_core("attention", work)


def residual_product(name: str, *, is_gated: bool) -> Module:
    """Y = X + A @ W. If it is gated, A holds two halves, and stands for silu(first) * second."""
    A, W = air.tensor([(1 + is_gated) * TOKENS, WIDTH], air.bf16), air.tensor([WIDTH, WIDTH], air.bf16)
    X, Y = air.tensor([TOKENS, WIDTH], air.bf16), air.tensor([TOKENS, WIDTH], air.bf16)

    def work(core: Any, tile: Callable[..., air.Buffer]) -> None:
        a, w, y = tile(ROWS, WIDTH), tile(WIDTH, WIDTH), tile(ROWS, WIDTH)
        air.ops.load(a, A[span(core, ROWS), :])
        if is_gated:
            air.ops.load(y, A[span(CORES + core, ROWS), :])
            a[:] = divide(a[:] * y[:], 1 + air.ops.exp(0 - a[:]))
        air.ops.load(w, W[:, :])
        air.ops.load(y, X[span(core, ROWS), :])
        y[:] = y[:] + multiply(a, w, tile(ROWS, WIDTH, of=air.f32))
        air.ops.store(y, Y[span(core, ROWS), :])

    return on_each_core(name, work)


def loaded(module: Module, path: str) -> Callable[..., Any]:
    """Compile a design to files, and give a function that dispatches it on buffer objects."""
    backend = XRTBackend()
    backend.load(backend.compile(module, output_binary_name=path, insts=f"{path}.insts.bin"))
    backend.bo_instr.sync(TO_DEVICE)
    return lambda *buffers: backend.kernel(3, backend.bo_instr, len(backend.instr_v), *buffers).wait()


def on_device(array: Array) -> Any:
    contents = array.astype(bfloat16).tobytes()
    buffer = xrt.bo(xrt.device(0), len(contents), xrt.bo.host_only, 0)
    buffer.write(contents, 0)
    buffer.sync(TO_DEVICE)
    return buffer


def on_the_npu(tokens: Array, mask: Array, blocks: list[list[Array]]) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        project = loaded(normed_product("project", 3), f"{folder}/project")
        attend = loaded(attention(), f"{folder}/attention")
        merge = loaded(residual_product("merge", is_gated=False), f"{folder}/merge")
        widen = loaded(normed_product("widen", 2), f"{folder}/widen")
        narrow = loaded(residual_product("narrow", is_gated=True), f"{folder}/narrow")
    x, causal = on_device(tokens), on_device(mask)
    qkv, heads, middle, hidden = (on_device(np.zeros((n, TOKENS, WIDTH))) for n in (3, 1, 1, 2))
    for w_qkv, w_out, w_up, w_down in [[on_device(w) for w in block] for block in blocks]:
        project(x, w_qkv, qkv)
        attend(qkv, causal, heads)
        merge(heads, w_out, x, middle)
        widen(middle, w_up, hidden)
        narrow(hidden, w_down, middle, x)
    x.sync(FROM_DEVICE)
    return np.frombuffer(x.map(), bfloat16).reshape(TOKENS, WIDTH).astype(np.float32)


def in_numpy(x: Array, mask: Array, blocks: list[list[Array]]) -> Array:
    def normed(rows: Array) -> Any:
        return rows / np.sqrt(np.mean(rows * rows, axis=1, keepdims=True) + EPSILON)

    for w_qkv, w_out, w_up, w_down in blocks:
        q, k, v = (normed(x) @ w_qkv).reshape(3, TOKENS, CORES, HEAD).swapaxes(1, 2)
        shares = np.exp(q @ k.swapaxes(1, 2) / HEAD**0.5 + mask)
        heads = shares @ v / shares.sum(axis=2, keepdims=True)
        x = x + heads.swapaxes(0, 1).reshape(TOKENS, WIDTH) @ w_out[0]
        gate, up = normed(x) @ w_up
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w_down[0]
    return x


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, choices=range(1, 9), default=2)
    count, rng = parser.parse_args().blocks, np.random.default_rng(0)
    tokens = rng.standard_normal((TOKENS, WIDTH), np.float32)
    mask = np.triu(np.full((TOKENS, TOKENS), -1e4, np.float32), 1)
    blocks = [
        [rng.standard_normal((parts, WIDTH, WIDTH), np.float32) / WIDTH**0.5 for parts in (3, 1, 2, 1)]
        for _ in range(count)
    ]
    expected = in_numpy(tokens, mask, blocks)
    # assert_pass would stop comparing at a NaN.
    found = np.nan_to_num(on_the_npu(tokens, mask, blocks), nan=1e9)
    assert_pass(found, expected, rtol=0, atol=MOST_ERROR * np.abs(expected).max())
