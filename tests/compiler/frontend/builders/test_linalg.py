import pytest

from herdsim.air.dialects import arith, linalg
from herdsim.air.dialects.linalg.opdsl import lang
from herdsim.air.dialects.linalg.opdsl.lang import (
    TV,
    BinaryFn,
    D,
    S,
    TensorDef,
    TypeFn,
    U,
    linalg_structured_op,
)
from herdsim.air.extras import types as T
from herdsim.air.ir import AffineMap
from herdsim.compiler.frontend.builders.errors import BuilderError
from support.building import builds, refused

M = "memref<4x4xf32>"
SAME = "affine_map<(d0, d1) -> (d0, d1)>"


@pytest.mark.parametrize(
    ("name", "arity"),
    [(name, 1) for name in ("copy", "exp", "abs", "negf", "rsqrt")]
    + [(name, 2) for name in ("add", "sub", "mul", "div", "max", "min", "powf", "matmul")],
)
def test_named_ops(name, arity):
    @builds(
        f"%a: {M}",
        f"linalg.{name} ins({', '.join(['%a'] * arity)} : {', '.join([M] * arity)}) outs(%a : {M})",
    )
    def _(a):
        getattr(linalg, name)(*[a] * arity, outs=[a])


def test_named_ops_on_tensors_and_with_attributes():
    @builds(
        "%t: tensor<4x4xi32>, %b: tensor<4x4xi8>, %z: i32, %v: tensor<4xi32>",
        """%0 = linalg.fill ins(%z : i32) outs(%t : tensor<4x4xi32>) -> tensor<4x4xi32>
        %1 = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
            ins(%b, %b : tensor<4x4xi8>, tensor<4x4xi8>)
            outs(%0 : tensor<4x4xi32>) -> tensor<4x4xi32>
        %2 = linalg.transpose ins(%1 : tensor<4x4xi32>) outs(%t : tensor<4x4xi32>) permutation = [1, 0]
        %3 = linalg.broadcast ins(%v : tensor<4xi32>) outs(%t : tensor<4x4xi32>) dimensions = [0]""",
    )
    def _(t, b, z, v):
        product = linalg.matmul(b, b, outs=[linalg.fill(z, outs=[t])], cast=TypeFn.cast_unsigned)
        linalg.transpose(product, outs=[t], permutation=[1, 0])
        linalg.broadcast(v, outs=[t], dimensions=[0])


def test_ops_with_bodies():
    @builds(
        f"%a: {M}, %v: memref<4xf32>",
        f"""linalg.generic {{indexing_maps = [{SAME}, {SAME}], iterator_types = ["parallel", "parallel"]}}
            ins(%a : {M}) outs(%a : {M}) {{
        ^bb0(%x: f32, %o: f32):
          %0 = arith.mulf %x, %o : f32
          linalg.yield %0 : f32
        }}
        linalg.reduce ins(%a : {M}) outs(%v : memref<4xf32>) dimensions = [1] (%x: f32, %o: f32) {{
          %0 = arith.addf %x, %o : f32
          linalg.yield %0 : f32
        }}""",
    )
    def _(a, v):
        @linalg.generic([a], [a], [AffineMap.get_identity(2)] * 2, [linalg.IteratorType.parallel] * 2)
        def scale(x, o):
            return arith.mulf(x, o)

        @linalg.reduce([], [a], [v], [1])
        def rows(x: T.f32(), o: T.f32()):
            return arith.addf(x, o)


@pytest.mark.parametrize("body", [lambda x: arith.negf(x), lambda x, out: arith.negf(x)])
def test_the_body_of_a_map_may_leave_out_the_output(body):
    @builds(f"%a: {M}", f"linalg.map {{ arith.negf }} ins(%a : {M}) outs(%a : {M})")
    def _(a):
        linalg.map([], [a], a)(body)


# OpDSL declares operands as the defaults of parameters.
# ruff: noqa: B008
@linalg_structured_op
def elementwise_of(
    lhs=TensorDef(TV.T1),
    rhs=TensorDef(TV.T2),
    out=TensorDef(U, output=True),
    fun=lang.BinaryFnAttrDef(default=BinaryFn.add),
    cast=lang.TypeFnAttrDef(default=TypeFn.cast_signed),
):
    out[None] = fun(cast(U, lhs[None]), cast(U, rhs[None]))


@linalg_structured_op()
def product(A=TensorDef(TV.T1, S.M, S.K), B=TensorDef(TV.T2, S.K), C=TensorDef(U, S.M, output=True)):
    lang.domain(D.k, D.m)
    C[D.m] += TypeFn.cast_signed(U, A[D.m, D.k]) * TypeFn.cast_signed(U, B[D.k])


def test_opdsl_of_any_rank():
    @builds(
        "%a: memref<4x4xi8>, %s: memref<i32>, %o: memref<4x4xi32>",
        f"""linalg.generic {{indexing_maps = [{SAME}, affine_map<(d0, d1) -> ()>, {SAME}],
            iterator_types = ["parallel", "parallel"]}}
            ins(%a, %s : memref<4x4xi8>, memref<i32>) outs(%o : memref<4x4xi32>) {{
        ^bb0(%x: i8, %y: i32, %z: i32):
          %0 = arith.extui %x : i8 to i32
          %1 = arith.muli %0, %y : i32
          linalg.yield %1 : i32
        }}""",
    )
    def _(a, s, o):
        elementwise_of(a, s, outs=[o], fun=BinaryFn.mul, cast=TypeFn.cast_unsigned)


def test_opdsl_contraction_keeps_the_order_of_its_domain():
    @builds(
        "%a: memref<2x4xbf16>, %b: memref<4xi8>, %c: memref<2xf32>",
        """linalg.generic {indexing_maps = [affine_map<(k, m) -> (m, k)>, affine_map<(k, m) -> (k)>,
            affine_map<(k, m) -> (m)>], iterator_types = ["reduction", "parallel"]}
            ins(%a, %b : memref<2x4xbf16>, memref<4xi8>) outs(%c : memref<2xf32>) {
        ^bb0(%x: bf16, %y: i8, %z: f32):
          %0 = arith.extf %x : bf16 to f32
          %1 = arith.sitofp %y : i8 to f32
          %2 = arith.mulf %0, %1 : f32
          %3 = arith.addf %z, %2 : f32
          linalg.yield %3 : f32
        }""",
    )
    def _(a, b, c):
        product(a, b, outs=[c])


def test_opdsl_window_with_strides():
    @linalg_structured_op
    def pool(
        image=TensorDef(U, S.OW * S.SW + S.KW),
        window=TensorDef(TV.T2, S.KW, index_dims=[D.kw]),
        out=TensorDef(U, S.OW, output=True),
        strides=lang.IndexAttrDef(S.SW, default=[1]),
    ):
        lang.domain(D.ow, D.kw)
        out[D.ow] = lang.ReduceFn.max_signed[D.kw](
            image[D.ow * S.SW + D.kw] + TypeFn.cast_signed(U, lang.index(D.kw))
        )

    @builds(
        "%a: memref<8xi32>, %w: memref<2xi32>, %o: memref<4xi32>",
        """linalg.generic {indexing_maps = [affine_map<(o, k) -> (o * 2 + k)>, affine_map<(o, k) -> (k)>,
            affine_map<(o, k) -> (o)>], iterator_types = ["parallel", "reduction"]}
            ins(%a, %w : memref<8xi32>, memref<2xi32>) outs(%o : memref<4xi32>) {
        ^bb0(%x: i32, %y: i32, %z: i32):
          %0 = linalg.index 1 : index
          %1 = arith.index_cast %0 : index to i32
          %2 = arith.addi %x, %1 : i32
          %3 = arith.maxsi %z, %2 : i32
          linalg.yield %3 : i32
        }""",
    )
    def _(a, w, o):
        pool(a, w, outs=[o], strides=[2])


def test_a_definition_with_the_name_of_a_named_op_builds_that_op():
    @linalg_structured_op
    def matmul(
        A=TensorDef(TV.T, S.M, S.K), B=TensorDef(TV.T, S.K, S.N), C=TensorDef(U, S.M, S.N, output=True)
    ):
        lang.domain(D.m, D.n, D.k)
        C[D.m, D.n] += A[D.m, D.k] * B[D.k, D.n]

    narrow = "memref<4x4xbf16>"

    @builds(f"%a: {narrow}, %c: {M}", f"linalg.matmul ins(%a, %a : {narrow}, {narrow}) outs(%c : {M})")
    def _(a, c):
        matmul(a, a, outs=[c])


def test_misuse():
    refused("takes 2 inputs, not 1", lambda a: linalg.add(a, outs=[a]), M)
    refused("outs", lambda a: linalg.add(a, a, a), M)
    refused("gives `B` 1 indices, but its argument has rank 2", lambda a: product(a, a, outs=[a]), M)
    refused("no parameter `funn`", lambda a: elementwise_of(a, a, outs=[a], funn=BinaryFn.mul), M)
    with pytest.raises(BuilderError, match="assigns 0 times to `out`"):
        linalg_structured_op(lambda out=TensorDef(U, output=True): None)
