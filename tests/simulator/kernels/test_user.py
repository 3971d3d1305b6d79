import inspect
import textwrap

import numpy as np
import pytest

from herdsim.simulator.diagnostics import InputError, ProgramError, UnsupportedError
from herdsim.simulator.kernels import kernel, registry_scope
from support.stand_ins import CALL_SITE, bound, call, device, zeros


@pytest.fixture(autouse=True)
def scope():
    with registry_scope():
        yield


def test_a_stand_in_writes_in_place_and_gets_python_numbers():
    @kernel(cycles=lambda x, factor, count, out: 10 + count / 4, reads=(0,), writes=(3,))
    def scale(x, factor, count, out):
        assert (type(factor), type(count)) == (float, int)
        out[:count] = x[:count] * factor

    args = np.arange(4, dtype=np.float32), np.float32(2), np.int32(3), zeros(4, dtype=np.float32)
    found = call("any.o", "scale", *args)
    assert args[3].tolist() == [0, 2, 4, 0]
    assert (found.cycles(args), found.reads, found.writes) == (11, (0,), (3,))


def test_every_memref_may_be_written_unless_told_otherwise():
    kernel("f", cycles=1)(lambda a, n, b: None)
    found = bound("", "f", zeros(2), 1, zeros(2))
    assert (found.reads, found.writes) == ((), (0, 2))


def test_results_take_the_functions_types():
    kernel("f", cycles=1)(lambda x: (x + 1, [0.5, 2]))
    number, vector = bound("", "f", 4, results=[("i32", None), ("f32", (2,))]).run([4])
    assert (number, number.dtype, vector.tolist(), vector.dtype) == (5, np.int32, [0.5, 2], np.float32)


def test_the_order_of_precedence():
    def cycles():
        return bound("build/mm.o", "zero_f32_mn", zeros(64), on=device(custom_kernels=custom)).cycles(
            [zeros(64)]
        )

    custom = {}
    assert cycles() == 32
    custom = {"zero_f32_mn": 3}
    assert cycles() == 3
    with registry_scope():
        kernel("zero_f32_mn", cycles=2)(lambda c: None)
        assert cycles() == 2
        kernel("zero_f32_mn", object="mm.o", cycles=1)(lambda c: None)
        kernel("zero_f32_mn", object="other.o", cycles=9)(lambda c: None)
        assert cycles() == 1
    assert cycles() == 3


def test_a_latency_alone_cannot_run():
    found = bound("", "nonlin", zeros(4), on=device(custom_kernels={"nonlin": 400}))
    assert found.cycles([zeros(4)]) == 400
    with pytest.raises(UnsupportedError, match="--timing-only") as raised:
        found.run([zeros(4)])
    assert raised.value.diagnostic.code == "unknown-kernel"


@pytest.mark.parametrize("name", ["relu", "lambda", "a.b'c"])
def test_the_stand_in_that_is_shown_can_be_pasted(name):
    args = zeros(2, 8), 3
    with pytest.raises(UnsupportedError) as raised:
        bound("own.o", name, *args)
    diagnostic = raised.value.diagnostic
    assert (diagnostic.code, diagnostic.location) == ("unknown-kernel", CALL_SITE)
    assert "arg0: bf16[2, 8]" in diagnostic.message
    source = textwrap.dedent(diagnostic.message.partition("\n")[2])
    source = source.replace("import herdsim", "").replace("herdsim.kernel", "kernel")
    exec(
        source.replace("...", "5").replace("raise NotImplementedError", "arg0[:] = arg1"), {"kernel": kernel}
    )
    call("own.o", name, *args)
    assert (args[0] == 3).all()


def test_a_stand_in_for_another_object_file_is_pointed_out():
    kernel("f", object="a.o", cycles=1)(lambda: None)
    with pytest.raises(UnsupportedError, match=r"for @f in a\.o only"):
        bound("b.o", "f")


def test_an_exception_comes_with_the_users_frames_and_the_calls_line():
    def helper():
        return 1 // 0

    @kernel(cycles=1)
    def broken():
        helper()

    with pytest.raises(ProgramError, match="raised ZeroDivisionError") as raised:
        bound("", "broken").run([])
    diagnostic = raised.value.diagnostic
    assert diagnostic.location == CALL_SITE
    assert [place.message for place in diagnostic.related] == [
        "in broken: helper()",
        "in helper: return 1 // 0",
    ]
    assert diagnostic.related[1].location[:2] == (__file__, inspect.getsourcelines(helper)[1] + 1)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("options", "function", "results", "message"),
    [
        ({"writes": ()}, lambda a, n: a.fill(1), [], "list every operand that the stand-in writes"),
        ({"reads": (1,)}, lambda a, n: None, [], "operand 1 in reads, which is not a memref"),
        ({}, lambda a: None, [], "the call has 2 operands"),
        ({"cycles": lambda: 1}, lambda a, n: None, [], "cycles function that takes"),
        ({"cycles": lambda a, n: -1}, lambda a, n: None, [], "gave -1 as its cycles"),
        ({}, lambda a, n: a + 1, [], "write the output in place"),
        ({}, lambda a, n: None, [("i32", None)], "returned 0 values"),
        ({}, lambda a, n: "1", [("i32", None)], "returned str"),
        ({}, lambda a, n: a, [("f32", None)], r"returned bfloat16\[4\]"),
        ({}, lambda a, n: [[1], [1, 2]], [("f32", None)], "returned list"),
    ],
)
def test_a_faulty_stand_in_is_explained(options, function, results, message):
    kernel("f", **{"cycles": 1, **options})(function)
    args = zeros(4), 1
    with pytest.raises(ProgramError, match=message):
        found = bound("", "f", *args, results=results)
        found.cycles(args)
        found.run(args)


def test_returning_the_output_itself_is_harmless():
    kernel("f", cycles=1)(lambda a: np.add(a, 1, out=a))
    data = zeros(2, dtype=np.int32)
    call("", "f", data)
    assert data.tolist() == [1, 1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cycles": -1},
        {"cycles": float("nan")},
        {"cycles": "9"},
        {"cycles": 1, "reads": "a"},
        {"cycles": 1, "object": 3},
    ],
)
def test_a_faulty_decorator_names_its_own_line(options):
    with pytest.raises(InputError) as raised:
        kernel("f", **options)
    assert raised.value.diagnostic.file == __file__


def test_cycles_cannot_depend_on_a_scalar_from_memory():
    kernel("f", cycles=lambda a, count, shift: 2 * count)(lambda a, count, shift: None)
    found = bound("", "f", zeros(2), 1, 1)
    assert found.cycles([zeros(2), 4, None]) == 8
    with pytest.raises(ProgramError, match=r"operands \[1\] are None"):
        found.cycles([zeros(2), None, 0])
