import pytest

from herdsim.air.dialects import air, arith
from herdsim.air.dialects.air import AsyncTokenType, MemorySpace, T, dma_memcpy_nd, herd, launch, segment
from herdsim.air.dialects.func import FuncOp
from herdsim.air.dialects.memref import AllocOp
from herdsim.air.ir import InsertionPoint, IntegerAttr, MemRefType, UnitAttr
from herdsim.simulator.diagnostics import ProgramError, UnsupportedError
from support.building import assert_same, build, builds, refused

L3, L2 = "memref<8xi32>", "memref<8xi32, 1 : i32>"


def l2_buffer():
    return AllocOp(
        MemRefType.get([8], T.i32(), memory_space=IntegerAttr.get(T.i32(), MemorySpace.L2)), [], []
    )


@pytest.mark.parametrize("pick", [lambda op: op, lambda op: op.result, lambda op: op.operation])
def test_an_l2_buffer_reaches_a_herd_as_an_op_or_as_its_result(pick):
    @builds(
        f"%a: {L3}",
        f"""%c3 = arith.constant 3 : index
        air.launch (%l) in (%n=%c3) args(%b=%a) : {L3} {{
          air.segment @seg args(%c=%b) : {L3} {{
            %tile = memref.alloc() : {L2}
            %c1 = arith.constant 1 : index
            %c2 = arith.constant 2 : index
            air.herd @cores tile (%x, %y) in (%sx=%c1, %sy=%c2) args(%d=%c, %t=%tile) : {L3}, {L2}
                attributes {{link_with = "k.o", x_loc = 1}} {{
              air.dma_memcpy_nd (%t[] [] [], %d[%y] [8] [1]) : ({L2}, {L3})
            }}
          }}
        }}""",
    )
    def _(a):
        @launch(sizes=[3], operands=[a])
        def outer(point, n, b):
            @segment(name="seg", operands=[b])
            def middle(c):
                @herd(name="cores", sizes=[1, 2], operands=[c, pick(l2_buffer())], link_with="k.o")
                def inner(x, y, sx, sy, d, t):
                    dma_memcpy_nd(t, d, src_offsets=[y], src_sizes=[8], src_strides=[1])

                inner.attributes["x_loc"] = IntegerAttr.get(T.i64(), 1)


def test_an_op_with_several_results_must_have_one_picked():
    found = refused("has 2 results", lambda x: herd(operands=[arith.MulSIExtendedOp(x, x)]), "i32")
    assert found.hint.startswith("pick one")


def test_a_buffer_that_was_not_passed_builds_and_fails_isolation():
    def body(a):
        @segment(name="seg", operands=[a])
        def middle(b):
            tile_in_l2 = l2_buffer()

            @herd(name="cores", operands=[b])
            def inner(x, y, sx, sy, c):
                dma_memcpy_nd(tile_in_l2, c)

    module = build(body, L3)
    with pytest.raises(ProgramError) as raised:
        module.operation.verify()
    found, first = raised.value.diagnostic, body.__code__.co_firstlineno
    assert (found.code, found.file, found.line) == ("isolation", __file__, first + 7)
    assert "tile_in_l2" in found.message
    assert [other.location.line for other in found.related] == [
        l2_buffer.__code__.co_firstlineno + 1,
        first + 5,
    ]


def test_channels():
    @air.module_builder
    def module():
        air.Channel("plain")
        air.Channel("fan", size=[1, 1], broadcast_shape=[2, 1], buffer_resources=2)
        air.channel("packets", size=[2], channel_type="npu_dma_packet")

        @FuncOp.from_py_func(T.memref(8, T.i32()), T.index())
        def f(a, i):
            air.ChannelPut("plain", a, [i], [4], [1], pad_before=[1], pad_after=[3])
            air.ChannelGet("packets", a, indices=[1])

    assert_same(
        module(),
        f"""air.channel @plain []
        air.channel @fan [1, 1] {{broadcast_shape = [2 : index, 1 : index], buffer_resources = 2}}
        air.channel @packets [2] {{channel_type = "npu_dma_packet"}}
        func.func @f(%a: {L3}, %i: index) {{
          air.channel.put @plain[] (%a[%i] [4] [1])
            {{pad_before = array<i32: 1>, pad_after = array<i32: 3>}} : ({L3})
          %c1 = arith.constant 1 : index
          air.channel.get @packets[%c1] (%a[] [] []) : ({L3})
          return
        }}""",
    )


def test_tokens():
    @builds(
        f"%a: {L3}",
        f"""%t0, %tile = air.execute -> ({L2}) {{
          %0 = memref.alloc() : {L2}
          air.execute_terminator %0 : {L2}
        }}
        %t1 = air.dma_memcpy_nd async [%t0] (%tile[] [] [], %a[] [] []) : ({L2}, {L3})
        %t2 = air.segment async [%t1] attributes {{tag}} {{}}
        %t3 = air.wait_all async [%t1, %t2]
        air.wait_all [%t3]""",
    )
    def _(a):
        token = AsyncTokenType.get()
        made = air.ExecuteOp(token, [T.memref(8, T.i32(), memory_space=IntegerAttr.get(T.i32(), 1))], [])
        with InsertionPoint(made.region.blocks.append()):
            air.execute_terminator([l2_buffer()])
        copied = dma_memcpy_nd(made.results_[0], a, [made.async_token], token)

        @segment(async_token=token, async_dependencies=[copied], attributes={"tag": UnitAttr.get()})
        def ran():
            pass

        air.wait_all(None, [air.WaitAllOp(token, [copied.async_token, ran])])


def test_a_decorator_needs_no_parentheses():
    @builds("", "air.launch () in () {}")
    def _():
        launch(lambda: None)


def test_misuse():
    found = refused(
        r"passes 5 arguments .* <lambda>\(x, y, b\)", lambda a: herd(operands=[a])(lambda x, y, b: 0), L3
    )
    assert found.hint == "give it 2 ids, then 2 sizes, then 1 for `operands`"
    refused("go together", lambda a: dma_memcpy_nd(a, a, pad_before=[1]), L3)
    refused("entry 0 of `src_sizes`", lambda a: dma_memcpy_nd(a, a, src_sizes=[8 / 2]), L3)
    refused("must be an async token", lambda a: air.wait_all(None, [a]), L3)
    with pytest.raises(UnsupportedError, match="did you mean `src_offsets`"):
        build(lambda a: dma_memcpy_nd(a, a, offsets=[0]), L3)
