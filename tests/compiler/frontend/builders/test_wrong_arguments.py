"""Whatever a builder is given, it builds something or raises one of herdsim's own errors."""

import importlib
import inspect
import random

import numpy as np
import pytest

from herdsim.air import ir
from herdsim.air.dialects import arith
from herdsim.air.extras import types as T
from herdsim.simulator.diagnostics import HerdsimError
from support.building import build

DIALECTS = "affine air arith bufferization func gpu iree_gpu linalg math memref scf tensor ub vector"
ARGUMENTS = ("index", "i1", "f32", "memref<4xf32>", "tensor<4xf32>", "vector<4xf32>")
TRIES = 25


def pool(values):
    plain = [None, 0, 2, -1, 1.5, "x", True, np.arange(2), {}, len, [], [0], [1.5], [[0]], T.i32]
    constants = [T.f32(), values[3].type, values[4].type, ir.AffineMap.get_identity(1), ir.UnitAttr.get()]
    single = [*values, arith.MulSIExtendedOp(values[0], values[0]), *constants]
    return plain + single + [[entry] for entry in single]


def arity(function):
    row = getattr(function, "_row", None)
    signature = (
        row.signature if row and function.__init__ is ir.OpView.__init__ else inspect.signature(function)
    )
    return sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in signature.parameters.values())


def try_all(functions):
    chance, built = random.Random(0), []

    def body(*values):
        choices = pool(values)
        for function in functions:
            for _ in range(TRIES):
                given = chance.choices(choices, k=chance.choice([arity(function), chance.randrange(4)]))
                try:
                    with ir.InsertionPoint(ir.Module.create().body):
                        built.append(function(*given))
                except HerdsimError as problem:
                    assert problem.diagnostic.file == __file__

    build(body, *ARGUMENTS)
    return len(built)


@pytest.mark.parametrize("dialect", DIALECTS.split())
def test_ops(dialect):
    module = importlib.import_module(f"herdsim.air.dialects.{dialect}")
    things = [getattr(module, name) for name in module.__all__ if name not in ir.__all__]
    views = [thing for thing in things if isinstance(thing, type) and issubclass(thing, ir.OpView)]
    helpers = ("module_builder", "region_op", "for_")
    functions = [
        t
        for t in things
        if inspect.isfunction(t) and t.__name__ not in helpers and "opdsl" not in t.__module__
    ]
    assert try_all(views + functions) < TRIES * len(views + functions)


def test_types_and_attributes():
    classes = [
        getattr(ir, name) for name in ir.__all__ if name.endswith(("Type", "Attr", "Expr", "Map", "Set"))
    ]
    makers = [getattr(kind, name) for kind in classes for name in dir(kind) if name.startswith("get")]
    assert try_all([maker for maker in dict.fromkeys(makers) if hasattr(maker, "__wrapped__")]) > 0
