import pytest

from herdsim.air import api as air
from herdsim.compiler.ir.ops import constant_of
from herdsim.compiler.ir.verifier import verify
from support.api_kernels import bounds, in_herd, in_segment, named, only, outline, traced

READ, SPREAD, WRITE = "vector.transfer_read", "vector.broadcast", "vector.transfer_write"


def assignment(function, dtype=air.bf16, shape=(4, 64), vector=None):
    def body(k):
        a, out = k.l1(shape), k.l1(shape, vector=vector)
        out[:] = function(a[:], k)

    module = traced(in_herd(body), dtype=dtype)
    verify(module)
    return module


@pytest.mark.parametrize(
    ("dtype", "columns", "vector", "step"),
    [
        (air.bf16, 64, None, 16),
        (air.f32, 64, None, 16),
        (air.i8, 64, None, 32),
        (air.i32, 64, 8, 8),
        (air.i32, 64, 0, 1),
        (air.bf16, 24, None, 1),
        (air.ui8, 64, None, 1),
    ],
)
def test_the_last_dimension_is_vectorised_when_the_width_divides_it(dtype, columns, vector, step):
    rows, inner = named(assignment(lambda a, k: a, dtype, (4, columns), vector), "scf.for")
    assert (bounds(rows), bounds(inner)) == ((0, 4, 1), (0, columns, step))
    assert outline(inner.body) == ([READ, WRITE] if step > 1 else ["memref.load", "memref.store"])


@pytest.mark.parametrize(
    ("function", "dtype", "ops"),
    [
        (lambda a, k: 2 * a + a, air.bf16, [SPREAD, READ, "arith.mulf", READ, "arith.addf"]),
        (lambda a, k: 10 / a, air.i32, [SPREAD, READ, "arith.divsi"]),
        (lambda a, k: -a, air.i16, [SPREAD, READ, "arith.subi"]),
        (lambda a, k: 0.0, air.f32, [SPREAD]),
        (lambda a, k: a + k.y, air.i32, [READ, "arith.index_cast", SPREAD, "arith.addi"]),
        (lambda a, k: air.ops.relu(a), air.i8, [READ, SPREAD, "arith.maxsi"]),
        (lambda a, k: air.ops.minimum(6, a), air.f16, [SPREAD, READ, "arith.minimumf"]),
        (
            lambda a, k: air.ops.sigmoid(a),
            air.bf16,
            [SPREAD, SPREAD, READ, "arith.mulf", "math.tanh", SPREAD, "arith.addf", "arith.mulf"],
        ),
    ],
)
def test_an_expression_is_one_loop_body_in_the_order_written(function, dtype, ops):
    assert outline(named(assignment(function, dtype), "scf.for")[-1].body) == [*ops, WRITE]


def test_a_long_expression_does_not_exhaust_the_stack():
    assert len(named(assignment(lambda a, k: sum([a] * 1200), air.i32), "arith.addi")) == 1200


@pytest.mark.parametrize(
    ("dtype", "number", "stored"), [(air.f32, 3, 3.0), (air.i32, 3.0, 3), (air.i8, 200, -56)]
)
def test_a_scalar_takes_the_buffers_type(dtype, number, stored):
    found = constant_of(only(assignment(lambda a, k: number, dtype), SPREAD).operands[0])
    assert (found, type(found)) == (stored, type(stored))


def test_a_buffer_of_rank_zero_needs_no_loop():
    module = assignment(lambda a, k: a + 1, air.f32, ())
    assert not named(module, "scf.for")
    assert len(only(module, "memref.store").operands) == 2


@pytest.mark.parametrize(
    ("a", "b", "acc", "name"),
    [
        ([8], [8], [], "linalg.dot"),
        ([8], [8, 4], [4], "linalg.vecmat"),
        ([2, 8], [8], [2], "linalg.matvec"),
        ([2, 8], [8, 4], [2, 4], "linalg.matmul"),
    ],
)
def test_dot_picks_its_op_by_rank(a, b, acc, name):
    def body(k):
        air.ops.dot(k.l1(a), k.l1(b), acc=k.l1(acc, air.f32), kernel="mine")

    module = traced(in_herd(body), dtype=air.bf16)
    verify(module)
    assert only(module, name).attr("library_call") == "mine"


def test_a_transposed_operand_changes_only_the_indexing_maps():
    module = traced(
        in_herd(lambda k: air.ops.dot(k.l1([2, 8]), k.l1([4, 8]), k.l1([2, 4]), transpose_b=True))
    )
    maps = only(module, "linalg.matmul").attr("indexing_maps")
    assert [map.results for map in maps] == [("d0", "d2"), ("d1", "d2"), ("d0", "d1")]


@pytest.mark.parametrize(
    ("narrow", "wide", "arithmetic"),
    [
        (air.bf16, air.f32, ["arith.extf", "arith.extf", "arith.mulf", "arith.addf"]),
        (air.bf16, air.bf16, ["arith.mulf", "arith.addf"]),
        (air.i8, air.i32, ["arith.extsi", "arith.extsi", "arith.muli", "arith.addi"]),
    ],
)
def test_a_micro_tiled_product_accumulates_into_the_cores_slab(narrow, wide, arithmetic):
    micro = air.micro_tile(4, 8, 4)

    def stage(k):
        acc = air.alloc(micro.c(32, 16, lead=(2, 2)), wide, scope=k.segment.shared())

        def body(k):
            acc[:] = 0
            air.ops.dot(k.l1(micro.a(32, 24)), k.l1(micro.b(24, 16)), acc=acc)

        in_herd(body)(k)

    module = traced(in_segment(stage), dtype=narrow)
    verify(module)
    product = only(module, "linalg.generic")
    assert outline(product.body) == arithmetic
    assert [value.type.shape for value in product.operands] == [
        (1, 1, 3, 8, 4, 8),
        (1, 1, 4, 3, 8, 4),
        (1, 1, 4, 8, 4, 4),
    ]
    assert [i for i, kind in enumerate(product.attr("iterator_types")) if kind == "reduction"] == [2, 5, 8]
    assert only(module, "linalg.fill").operands[1].type == product.operands[2].type


def test_an_extern_is_declared_from_its_first_call_and_linked_to_the_herd():
    scale = air.extern("scale", object="scale.o", scalars=[air.bf16, air.i32])

    def body(k):
        tile = k.l1([32])
        scale(2, tile, k.x * 4)
        scale(0.5, tile, 7)

    for _ in range(2):
        module = traced(in_herd(body), dtype=air.ui8)
        verify(module)
        declaration = module.body.ops[0]
        assert str(declaration.attr("function_type")) == "(bf16, memref<32xui8, 2 : i32>, i32) -> ()"
        assert declaration.attr("link_with") == only(module, "air.herd").attr("link_with") == "scale.o"
        first, second = named(module, "func.call")
        assert first.operands[2].op.name == "arith.index_cast"
        assert [constant_of(second.operands[i]) for i in (0, 2)] == [0.5, 7]
