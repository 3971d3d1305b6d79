import pickle
from itertools import product

import numpy as np
import pytest

from herdsim.air import api as air
from herdsim.air.api import ops
from herdsim.simulator.diagnostics import HerdsimError
from support.api_kernels import in_herd, in_segment, launch_of, traced

MM = air.micro_tile(4, 8, 4)
EXIT_STATUS = {NotImplementedError: 3}


def assign(buffer, value, key=slice(None)):
    buffer[key] = value


def refusal(action, kind, words):
    with pytest.raises(kind) as caught:
        action()
    error = caught.value
    assert isinstance(error, HerdsimError)
    assert words in str(error)
    assert error.exit_status == EXIT_STATUS.get(kind, 1)
    return error.diagnostic


def by_words(cases):
    return pytest.mark.parametrize(("action", "kind", "words"), cases, ids=[words for _, _, words in cases])


@by_words(
    [
        (lambda: air.tensor([4], np.int32), TypeError, "use air.api.i32"),
        (lambda: air.tensor(4, air.i32), TypeError, "write [4]"),
        (lambda: air.tensor([4, -1], air.i32), ValueError, "must be positive"),
        (lambda: air.tensor([4.5], air.i32), TypeError, "not 4.5"),
        (lambda: air.symbol(hint=[1, 2]), TypeError, "choices="),
        (lambda: air.symbol(choices=4), TypeError, "hint="),
        (lambda: air.symbol(choices=[]), ValueError, "is empty"),
        (lambda: air.symbol(choices=[1, 2], hint=3), ValueError, "not among"),
        (lambda: air.herd([1, 2]), TypeError, "made of ranges"),
        (lambda: air.herd(range(0, 100, 32)), ValueError, "partial tile of 4"),
        (lambda: air.herd(range(0)), ValueError, "range(0, 0) is empty"),
        (lambda: air.herd(range(8, 16)), NotImplementedError, "starts at 8"),
        (lambda: air.herd(product(range(2, 8), range(2))), NotImplementedError, "starts at 2"),
        (lambda: air.herd(product(range(0, 8, 8), range(2))), ValueError, "loses its tile size"),
        (lambda: air.herd(product([0, 1, 3], range(2))), ValueError, "not evenly spaced"),
        (lambda: air.herd(range(4), shape=[3]), ValueError, "shared evenly"),
        (lambda: air.herd(range(4), shape=[2, 2]), ValueError, "one extent for each axis"),
        (lambda: air.herd(range(4), target="npu9"), ValueError, "no target 'npu9'"),
        (lambda: air.herd(range(4)).body(lambda x: None), RuntimeError, "@launch.body"),
        (lambda: air.herd(range(4)).shared(), NotImplementedError, "segment.shared()"),
        (lambda: air.segment([range(2)] * 3), NotImplementedError, "not 3"),
        (lambda: air.alloc([4], air.i32), ValueError, "which memory"),
        (lambda: air.alloc([4], air.i32, scope="L1"), NotImplementedError, "as a scope"),
        (lambda: air.channel("c", size=2), TypeError, "write [2]"),
        (lambda: air.channel("c", broadcast_shape=[2]), ValueError, "size=None"),
        (lambda: air.channel("c", [2], [3]), ValueError, "cannot broadcast"),
        (lambda: air.channel("c", channel_type="npu_mmio"), NotImplementedError, "channel_type="),
        (lambda: air.channel("c", [1], [2], "npu_cascade"), ValueError, "two neighbours"),
        (lambda: air.tensor([4], air.i4), TypeError, "cannot be i4"),
        (lambda: air.herd(range(1), at=(0,)), ValueError, "column and the row"),
        (lambda: air.herd(range(1), params=[3]), TypeError, "what air.rtp returns"),
        (lambda: air.launch(repeat=air.tensor([2], air.i32)), TypeError, "rank-0 integer tensor"),
        (lambda: air.launch(attrs="a"), TypeError, "attrs="),
        (lambda: air.extern("f", "f.o", link_with="g.o"), ValueError, "both link_with="),
        (lambda: air.extern("f"), ValueError, "no object file"),
        (lambda: air.extern("f", "f.o", [air.ui8]), NotImplementedError, "air.api.i8"),
        (lambda: MM.a(30, 8), ValueError, "30 long in M"),
        (lambda: air.wait(3), TypeError, "air.wait takes"),
        (lambda: air.jit(4), NotImplementedError, "newer than herdsim"),
        (lambda: ops.exp(1), TypeError, "ops.exp cannot take an int"),
        (lambda: ops.maximum(1, 2), ValueError, "only scalars"),
        (lambda: next(air.sequential(0, 100, 32)), ValueError, "partial trip of 4"),
        (lambda: next(air.sequential(0, 4, -1)), ValueError, "count upwards"),
        (lambda: next(air.sequential(4.0)), TypeError, "stop of air.sequential"),
    ]
)
def test_a_bad_declaration_is_refused_at_its_line(action, kind, words):
    assert refusal(action, kind, words).location[:2] == (__file__, action.__code__.co_firstlineno)


@by_words(
    [
        (lambda k: k.A[0], IndexError, "takes 2 subscripts"),
        (lambda k: k.A[..., 0], NotImplementedError, "`...`"),
        (lambda k: k.A[0, ::2], NotImplementedError, "step of 2"),
        (lambda k: k.A[0, 8:4], ValueError, "8 : 4 of dimension 1 of `A` is empty"),
        (lambda k: k.A[0, 0 : k.x], ValueError, "depends on a coordinate"),
        (lambda k: k.A[0, 1.5], TypeError, "cannot be an index"),
        (lambda k: k.x * k.y, TypeError, "(x) * (y) is not affine"),
        (lambda k: 8 // k.y, TypeError, "the divisor depends"),
        (lambda k: k.x % 0, ValueError, "must be positive"),
        (lambda k: next(air.sequential(k.x)), TypeError, "not x"),
        (lambda k: assign(k.B, 0), TypeError, "ops.store"),
        (lambda k: assign(k.l1([8]), k.l1([4])), ValueError, "[4] of i32"),
        (lambda k: assign(k.l1([8]), k.l1([8], air.i16)), ValueError, "[8] of i16"),
        (lambda k: assign(k.l1([4]), k.l1([2, 2]).reshape(4)), TypeError, "only a transfer"),
        (lambda k: k.A.reshape(7), ValueError, "it has 4,096 elements"),
        (lambda k: k.A[:, 0:8].reshape(512), ValueError, "without a copy"),
        (lambda k: k.A[:, 3].reshape(64), ValueError, "carry its offset"),
        (lambda k: k.A.transpose(0, 0), ValueError, "does not permute"),
        (lambda k: k.A.broadcast_to(2, 64), ValueError, "cannot be broadcast"),
        (lambda k: ops.store(k.l1([2, 64]), k.B[0, :].broadcast_to(2, 64)), ValueError, "cannot be written"),
        (lambda k: bool(k.x == 0), TypeError, "with ops.branch(x == 0)"),
        (lambda k: bool(k.l1([8])[:]), TypeError, "no truth value"),
        (lambda k: assign(k.l1([8]), k.l1([8])[:] > 0), TypeError, "used as a value"),
        (lambda k: ops.select(k.x == 0, k.l1([8]), 0), TypeError, "goes to ops.branch"),
        (lambda k: ops.select(k.l1([8])[:] == 0, k.l1([8]), 0), TypeError, "ops.equal"),
        (lambda k: ops.branch(k.l1([8])[:] > 0), TypeError, "use ops.select"),
        (lambda k: ops.branch(k.x == 0).otherwise(), RuntimeError, "can only follow"),
        (lambda k: ops.switch(k.x, cases=[0, 0]), ValueError, "different integers"),
        (lambda k: ops.switch(k.x, [1]), ValueError, "nothing to choose"),
        (lambda k: ops.switch(k.x, [0.5, 1]).as_index(), TypeError, "0.5 is a float"),
        (lambda k: ops.reduce_add(k.l1([8])) + 1, NotImplementedError, "whole right-hand side"),
        (lambda k: assign(k.l1([2]), ops.reduce_add(k.l1([4, 8]))), ValueError, "[4, 1] or [4]"),
        (lambda k: assign(k.l1([1], air.f32), ops.argmax(k.l1([8]))), TypeError, "integer buffer"),
        (lambda k: ops.cast(k.l1([8]), air.i8), NotImplementedError, "only after a clamp"),
        (lambda k: ops.cast(k.l1([8]), air.f32, signed=False), TypeError, "signed=False"),
        (lambda k: ops.bitcast(k.l1([8])[:] + 1, air.i8), TypeError, "directly to a buffer"),
        (lambda k: k.l1([8])[:] << 32, ValueError, "shift by 0 to 31"),
        (lambda k: assign(b := k.l1([8], air.f32), b[:] & 1), NotImplementedError, "and is not defined"),
        (lambda k: assign(b := k.l1([8], air.f32), ops.fma(b, b, b)), NotImplementedError, "no scalar form"),
        (lambda k: k.A[k.l1([4], air.f32)[0], :], TypeError, "one element of an integer buffer"),
        (lambda k: air.alloc([8], air.i32, k.herd.private(), column=1), ValueError, "is in L1"),
        (lambda k: air.extern("f", "f.o")(k.l1([2, 4]).transpose(1, 0)), TypeError, "takes a memref"),
        (lambda k: assign(k.l1([8]), 0.5), ValueError, "losing its fraction"),
        (lambda k: assign(k.l1([8], air.f32), k.x), NotImplementedError, "integer buffers"),
        (lambda k: assign(k.l1([8]), ops.tanh(k.l1([8]))), NotImplementedError, "tanh is not defined"),
        (lambda k: assign(k.l1([8], air.ui8), 1), NotImplementedError, "plain copy"),
        (lambda k: assign(k.l1(MM.c(8, 8)), k.l1([8])), NotImplementedError, "only a number"),
        (lambda k: assign(k.l1(MM.c(8, 8, lead=[1])), 0), ValueError, "too few dimensions"),
        (lambda k: k.l1([8], vector=-4), ValueError, "negative"),
        (lambda k: [k.l1([8192]) for _ in range(3)], ValueError, "to 98,304 bytes"),
        (lambda k: ops.fill(*[k.l1([8]) for _ in air.sequential(2)], 0), RuntimeError, "further out"),
        (lambda k: air.alloc([8], air.i32, air.segment().private()), RuntimeError, "body of a segment"),
        (lambda k: air.alloc([8], air.i32, air.herd(range(1)).private()), RuntimeError, "another herd"),
        (lambda k: air.herd(range(1)).body(lambda x: None), RuntimeError, "inside a herd"),
        (lambda k: k.herd.body(lambda x, y: None), RuntimeError, "second body"),
        (lambda k: air.dealloc(k.A), TypeError, "not a Tensor"),
        (lambda k: [air.dealloc(b) for b in [k.l1([8])] * 2], ValueError, "twice"),
        (
            lambda k: [air.dealloc(b) for b in [k.l1([8])] for _ in air.sequential(2)],
            ValueError,
            "same level",
        ),
        (
            lambda k: [f(b) for b in [k.l1([8])] for f in (air.dealloc, air.channel("c").put)],
            ValueError,
            "after",
        ),
        (lambda k: ops.load(k.l1([4, 2]), k.A[0:2, 0:4]), ValueError, "size-mismatch"),
        (lambda k: ops.load(k.l1([64], air.f32), k.A[0, :]), ValueError, "cannot convert"),
        (lambda k: ops.load(k.l1([64])[:], k.A[0, :]), TypeError, "pass the buffer itself"),
        (lambda k: ops.load(k.l1([64]), k.A[0, :], dependency=1), TypeError, "tokens"),
        (lambda k: ops.load(k.l1([64]), k.A[0, :], pad_after=[1]), ValueError, "only a memtile"),
        (lambda k: ops.load(k.l1(MM.a(64, 64)), k.A), TypeError, "needs a slice"),
        (lambda k: ops.load(k.l1(MM.a(8, 8)), k.l1([1, 8, 8])[0, :, :]), ValueError, "rank 4"),
        (lambda k: ops.load(k.l1(MM.c(8, 8)), k.A[0:8, 0:8]), NotImplementedError, "cannot be loaded"),
        (lambda k: ops.store(k.A[0, :], k.B[0, :]), TypeError, "not a TensorSlice"),
        (lambda k: ops.store(k.l1(MM.c(64, 64)), k.B), TypeError, "micro-tile order"),
        (lambda k: ops.store(k.l1([4]), air.tensor([4], air.i32)), RuntimeError, "not an argument"),
        (lambda k: ops.dot(k.l1([4]), k.l1([4])), TypeError, "`acc` of ops.dot is missing"),
        (lambda k: ops.dot(k.l1([4]), k.l1([8]), k.l1([])), ValueError, "4 is not 8"),
        (lambda k: ops.dot(k.l1([4]), k.l1([4, 2]), k.l1([4])), ValueError, "accumulator [2]"),
        (lambda k: ops.dot(k.l1([4]), k.l1([4]), k.l1([]), alpha=2), NotImplementedError, "alpha=2"),
        (lambda k: ops.dot(k.l1([4]), k.l1([4]), k.l1([]), transpose_b=True), ValueError, "two matrices"),
        (lambda k: ops.dot(k.l1([4]), k.l1([4]), k.l1([]), kernel=3), TypeError, "kernel="),
        (lambda k: ops.dot(*[k.l1([2, 2, 2])] * 3), NotImplementedError, "batch"),
        (lambda k: ops.dot(*[k.l1([2, 2], air.ui8)] * 3), NotImplementedError, "unsigned"),
        (lambda k: ops.dot(k.l1([1] * 6), *[k.l1(MM.b(8, 8))] * 2), TypeError, "not micro-tiled"),
        (lambda k: ops.dot(*[k.l1([1, 1, 1, 1, 4, 8])] * 3), ValueError, "in each block"),
        (lambda k: ops.dot(*[k.l1(MM.a(8, 8))] * 3), ValueError, "packed as A, but used as B"),
        (lambda k: ops.dot(*map(k.l1, [MM.a(8, 8), MM.b(16, 8), MM.c(8, 8)])), ValueError, "8 is not 16"),
        (lambda k: air.channel("c").put(k.A), RuntimeError, "outside any segment"),
        (lambda k: air.channel("c").put(3), TypeError, "not an int"),
        (lambda k: air.channel("c").put(k.l1([4]), indices=[0]), ValueError, "size=None"),
        (lambda k: air.channel("c", [1], [3]).put(k.l1([4]), indices=[1]), ValueError, "size is [1]"),
        (
            lambda k: air.channel("c", [1], [3]).get(k.l1([4]), indices=[3]),
            ValueError,
            "broadcast_shape is [3]",
        ),
        (lambda k: air.channel("c").put(k.l1([4]), pack=(4, 8)), TypeError, "pack= takes"),
        (lambda k: air.channel("c").put(k.l1([4]), pack=MM.c(8, 8)), NotImplementedError, "accumulator's"),
        (lambda k: [air.channel("c").put(k.l1([4])) for _ in "ab"], RuntimeError, "declared twice"),
        (lambda k: air.extern("f", "f.o")(1), TypeError, "scalars= lists 0"),
        (lambda k: air.extern("f", "f.o", [air.f32])(k.x), TypeError, "scalar of f32"),
        (lambda k: [air.extern(name, f"{name}.o")() for name in "fg"], ValueError, "already links f.o"),
        (lambda k: list(map(air.extern("f", "f.o"), [k.l1([4]), k.l1([8])])), TypeError, "first called as"),
    ]
)
def test_a_mistake_in_a_herd_is_refused(action, kind, words):
    assert refusal(lambda: traced(in_herd(action)), kind, words).line


@by_words(
    [
        (lambda k: k.l2([8])[:], TypeError, "no core"),
        (lambda k: ops.dot(*[k.l2([2, 2])] * 3), TypeError, "it is in L2"),
        (lambda k: k.l2([1024, 1024]), ValueError, "npu1's memtiles have 2,097,152"),
        (lambda k: ops.load(k.l2([9]), k.l2([8]), pad_after=[0, 1]), ValueError, "each of its 1 axes"),
        (lambda k: air.herd(range(2)).body(lambda x, y: None), TypeError, "takes (x, y)"),
        (lambda k: air.extern("f", "f.o")(), RuntimeError, "body of a herd"),
    ]
)
def test_a_mistake_in_a_segment_is_refused(action, kind, words):
    assert refusal(lambda: traced(in_segment(action)), kind, words).line


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        (
            lambda k: k.A.reshap,
            AttributeError,
            "`Tensor.reshap`; it may be newer than herdsim\nfix: did you mean `reshape`",
        ),
        (lambda k: k.herd.cascade, AttributeError, "`HerdContext.cascade`"),
        (lambda k: air.i32.lanes, AttributeError, "`DType.lanes`"),
        (lambda k: ops.sqrt, AttributeError, "did you mean `rsqrt`"),
        (lambda k: air.channel("c", sizes=[2]), TypeError, "keyword `sizes` for `channel`.*\n.*mean `size`"),
        (
            lambda k: air.channel("c").put(k.l1([4]), repeat=2),
            TypeError,
            "keyword `repeat` for `Channel.put`",
        ),
        (lambda k: air.sequential(4, unroll=2), TypeError, "it takes start, stop, step, name"),
        (lambda k: k.herd.private(bank=1), TypeError, "keyword `bank`"),
        (lambda k: k.l1([8])[:] ** 2, TypeError, r"`\*\*` for BufferExpr"),
        (lambda k: k.l1([8]) + 1, TypeError, r"written .*\[:\]"),
        (lambda k: 1 << k.x, TypeError, "`<<` for IndexExpr"),
        (lambda k: (k.x == 0) & (k.y == 0), TypeError, "nest one ops.branch"),
        (lambda k: air.channel("c", [2])[0], TypeError, "for Channel"),
        (lambda k: list(k.l1([8])), TypeError, "`for ... in` for Buffer"),
        (lambda k: 3 in k.l1([8]), TypeError, "`in` for Buffer"),
        (lambda k: air.extern("f", "f.o")(inline=True), TypeError, "keyword `inline`"),
    ],
)
def test_what_is_lacking_may_be_newer(action, kind, words):
    with pytest.raises(kind, match=words) as caught:
        traced(in_herd(action))
    assert (caught.value.exit_status, caught.value.diagnostic.line) == (3, action.__code__.co_firstlineno)
    assert "may be newer than herdsim" in str(caught.value)


def test_a_loops_variable_ends_with_the_loop():
    def body(k):
        (row,) = air.sequential(4)
        ops.load(k.l1([64]), k.A[row, :])

    assert refusal(lambda: traced(in_herd(body)), RuntimeError, "loop coordinate").code == "isolation"


@pytest.mark.parametrize("keep", [False, True])
def test_leaving_a_loop_early_is_refused_at_the_loop(keep):
    def body(k):
        loop = air.sequential(4)
        for _ in loop:
            break
        k.kept = loop if keep else None

    found = refusal(lambda: traced(in_herd(body, grid=(4, 4), shape=(2, 2))), RuntimeError, "left early")
    assert found.line == body.__code__.co_firstlineno + 2


def test_the_interface_needs_outputs_and_has_them_last():
    refusal(launch_of(in_herd(lambda k: None)).build, RuntimeError, "writes no output")
    backwards = launch_of(in_herd(lambda k: ops.store(k.l1([64]), k.A[0, :])))
    refusal(backwards.build, RuntimeError, "output `A` before `B`")
    refusal(air.launch().build, RuntimeError, "no body")


def test_a_failed_build_leaves_nothing_behind():
    def body(k):
        for _ in air.sequential(4):
            raise KeyError("the user's own")

    with pytest.raises(KeyError) as held:
        traced(in_segment(in_herd(body)))
    refusal(lambda: next(air.sequential(2)), RuntimeError, "while a launch body runs")
    assert traced(in_herd(lambda k: held)).name == "builtin.module"


def test_an_error_survives_pickling():
    with pytest.raises(ValueError) as caught:
        air.herd(range(0))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.diagnostic) == (type(caught.value), caught.value.diagnostic)
