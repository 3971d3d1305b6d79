"""The vector dialect, lowered and run."""

import numpy as np
import pytest

from support.core_code import array, run

M, V, W, MASK = "vector<2x4xi32>", "vector<4xi32>", "memref<3x4xi32>", "vector<4xi1>"
SIGNATURE = f"(%x: {M}, %v: {V}, %s: i32, %i: index, %m: {W}, %mask: {MASK})"


def evaluate(op, type=None):
    memory = np.arange(100, 112, dtype=np.int32).reshape(3, 4)
    args = np.arange(8, dtype=np.int32).reshape(2, 4), array([3, 1, 0, 2], "i32"), 9, 1, memory
    mask = array([1, 0, 1, 0], "i1")
    if type is None:
        run(SIGNATURE, op, *args, mask)
        return memory.tolist()
    return np.asarray(
        run(f"{SIGNATURE} -> {type}", f"%r = {op}\nreturn %r : {type}", *args, mask)[0]
    ).tolist()


@pytest.mark.parametrize(
    ("op", "type", "expected"),
    [
        (f"vector.extract %x[1, 2] : i32 from {M}", "i32", 6),
        (f"vector.extract %x[%i] : {V} from {M}", V, [4, 5, 6, 7]),
        (f"vector.extract %x[%i, 3] : i32 from {M}", "i32", 7),
        (f"vector.insert %s, %v[2] : i32 into {V}", V, [3, 1, 9, 2]),
        (f"vector.insert %v, %x[%i] : {V} into {M}", M, [[0, 1, 2, 3], [3, 1, 0, 2]]),
        (f"vector.broadcast %v : {V} to {M}", M, [[3, 1, 0, 2]] * 2),
        (
            f"vector.transpose %x, [1, 0] : {M} to vector<4x2xi32>",
            "vector<4x2xi32>",
            [[0, 4], [1, 5], [2, 6], [3, 7]],
        ),
        (f"vector.shuffle %v, %v [7, 0] : {V}, {V}", "vector<2xi32>", [2, 3]),
        (f"vector.interleave %v, %v : {V} -> vector<8xi32>", "vector<8xi32>", [3, 3, 1, 1, 0, 0, 2, 2]),
        ("vector.from_elements %s, %s : vector<2xi32>", "vector<2xi32>", [9, 9]),
        ("vector.step : vector<3xindex>", "vector<3xindex>", [0, 1, 2]),
        (f"vector.create_mask %i : {MASK}", MASK, [1, 0, 0, 0]),
        ("vector.constant_mask [1, 2] : vector<2x3xi1>", "vector<2x3xi1>", [[1, 1, 0], [0, 0, 0]]),
        (
            f"vector.extract_strided_slice %x {{offsets = [1, 1], sizes = [1, 2], strides = [1, 1]}}"
            f" : {M} to vector<1x2xi32>",
            "vector<1x2xi32>",
            [[5, 6]],
        ),
        (
            f"vector.insert_strided_slice %v, %x {{offsets = [0, 0], strides = [1]}} : {V} into {M}",
            M,
            [[3, 1, 0, 2], [4, 5, 6, 7]],
        ),
        (f"vector.reduction <xor>, %v, %s : {V} into i32", "i32", 9),
        (f"vector.multi_reduction <add>, %x, %v [0] : {M} to {V}", V, [7, 7, 8, 12]),
        (f"vector.outerproduct %v, %s, %v : {V}, i32", V, [30, 10, 0, 20]),
        (f"vector.outerproduct %v, %v : {V}, {V}", "vector<4x4xi32>", np.outer(*[[3, 1, 0, 2]] * 2).tolist()),
        (f"vector.transfer_read %m[%i, %c2], %s : {W}, {V}", V, [106, 107, 9, 9]),
        (f"vector.transfer_read %m[%i, %c2], %s {{in_bounds = [true]}} : {W}, {V}", V, [106, 107, 108, 109]),
        (f"vector.transfer_read %m[%i, %c0], %s, %mask : {W}, {V}", V, [104, 9, 106, 9]),
        (
            f"vector.transfer_read %m[%c0, %i], %s {{permutation_map = affine_map<(a, b) -> (0, a)>,"
            f" in_bounds = [true, false]}} : {W}, {M}",
            M,
            [[101, 105, 109, 9]] * 2,
        ),
        (f"vector.maskedload %m[%c2, %i], %mask, %v : {W}, {MASK}, {V} into {V}", V, [109, 1, 111, 2]),
        (f"vector.expandload %m[%c2, %i], %mask, %v : {W}, {MASK}, {V} into {V}", V, [109, 1, 110, 2]),
        (f"vector.gather %m[%i, %c0][%v], %mask, %v : {W}, {V}, {MASK}, {V} into {V}", V, [107, 1, 104, 2]),
    ],
)
def test_ops_that_give_a_value(op, type, expected):
    assert evaluate(op, type) == expected


@pytest.mark.parametrize(
    ("op", "row"),
    [
        (f"vector.transfer_write %v, %m[%c2, %c2] : {V}, {W}", [108, 109, 3, 1]),
        (f"vector.maskedstore %m[%c2, %i], %mask, %v : {W}, {MASK}, {V}", [108, 3, 110, 0]),
        (f"vector.compressstore %m[%c2, %i], %mask, %v : {W}, {MASK}, {V}", [108, 3, 0, 111]),
        (f"vector.scatter %m[%c2, %c0][%v], %mask, %v : {W}, {V}, {MASK}, {V}", [0, 109, 110, 3]),
    ],
)
def test_masked_writes_leave_the_rest_alone(op, row):
    assert evaluate(op) == [[100, 101, 102, 103], [104, 105, 106, 107], row]


def test_bitcast_takes_the_low_nibble_first():
    body = """%n = vector.bitcast %x : vector<2xi8> to vector<4xi4>
        %wide = arith.extui %n : vector<4xi4> to vector<4xi8>
        %back = vector.bitcast %n : vector<4xi4> to vector<1xi16>
        return %wide, %back : vector<4xi8>, vector<1xi16>"""
    wide, back = run("(%x: vector<2xi8>) -> (vector<4xi8>, vector<1xi16>)", body, array([0xF1, 0x2A], "i8"))
    assert (wide.tolist(), back.tolist()) == ([1, 15, 10, 2], [0x2AF1])


@pytest.mark.parametrize(("narrow", "wide", "cast"), [("i8", "i32", "extui"), ("bf16", "f32", "extf")])
def test_a_blocked_gemm_of_contractions(narrow, wide, cast):
    rng = np.random.default_rng(0)
    a, b, c = (array(rng.integers(0, 256, (4, 4, 8, 8)), dtype) for dtype in (narrow, narrow, wide))
    exact = [x.view(np.uint8).astype(int) if narrow == "i8" else x.astype(int) for x in (a, b)]
    expected = c + np.einsum("ikab,kjbc->ijac", *exact)
    m, n, v, w = (f"{kind}x8x8x{dtype}>" for kind in ("memref<4x4", "vector<1") for dtype in (narrow, wide))
    maps = ", ".join(f"affine_map<(z, i, j, k) -> (z, {dims})>" for dims in ("i, k", "k, j", "i, j"))
    kinds = '["parallel", "parallel", "parallel", "reduction"]'
    body = f"""affine.for %i = 0 to 4 {{ affine.for %j = 0 to 4 {{ affine.for %k = 0 to 4 {{
          %x = vector.load %a[%i, %k, %c0, %c0] : {m}, {v}
          %y = vector.load %b[%k, %j, %c0, %c0] : {m}, {v}
          %z = vector.load %c[%i, %j, %c0, %c0] : {n}, {w}
          %p = arith.{cast} %x : {v} to {w}
          %q = arith.{cast} %y : {v} to {w}
          %r = vector.contract {{indexing_maps = [{maps}], iterator_types = {kinds}}}
            %p, %q, %z : {w}, {w} into {w}
          vector.store %r, %c[%i, %j, %c0, %c0] : {n}, {w}
        }} }} }}"""
    run(f"(%a: {m}, %b: {m}, %c: {n})", body, a, b, c)
    assert np.array_equal(c, expected)
