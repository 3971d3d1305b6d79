"""Builds small modules with the Python builders, for their tests."""

import re
import textwrap

import pytest

from herdsim.air.dialects.air import module_builder
from herdsim.air.dialects.func import FuncOp
from herdsim.compiler.frontend.builders.errors import BuilderError
from herdsim.compiler.frontend.builders.types import wrap_type
from herdsim.compiler.frontend.parser import parse, parse_type
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.ir.verifier import verify


def ty(text):
    return wrap_type(parse_type(text))


def build(body, *argument_types):
    """A module whose function `f` has the given body. Types are written as in MLIR."""
    return module_builder(lambda: FuncOp.from_py_func(*map(ty, argument_types), name="f")(body))()


def _without_names(op):
    twin = op.clone()
    for inner in twin.walk():
        for value in (*inner.results, *(argument for block in inner.blocks for argument in block.args)):
            value.name = ""
    return print_op(twin, generic=True)


def assert_same(module, text):
    """The module verifies, and is the IR that the parser makes of `text`, and of its own printed form."""
    verify(module.op)
    assert _without_names(module.op) == _without_names(parse(textwrap.dedent(text), "expected.mlir"))
    assert _without_names(module.op) == _without_names(parse(str(module), "printed.mlir"))


def builds(arguments, text):
    """Decorate a body, to check that it builds `text`. `arguments` are the function's, written in MLIR."""

    def check(body):
        types = re.split(r",? ?%\w+: ", arguments)[1:]

        def without_result(*values):
            body(*values)

        module = build(without_result, *types)
        assert_same(module, f"func.func @f({arguments}) {{\n{text}\nreturn\n}}")
        return module

    return check


def refused(match, body, *argument_types):
    """The diagnostic of a body that misuses a builder. It must point into the body's own file."""
    with pytest.raises(BuilderError, match=match) as raised:
        build(body, *argument_types)
    assert raised.value.diagnostic.file == body.__code__.co_filename
    return raised.value.diagnostic
