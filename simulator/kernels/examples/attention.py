"""The steps of flash attention on one tile of queries.

Scores (`g` in the functions' names) and the output so far (`gp`) are held in panels, as in matmul.py. `u` is
each row's running maximum, `s` its running sum, and `r` the factor by which a new maximum shrinks old terms.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from herdsim.simulator.kernels.call import Call, Operand
from herdsim.simulator.kernels.examples import moves
from herdsim.simulator.kernels.examples.matmul import accumulate, pack, product_work, unpack
from herdsim.simulator.kernels.examples.plan import (
    Entry,
    Plan,
    common_size,
    f32,
    product_shape,
    require,
    require_shapes,
    setting,
    size_bytes,
    sizes,
    span,
    takes,
)
from herdsim.simulator.program.dtypes import Array

# The lowest finite bf16 stands for minus infinity in a maximum, so that a wholly masked row gives no NaN.
_LOWEST = np.float32(-(2 - 2**-7) * 2.0**127)
_INPUT_PANEL = 8


class _Variant(NamedTuple):
    panel: int
    # Whether the factor 1 / sqrt(head size) goes into every exp, and not into the scores beforehand.
    scales_in_exp: bool


class _Tile(NamedTuple):
    """Row by row arithmetic on a flat buffer of panels, or on one for each core."""

    rows: int
    panel: int

    def load(self, tile: Array) -> Array:
        return f32(tile).reshape(*tile.shape[:-1], -1, self.rows * self.panel)

    def spread(self, by_row: Array) -> Array:
        return by_row.repeat(self.panel, -1)[..., None, :]

    def reduce(self, operation: np.ufunc, tile: Array) -> Array:
        # NumPy reduces a short last axis slowly, so the panel is turned first.
        panel = operation.reduce(tile, -2).reshape(*tile.shape[:-2], self.rows, self.panel)
        return operation.reduce(panel.swapaxes(-1, -2).copy(), -2)

    def maximum(self, tile: Array) -> Array:
        return np.maximum(self.reduce(np.maximum, tile), _LOWEST)


def _tile(variant: _Variant, call: Call, tile: int, by_row: int) -> tuple[_Tile, int]:
    size, rows = call.operands[tile].size, call.operands[by_row].size
    require_shapes(size % (rows * variant.panel) == 0, call, f"a tile of whole panels, {variant.panel} wide")
    return _Tile(rows, variant.panel), size


def _softmax_scale(call: Call) -> Callable[[], float]:
    """The head may be several tiles wide, so no operand shows its size."""
    head_size = setting(call, "dk_full")
    return lambda: head_size() ** -0.5


def _exp_scale(variant: _Variant, call: Call) -> Callable[[], float]:
    return _softmax_scale(call) if variant.scales_in_exp else lambda: 1.0


def _product_shape(variant: _Variant, call: Call) -> tuple[int, int, int]:
    m, k, n = product_shape(call, *sizes(call))
    require_shapes(k % _INPUT_PANEL == n % variant.panel == 0, call, "matrices of whole panels")
    return m, k, n


def _queries_by_keys(variant: _Variant, call: Call) -> Plan:
    m, k, n = _product_shape(variant, call)

    def run(queries: Array, keys: Array, scores: Array) -> None:
        # BLAS is quicker on small matrices that it need not transpose, by more than this copy costs.
        columns = f32(keys).reshape(*keys.shape[:-1], -1, n, _INPUT_PANEL).mT.reshape(*keys.shape[:-1], k, n)
        product = unpack(queries, m, _INPUT_PANEL) @ columns
        accumulate(scores, pack(product, variant.panel))

    return Plan(run, product_work("matmul_bf16", m, k, n), together=True)


def _scores_by_values(variant: _Variant, call: Call) -> Plan:
    m, k, n = _product_shape(variant, call)

    def run(scores: Array, values: Array, out: Array) -> None:
        product = unpack(scores, m, variant.panel) @ unpack(values, k, variant.panel)
        accumulate(out, pack(product, variant.panel))

    return Plan(run, product_work("matmul_bf16", m, k, n), together=True)


def _row_maxima(variant: _Variant, call: Call) -> Plan:
    tile, size = _tile(variant, call, 0, 1)
    work = {"row_fold": size}
    return Plan(
        lambda scores, out: np.copyto(out, tile.maximum(tile.load(scores)), "unsafe"), work, together=True
    )


def _row_sums(variant: _Variant, call: Call) -> Plan:
    tile, size = _tile(variant, call, 0, 1)
    work = {"row_fold": size}
    return Plan(
        lambda scores, out: np.copyto(out, tile.reduce(np.add, tile.load(scores)), "unsafe"),
        work,
        together=True,
    )


def _by_row(operation: np.ufunc, variant: _Variant, call: Call) -> Plan:
    tile, size = _tile(variant, call, 1, 0)

    def run(factors: Array, out: Array) -> None:
        values = tile.load(out)
        out[:] = operation(values, tile.spread(f32(factors)), out=values).reshape(out.shape)

    return Plan(run, {"row_scale": size}, together=True)


def _exp_scores(variant: _Variant, call: Call) -> Plan:
    (tile, size), scale = _tile(variant, call, 1, 0), _exp_scale(variant, call)

    def run(maxima: Array, scores: Array) -> None:
        scores[:] = np.exp((tile.load(scores) - tile.spread(f32(maxima))) * scale()).reshape(scores.shape)

    return Plan(run, {"exp": size}, together=True)


def _exp_difference(variant: _Variant, call: Call) -> Plan:
    scale = _exp_scale(variant, call)

    def run(old: Array, new: Array, out: Array) -> None:
        out[:] = np.exp((f32(old) - f32(new)) * scale())

    return Plan(run, {"exp": common_size(call)}, together=True)


def _fused_softmax(variant: _Variant, call: Call) -> Plan:
    tile, size = _tile(variant, call, 0, 1)
    require_shapes(len(set(sizes(call)[1:])) == 1, call, "three vectors of one size")
    scale, exp_scale = _softmax_scale(call), _exp_scale(variant, call)

    def run(scores: Array, maxima: Array, sums: Array, factors: Array) -> None:
        if not variant.scales_in_exp:
            scores[:] = f32(scores) * scale()
        values, old = tile.load(scores), f32(maxima)
        new = np.maximum(tile.maximum(values), old)
        values -= tile.spread(new)
        values *= exp_scale()
        scores[:] = np.exp(values, out=values).reshape(scores.shape)
        factors[:] = np.exp((old - new) * exp_scale())
        maxima[:] = new
        sums[:] = tile.reduce(np.add, tile.load(scores))

    work = {"exp": size + tile.rows, "row_fold": 2 * size}
    return Plan(run, work if variant.scales_in_exp else work | {"tile_update": size}, together=True)


def _mask(variant: _Variant, call: Call) -> Plan:
    """Hide keys after their query, and keys that a window of whole tiles has left behind."""
    shape = call.operands[0].shape or ()
    require_shapes(len(shape) == 2 and shape[1] % variant.panel == 0, call, "scores of [queries, keys]")
    later = np.arange(shape[1]).reshape(-1, 1, variant.panel) > np.arange(shape[0])[:, None]

    def run(scores: Array, query: int, key: int, window: int | None = None) -> None:
        oldest = -np.inf if window is None else query - window
        if key > query or key < oldest:
            scores.fill(-np.inf)
        elif key in (query, oldest):
            scores[..., (later if key == query else ~later).ravel()] = -np.inf

    # The tiles' indices come from memory, so the cost cannot follow them. Each costs what a hidden one does.
    return Plan(run, {"fill": size_bytes(call, 0)}, together=True)


def _combine(formula: Callable[..., Array], call: Call) -> Plan:
    """The last operand becomes a formula of them all."""

    def run(*operands: Array) -> None:
        operands[-1][:] = formula(*map(f32, operands))

    return Plan(run, {"tile_update": common_size(call)}, together=True)


@takes("inout bf16")
def _scale_scores(call: Call) -> Plan:
    scale = _softmax_scale(call)
    return _combine(lambda scores: scores * scale(), call)


@takes("out bf16")
def _fill_lowest(call: Call) -> Plan:
    return Plan(lambda out: out.fill(_LOWEST), {"fill": size_bytes(call, 0)}, together=True)


@takes("int, in bf16, out bf16")
def _copy_to(call: Call) -> Plan:
    return Plan(
        lambda at, source, out: np.copyto(span(out, at, source.shape[-1]), source),
        {"copy": size_bytes(call, 1)},
        together=True,
    )


@takes("from bf16, out bf16")
def _copy_tile(call: Call) -> Plan:
    return Plan(
        lambda source, out: np.copyto(out, span(source, 0, out.shape[-1])),
        {"copy": size_bytes(call, 1)},
        together=True,
    )


@takes("from bf16, out bf16, int")
def _copy_half(call: Call) -> Plan:
    """The upper or lower rows of a tile that has twice as many."""
    shape = call.operands[1].shape or ()
    require_shapes(len(shape) == 2 and shape[1] % _INPUT_PANEL == 0, call, "a target of [queries, head size]")

    def run(source: Array, out: Array, half: int) -> None:
        require(half in (0, 1), f"the half is 0 or 1, but got {half}")
        halves = span(source, 0, 2 * out.shape[-1]).reshape(-1, 2, shape[0] * _INPUT_PANEL)
        out[:] = halves[:, half].reshape(out.shape)

    return Plan(run, {"copy": size_bytes(call, 1)}, together=True)


def _chunk_of(entry: Entry, width: str, chunked: tuple[int, ...]) -> Entry:
    """A function that works on one chunk of the columns of some operands, chosen by a last integer."""
    parameters = entry.signature.split(", ")
    for i in chunked:
        parameters[i] = "out bf16" if "out" in parameters[i] else "from bf16"

    def plan(call: Call) -> Plan:
        operands = list(call.operands[:-1])
        for i in chunked:
            shape = operands[i].shape or ()
            require_shapes(len(shape) == 2, call, f"a matrix as operand {i}")
            operands[i] = Operand("bf16", (shape[0], setting(call, width)()))
        inner = entry.plan(call._replace(operands=tuple(operands)))

        def run(*args: Array) -> None:
            *given, chunk = args
            for i in chunked:
                given[i] = span(given[i], int(chunk) * operands[i].size, operands[i].size)
            inner.run(*given)

        return inner._replace(run=run)

    return Entry(", ".join([*parameters, "int"]), plan)


def _functions(variant: _Variant) -> dict[str, Entry]:
    def entry(signature: str, plan: Callable[[_Variant, Call], Plan]) -> Entry:
        return Entry(signature, partial(plan, variant))

    return {
        "matmul_a_b_bf16": entry("in bf16, in bf16, inout bf16", _queries_by_keys),
        "matmul_g_b_bf16": entry("in bf16, in bf16, inout bf16", _scores_by_values),
        "fused_softmax": entry("inout bf16, inout bf16, out bf16, out bf16", _fused_softmax),
        "max_g_bf16": entry("in bf16, out bf16", _row_maxima),
        "sum_g": entry("in bf16, out bf16", _row_sums),
        "exp_g_minus_u": entry("in bf16, inout bf16", _exp_scores),
        "exp_up_minus_u": entry("in bf16, in bf16, out bf16", _exp_difference),
        "mul_r_gp": entry("in bf16, inout bf16", partial(_by_row, np.multiply)),
        "div_gp_sp": entry("in bf16, inout bf16", partial(_by_row, np.divide)),
        "apply_causal_mask": entry("out bf16, int, int", _mask),
        "maximum_up_u_bf16": Entry("in bf16, inout bf16", partial(_combine, np.maximum)),
        "add_gp_g": Entry("in bf16, inout bf16", partial(_combine, np.add)),
        "accum_sp_r_s": Entry(
            "in bf16, in bf16, inout bf16", partial(_combine, lambda old, r, s: old * r + s)
        ),
        "zero_fill_g_bf16": moves.zero,
        "zero_fill_gp_bf16": moves.zero,
        "zero_fill_sp_bf16": moves.zero,
        "neg_inf_fill_up_bf16": _fill_lowest,
        "vector_copy_32elems": _copy_to,
        "copy_tile": _copy_tile,
    }


NPU1 = _functions(_Variant(panel=4, scales_in_exp=False)) | {"scale_g_bf16": _scale_scores}

NPU2 = _functions(_Variant(panel=8, scales_in_exp=True))
NPU2 |= {
    "apply_window_mask": NPU2["apply_causal_mask"]._replace(signature="out bf16, int, int, int"),
    "copy_half_tile": _copy_half,
    "zero_fill_gp_bf16_all": moves.zero,
    "div_gp_sp_all": NPU2["div_gp_sp"],
    "matmul_a_b_bf16_chunk": _chunk_of(NPU2["matmul_a_b_bf16"], "dk", (0, 1)),
    "matmul_g_b_bf16_chunk": _chunk_of(NPU2["matmul_g_b_bf16"], "dv", (1, 2)),
    "copy_half_tile_at": _chunk_of(_copy_half, "dk", (1,)),
    "zero_fill_gp_bf16_at": _chunk_of(moves.zero, "dv", (0,)),
    "mul_r_gp_at": _chunk_of(NPU2["mul_r_gp"], "dv", (1,)),
    "div_gp_sp_at": _chunk_of(NPU2["div_gp_sp"], "dv", (1,)),
}
