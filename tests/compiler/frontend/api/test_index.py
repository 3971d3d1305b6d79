import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from herdsim.compiler.frontend.api.index import Coordinate, IndexExpr
from herdsim.simulator.diagnostics import UNKNOWN
from herdsim.simulator.program.expr import substitute

X, Y = (Coordinate(name, "herd", UNKNOWN) for name in "xy")
x, y = IndexExpr(X), IndexExpr(Y)

formulas = st.recursive(
    st.sampled_from("xy") | st.integers(-9, 9),
    lambda inner: (
        st.tuples(st.sampled_from([operator.add, operator.sub]), inner, inner)
        | st.tuples(st.just(operator.mul), st.integers(-5, 5), inner)
        | st.tuples(st.sampled_from([operator.floordiv, operator.mod]), inner, st.integers(1, 7))
    ),
)


def calculate(formula, values):
    if isinstance(formula, tuple):
        return formula[0](*(calculate(operand, values) for operand in formula[1:]))
    return values.get(formula, formula)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(formulas, st.integers(0, 30), st.integers(0, 30))
def test_index_arithmetic_agrees_with_python(formula, at_x, at_y):
    index = IndexExpr(0) + calculate(formula, {"x": x, "y": y})
    assert substitute(index.expr, {X: at_x, Y: at_y}) == calculate(formula, {"x": at_x, "y": at_y})


def test_terms_that_are_not_linear_still_cancel():
    assert ((x + y + 1) % 3 * 8 + 8 - (1 + y + x) % 3 * 8).as_const() == 8


def test_division_by_one_folds():
    assert (x % 1).as_const() == 0
    assert (x // 1 - x).as_const() == 0


def test_an_index_prints_with_the_users_names():
    assert repr((x + 1) % 3 + y * 4) == "(x + 1) mod 3 + y * 4"
