"""Loops of small contractions that run as one matrix product give the reference evaluator's very bits."""

import numpy as np
import pytest

from herdsim.simulator.compute.loops import products
from herdsim.simulator.diagnostics import HerdsimError
from support.core_code import array, code_of, routine_of, run

CONTRACT = """vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
    affine_map<(m, n, k) -> (m, n)>], iterator_types = ["parallel", "parallel", "reduction"]}"""
WHOLE = "{in_bounds = [true, true]}"


def gemm(narrow="bf16", wide="f32", stored=None, row="%i", first_factor="%a"):
    """c[core] += a @ b on 16 x 16 matrices, in blocks of 4 x 4. The sum is rounded to `stored` after each block."""
    stored = stored or wide
    extend, zero = ("arith.extf", "0.0") if "f" in wide else ("arith.extsi", "0")
    factor, sums = f"memref<16x16x{narrow}>", f"memref<2x16x16x{stored}>"
    x, y, z = (f"vector<4x4x{name}>" for name in (narrow, wide, stored))
    widen, round_off = (
        (f"arith.extf %old : {z} to {y}", f"arith.truncf %sum : {y} to {z}")
        if stored != wide
        else (f"vector.shape_cast %old : {z} to {y}", f"vector.shape_cast %sum : {y} to {z}")
    )
    body = f"""
        %p = arith.constant {zero} : {narrow}
        %q = arith.constant {zero} : {stored}
        scf.for %i = %c0 to %c16 step %c4 {{ scf.for %j = %c0 to %c16 step %c4 {{
          %start = vector.transfer_read %c[%core, {row}, %j], %q {WHOLE} : {sums}, {z}
          %end = scf.for %k = %c0 to %c16 step %c4 iter_args(%old = %start) -> {z} {{
            %u = vector.transfer_read {first_factor}[%i, %k], %p {WHOLE} : {factor}, {x}
            %v = vector.transfer_read %b[%k, %j], %p {WHOLE} : {factor}, {x}
            %s = {extend} %u : {x} to {y}
            %t = {extend} %v : {x} to {y}
            %acc = {widen}
            %sum = {CONTRACT} %s, %t, %acc : {y}, {y} into {y}
            %new = {round_off}
            scf.yield %new : {z}
          }}
          vector.transfer_write %end, %c[%core, {row}, %j] {WHOLE} : {z}, {sums}
        }} }}"""
    return f"(%a: {factor}, %b: {factor}, %c: {sums}, %core: index)", body


def operands(narrow="bf16", stored="f32"):
    random = np.random.default_rng(0)
    shapes = ((16, 16), narrow), ((16, 16), narrow), ((2, 16, 16), stored)
    return [array(random.normal(0, 40, shape), dtype) for shape, dtype in shapes]


@pytest.fixture
def plans(monkeypatch):
    made, make = [], products.ProductNest._plan

    def noting(*arguments):
        made.append(make(*arguments))
        return made[-1]

    monkeypatch.setattr(products.ProductNest, "_plan", noting)
    return made


@pytest.mark.parametrize("types", [("bf16", "f32", "f32"), ("bf16", "f32", "bf16"), ("i8", "i32", "i32")])
@pytest.mark.parametrize("core", [0, 1])
def test_a_product_agrees_with_the_reference(types, core, plans):
    run(*gemm(*types), *operands(types[0], types[2]), core)
    assert len(plans) == 1


def test_one_plan_serves_every_core(plans):
    a, b, c = operands("i8", "i32")
    expected = c + a.astype(np.int32) @ b.astype(np.int32)
    routine = routine_of(code_of(*gemm("i8", "i32")))
    for core in (1, 0):
        routine.run((a, b, c, core))
    assert np.array_equal(c, expected) and len(plans) == 1


def test_a_core_past_the_end_is_out_of_bounds():
    routine = routine_of(code_of(*gemm()))
    with pytest.raises(HerdsimError, match="out-of-bounds"):
        routine.run((*operands(), 2))


@pytest.mark.parametrize("change", [{"row": "%c0"}, {"row": "%core"}, {"first_factor": "%b"}])
def test_other_nests_of_contractions_agree_too(change):
    run(*gemm(**change), *operands(), 1)
