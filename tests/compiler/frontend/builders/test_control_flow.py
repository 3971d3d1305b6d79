import pytest

from herdsim.air.dialects import affine, arith, func, scf
from herdsim.air.dialects.air import call, external_func, module_builder
from herdsim.air.extras import types as T
from herdsim.air.ir import AffineMap, AffineSymbolExpr, InsertionPoint, IntegerSet, StringAttr
from herdsim.simulator.diagnostics import ProgramError
from support.building import assert_same, build, builds, refused

BOUNDS = "%c0 = arith.constant 0 : index\n%c8 = arith.constant 8 : index\n%c1 = arith.constant 1 : index\n"


def test_for_with_carried_values():
    @builds(
        "%x: f32",
        BOUNDS
        + """%sum = scf.for %i = %c0 to %c8 step %c1 iter_args(%acc = %x) -> f32 {
          %0 = arith.addf %acc, %x : f32
          scf.yield %0 : f32
        }
        %1:2 = scf.for %i = %c0 to %c8 step %c1 iter_args(%a = %sum, %b = %x) -> (f32, f32) {
          scf.yield %b, %a : f32, f32
        }""",
    )
    def _(x):
        for _i, acc, total in scf.for_(8, iter_args=[x]):  # noqa: B007
            scf.yield_([arith.addf(acc, x)])
        first = total.owner
        for _i, (a, b), results in scf.for_(first.lowerBound, first.upperBound, first.step, [total, x]):
            scf.yield_([b, a])
            assert len(results) == 2


def test_branches():
    @builds(
        "%c: i1, %i: index, %x: f32",
        """scf.if %c {}
        %0 = scf.if %c -> f32 { scf.yield %x : f32 } else { scf.yield %x : f32 }
        %1 = scf.index_switch %i -> f32
        case 2 { scf.yield %x : f32 }
        default { scf.yield %0 : f32 }""",
    )
    def _(c, i, x):
        plain = scf.IfOp(c)
        assert plain.else_block is None
        with InsertionPoint(plain.then_block):
            scf.yield_([])
        both = scf.IfOp(c, [x.type], has_else=True)
        for block in (both.thenRegion.blocks[0], both.else_block):
            with InsertionPoint(block):
                scf.YieldOp([x])
        scf.index_switch(
            [x.type], i, [2], lambda op, n, label: scf.yield_([x]), lambda op: scf.yield_([both.result])
        )


def test_parallel_loops_and_while():
    @builds(
        "%i: index, %c: i1",
        """scf.forall (%a, %b) = (0, %i) to (4, 8) step (1, 2) {}
        scf.parallel (%a) = (%i) to (%i) step (%i) { scf.reduce }
        %0 = scf.while (%a = %i) : (index) -> index { scf.condition(%c) %a : index }
        do { ^bb0(%b: index): scf.yield %b : index }""",
    )
    def _(i, c):
        grid = scf.ForallOp(lower_bounds=[0, i], upper_bounds=[4, 8], steps=[1, 2])
        assert len(grid.induction_variables) == 2
        assert grid.terminator() == grid.terminator()
        with InsertionPoint(scf.ParallelOp([], [i], [i], [i], []).regions[0].blocks.append(T.index())):
            scf.ReduceOp([], 0)
        loop = scf.WhileOp([i.type], [i])
        with InsertionPoint(before := loop.before.blocks.append(i.type)):
            scf.condition(c, before.arguments)
        with InsertionPoint(after := loop.after.blocks.append(i.type)):
            scf.yield_(after.arguments)


def test_affine():
    @builds(
        "%a: memref<8xf32>, %n: index",
        """%0 = affine.apply affine_map<()[s0] -> (s0 * 4 + 1)>()[%n]
        %1 = affine.min affine_map<()[s0] -> (s0, 8)>()[%n]
        affine.for %i = 0 to 8 step 2 {
          %x = affine.load %a[%i] : memref<8xf32>
          affine.store %x, %a[%i] : memref<8xf32>
        }
        affine.if affine_set<()[s0] : (s0 - 1 == 0)>()[%n] {}""",
    )
    def _(a, n):
        s0, same = AffineSymbolExpr.get(0), AffineMap.get_identity(1)
        affine.apply(AffineMap.get(0, 1, [4 * s0 + 1]), [n])
        affine.min(AffineMap.get(0, 1, [s0, s0.get_constant(8)]), [n])
        for i in affine.for_(0, 8, 2):
            affine.store(affine.load(T.f32(), a, [i], same), a, [i], same)
            affine.yield_([])
        with InsertionPoint(
            affine.AffineIfOp(IntegerSet.get(0, 1, [s0 - 1], [True]), cond_operands=[n]).then_block
        ):
            affine.AffineYieldOp([])


def test_functions_and_calls():
    @module_builder
    def module():
        kernel = external_func("kernel", [T.i32()])
        kernel.attributes["link_with"] = StringAttr.get("kernel.o")
        assert kernel.is_external

        @func.FuncOp.from_py_func(T.i32())
        def double(x):
            return arith.AddIOp(x, x)

        main = func.FuncOp("main", ([T.i32()], []))
        with InsertionPoint(main.add_entry_block()):
            func.CallOp(kernel, [double(main.arguments[0])])
            func.CallOp([], "kernel", main.arguments)
            call(kernel, inputs=[5], input_types=[T.i32()])
            func.ReturnOp([])

    assert_same(
        module(),
        """func.func private @kernel(i32) attributes {link_with = "kernel.o"}
        func.func @double(%x: i32) -> i32 {
          %0 = arith.addi %x, %x : i32
          return %0 : i32
        }
        func.func @main(%x: i32) {
          %0 = func.call @double(%x) : (i32) -> i32
          func.call @kernel(%0) : (i32) -> ()
          func.call @kernel(%x) : (i32) -> ()
          %1 = arith.constant 5 : i32
          func.call @kernel(%1) : (i32) -> ()
          return
        }""",
    )


def test_a_forgotten_yield_is_reported_at_the_loop():
    def body():
        for _ in scf.for_(4):
            pass

    with pytest.raises(ProgramError, match="yield") as raised:
        build(body).operation.verify()
    assert raised.value.diagnostic.line == body.__code__.co_firstlineno + 1


def test_an_op_after_the_yield_is_refused():
    def body():
        for i in scf.for_(4):
            scf.yield_([])
            arith.addi(i, i)

    assert refused("comes after the scf.yield", body).line == body.__code__.co_firstlineno + 3


def test_a_failed_build_leaves_no_insertion_point_behind():
    loop = scf.for_(4)
    with pytest.raises(ZeroDivisionError):
        build(lambda: (next(loop), 1 / 0))
    assert InsertionPoint.current is None


def test_misuse():
    assert "//" in refused("not the float 2.0", lambda: next(scf.for_(4 / 2))).hint
    assert "has_else" in refused("not None", lambda c: InsertionPoint(scf.IfOp(c).else_block), "i1").hint
    refused("must be an i1", lambda x: scf.IfOp(x), "i32")
    refused("1 lower bounds, 2 upper bounds", lambda: scf.ForallOp([0], [1, 2], [1]))
    refused(r"passes 1 arguments .* <lambda>\(\)", lambda: func.func(T.i32())(lambda: None))
