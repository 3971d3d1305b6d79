"""What a worker's function computes with: operators, subscripts, loops, branches and Python kernels."""

import numpy as np
import pytest

import herdsim
from support.iron import ints, one_worker, output_of, served

VALUES = [-7, -1, 0, 5]


def each(formula):
    def body(given, made):
        for i in served("iron.controlflow").range_(4):
            made[i] = formula(given[i])

    return one_worker(body, ints(4), ints(4))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda x: 3 - x * 2, [17, 5, 3, -7]),
        (lambda x: np.int32(2) * x + x, [-21, -3, 0, 15]),
        (lambda x: x / 2, [-3, 0, 0, 2]),
        (lambda x: x // 2, [-4, -1, 0, 2]),
        (lambda x: x % 3, [-1, -1, 0, 2]),
        (lambda x: (x & 6) | 1, [1, 7, 1, 5]),
        (lambda x: (x << 2) >> 1, [-14, -2, 0, 10]),
        (lambda x: -x, [7, 1, 0, -5]),
        (lambda x: 9, [9, 9, 9, 9]),
    ],
)
def test_operators_are_those_of_the_device(session, formula, expected):
    assert output_of(each(formula), VALUES) == expected


def test_floats_have_their_own_operators(session):
    floats = np.ndarray[(2,), np.dtype[np.float32]]

    def body(given, made):
        made[0], made[1] = given[0] / 4 + 0.5, -given[1]

    result = herdsim.run(one_worker(body, floats, floats), np.float32([1, 2]))
    assert result.arguments[1].tolist() == [0.75, -2]


def test_a_branch_runs_on_the_device(session):
    scf = served("helpers.dialects.scf")

    def body(given, made):
        for i in scf.range_(4):
            with scf.if_(given[i] < 0) as negative:
                made[i] = given[i] * -10
            with scf.else_(negative):
                made[i] = given[i] + i

    assert output_of(one_worker(body, ints(4), ints(4)), VALUES) == [70, 10, 2, 8]


def test_a_python_if_on_a_value_always_holds_and_warns(session):
    assert output_of(each(lambda x: 1 if x > 0 else 2), VALUES) == [1, 1, 1, 1]
    assert [(found.severity, found.file) for found in session.diagnostics] == [("warning", __file__)]


def test_a_loop_carries_values_and_takes_its_bound_from_data(session):
    control, arith = served("iron.controlflow"), served("extras.dialects.arith")

    def body(given, made):
        for i, total, result in control.range_(given[0], iter_args=[arith.constant(0)], insert_yield=False):  # noqa: B007
            control.yield_([total + given[i + 1]])
        made[0] = result

    assert output_of(one_worker(body, ints(5), ints(1)), [3, 10, 20, 30, 40]) == [60]


def test_subscripts_of_several_dimensions_and_slices(session):
    def body(given, made):
        made[0, :] = given[1, :]
        made[1, 0], made[1, 1] = given[0, 1], given[..., 0][0, 0]

    assert output_of(one_worker(body, ints(2, 2), ints(2, 2)), [[1, 2], [3, 4]]) == [[3, 4], [2, 1]]


def test_a_python_kernel_takes_buffers_and_numbers_and_returns_a_value(session):
    func, range_ = served("helpers.dialects.func").func, served("iron.controlflow").range_

    @func
    def plus(x: np.int32, y: np.int32):
        return x + y

    @func
    def shift(given: ints(4), made: ints(4), count: np.int32):
        for i in range_(count):
            made[i] = plus(given[i], i)

    module = one_worker(lambda a, b, kernel: kernel(a, b, 4), ints(2, 2), ints(4), shift)
    assert output_of(module, [[10, 10], [10, 10]]) == [10, 11, 12, 13]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda a, b: a[0, 0], "2 indices are too many for memref<4xi32>"),
        (lambda a, b: [0, 1][int(a[0])], "known only when the design runs"),
        (lambda a, b: list(served("iron.controlflow").range_(4 / 2)), "must be an integer"),
        (lambda a, b: served("iron").Kernel("f", "f.o", [ints(8)])(a), "is declared as memref<8xi32>"),
        (lambda a, b: served("iron").Kernel("f", "f.o", [ints(4)])(a, b), "declared with 1 arguments"),
    ],
)
def test_a_mistake_in_a_body_is_told_at_its_line(session, body, words):
    with pytest.raises(herdsim.ProgramError, match=words) as caught:
        one_worker(body, ints(4), ints(4))
    assert caught.value.diagnostic.location[:2] == (__file__, body.__code__.co_firstlineno)
