"""Reads an OpDSL definition, and builds a `linalg.generic` wherever it is used."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from herdsim.compiler.frontend.builders.affine_maps import AffineMap
from herdsim.compiler.frontend.builders.context import Scope, builder
from herdsim.compiler.frontend.builders.dialects import arith, linalg
from herdsim.compiler.frontend.builders.errors import as_ints, misuse, wrong
from herdsim.compiler.frontend.builders.module import results_or_op, signature_of
from herdsim.compiler.frontend.builders.opdsl import language as lang
from herdsim.compiler.frontend.builders.opdsl.scalars import apply_function, cast
from herdsim.compiler.frontend.builders.structure import InsertionPoint, ValueList, as_values, wrap_values
from herdsim.compiler.frontend.builders.types import ShapedType, wrap_type
from herdsim.compiler.ir import affine, types
from herdsim.simulator.program.expr import Expr, substitute

FIXED_TYPES = {name.upper(): wrap_type(types.ScalarType(name)) for name in ("i32", "i64", "f32", "f64")}
_PARAMETERS = (lang.TensorDef, lang.ScalarDef, lang.IndexAttrDef, lang.Function)


def _variables(*exprs: Expr) -> Iterator[str]:
    """The variables of some expressions, in the order that they are written."""
    for expr in exprs:
        if isinstance(expr, tuple):
            yield from _variables(*expr[1:])
        elif isinstance(expr, str):
            yield expr


def _dimensions(*expressions: lang.TensorExpression) -> list[str]:
    found: list[str] = []
    for node in (node for expression in expressions for node in expression.walk()):
        if isinstance(node, lang.TensorUse):
            found += _variables(*node.indices)
        elif isinstance(node, lang.index):
            found.append(node.dim)
    return [name for name in dict.fromkeys(found) if name.startswith("D.")]


class _Domain(Scope):
    """The order of the loops, while a definition is being read."""

    def __init__(self) -> None:
        self.dimensions: list[str] = []


class DefinedOpCallable:
    """An op defined in OpDSL. Call it with its inputs, `outs=[...]`, and any of its parameters by keyword."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.op_name = self.__name__ = name
        self._parameters = {n: p.default for n, p in signature_of(function, "an OpDSL op").parameters.items()}
        for parameter, given in self._parameters.items():
            if not isinstance(given, _PARAMETERS):
                raise wrong(f"the default of `{parameter}`", "a TensorDef, a ScalarDef or an AttrDef", given)
        with _Domain() as stated:
            function(*self._parameters.values())
        self.domain = stated.dimensions
        operands = [p for p in self._parameters.values() if isinstance(p, lang.TensorDef | lang.ScalarDef)]
        self._outputs = [p for p in operands if isinstance(p, lang.TensorDef) and p.output]
        self._inputs = [p for p in operands if p not in self._outputs]
        self._read_assignments()

    def _name_of(self, operand: Any) -> str:
        return next((f"`{n}`" for n, given in self._parameters.items() if given is operand), "a tensor")

    def _read_assignments(self) -> None:
        for operand in self._inputs + self._outputs:
            count, wanted = len(getattr(operand, "assignments", ())), int(operand in self._outputs)
            if count != wanted:
                hint = "assign once to each tensor that has `output=True`, and to no other"
                raise misuse(f"`{self.op_name}` assigns {count} times to {self._name_of(operand)}", hint)
        self._assignments = [output.assignments[0] for output in self._outputs]
        parts = [part for assignment in self._assignments for part in assignment]
        self._indices: dict[Any, tuple[Expr, ...]] = {
            p: p.index_dims
            for p in self._inputs
            if isinstance(p, lang.TensorDef) and p.index_dims is not None
        }
        for use in (node for part in parts for node in part.walk() if isinstance(node, lang.TensorUse)):
            if self._indices.setdefault(use.tensor, use.indices) != use.indices:
                raise misuse(f"`{self.op_name}` indexes {self._name_of(use.tensor)} in two different ways")
        used = _dimensions(*parts)
        self.domain = self.domain or used
        if missing := [name for name in used if name not in self.domain]:
            raise misuse(f"the domain of `{self.op_name}` lacks {', '.join(missing)}")
        self._reduced: set[str] = set()
        for target, value in self._assignments:
            if isinstance(value, lang.Reduction):
                self._reduced.update(value.dims or set(_dimensions(value)) - set(_dimensions(target)))

    def _settings(self, given: dict[str, Any]) -> tuple[dict[str, Expr], dict[Any, str]]:
        """What each variable of the indices stands for, and the function that each parameter names."""
        variables: dict[str, Expr] = {name: f"d{i}" for i, name in enumerate(self.domain)}
        functions = {}
        for name, parameter in self._parameters.items():
            if isinstance(parameter, lang.IndexAttrDef):
                numbers = as_ints(given.pop(name, parameter.default), f"`{name}`")
                if len(numbers) != len(parameter.symbols):
                    raise misuse(f"`{name}` needs {len(parameter.symbols)} numbers, not {len(numbers)}")
                variables |= zip(parameter.symbols, numbers, strict=True)
            elif isinstance(parameter, lang.Function):
                chosen = given.pop(name, parameter.default)
                if type(chosen) is not type(parameter):
                    raise wrong(f"`{name}`", f"one of OpDSL's {type(parameter).__name__[:-4]}", chosen)
                functions[parameter] = chosen.__name__
        if given:
            raise misuse(f"`{self.op_name}` has no parameter `{next(iter(given))}`")
        return variables, functions

    def _indexing(self, values: ValueList, variables: dict[str, Expr]) -> tuple[list[AffineMap], list[str]]:
        ranks = [type.rank if isinstance(type, ShapedType) else 0 for type in values.types]
        if not self.domain:  # The op is elementwise, at the rank of its output.
            maps = [affine.AffineMap.minor_identity(ranks[-1], ranks[-1] if rank else 0) for rank in ranks]
            return list(map(AffineMap.of, maps)), ["parallel"] * ranks[-1]
        maps = []
        for operand, rank in zip(self._inputs + self._outputs, ranks, strict=True):
            indices = self._indices.get(operand, ())
            if len(indices) != rank:
                name = self._name_of(operand)
                raise misuse(
                    f"`{self.op_name}` gives {name} {len(indices)} indices, but its argument has rank {rank}"
                )
            if unknown := [name for name in _variables(*indices) if name not in variables]:
                raise misuse(
                    f"{unknown[0]} has no value in `{self.op_name}`", "give it one with an IndexAttrDef"
                )
            maps.append(
                affine.AffineMap(len(self.domain), 0, tuple(substitute(i, variables) for i in indices))
            )
        return list(map(AffineMap.of, maps)), [
            "reduction" if d in self._reduced else "parallel" for d in self.domain
        ]

    @builder
    def __call__(self, *ins: Any, outs: Any, emit_generic: bool = False, **settings: Any) -> Any:
        outputs, _ = linalg.destinations(outs, f"`{self.op_name}`", len(self._outputs))
        if len(ins) != len(self._inputs):
            raise misuse(f"`{self.op_name}` takes {len(self._inputs)} inputs, not {len(ins)}")
        if self.op_name in linalg.NAMED_OPS and not emit_generic:
            # MLIR builds its own op of that name, whatever the definition says, and programs count on it.
            defaults = {n: p.default for n, p in self._parameters.items() if hasattr(p, "default")}
            return linalg.NAMED_OPS[self.op_name](*ins, outs=outputs, **defaults | settings)
        inputs = wrap_values(as_values(ins, f"the inputs of `{self.op_name}`"))
        variables, functions = self._settings(settings)
        generic = linalg.GenericOp_(inputs, outputs, *self._indexing(ValueList(inputs + outputs), variables))
        block = generic.region.blocks[0]
        body = _Body(self, dict(zip(self._inputs + self._outputs, block.arguments, strict=True)), functions)
        with InsertionPoint(block):
            linalg.DIALECT.build(
                "YieldOp", [body.build(value, target) for target, value in self._assignments]
            )
        return results_or_op(generic)


class _Body:
    """Builds the scalar ops of one use of a definition."""

    def __init__(self, op: DefinedOpCallable, elements: dict[Any, Any], functions: dict[Any, str]) -> None:
        self._op, self._elements, self._functions = op, elements, functions
        self._types = dict(FIXED_TYPES)
        for operand, element in elements.items():
            name = operand.type_var.name
            if self._types.setdefault(name, element.type) != element.type:
                raise misuse(
                    f"in `{op.op_name}`, the type {name} is both {self._types[name]} and {element.type}"
                )

    def build(self, node: lang.TensorExpression, target: lang.TensorUse) -> Any:
        if isinstance(node, lang.const):
            return arith.constant(FIXED_TYPES["F64" if isinstance(node.value, float) else "I64"], node.value)
        if isinstance(node, lang.index):
            return linalg.DIALECT.build("IndexOp", self._op.domain.index(node.dim)).result
        if not isinstance(node, lang.TensorFn):
            operand = node.tensor if isinstance(node, lang.TensorUse) else node
            if operand not in self._elements:
                raise misuse(f"`{self._op.op_name}` uses an operand that is not one of its parameters")
            return self._elements[operand]
        name = self._functions.get(node.function, node.function.__name__)
        parts = (target, *node.arguments) if isinstance(node, lang.Reduction) else node.arguments
        arguments = [self.build(part, target) for part in parts]
        if node.type_var is None:
            return apply_function(name, *arguments)
        if node.type_var.name not in self._types:
            raise misuse(
                f"`{self._op.op_name}` casts to {node.type_var.name}, which is the type of no operand"
            )
        return cast(arguments[0], self._types[node.type_var.name], signed=name == "cast_signed")


def linalg_structured_op(
    dsl_func: Any = None, *, op_name: str | None = None, op_class_name: str | None = None
) -> Any:
    """Decorate a function written in OpDSL to turn it into a builder."""
    if dsl_func is None:
        return functools.partial(linalg_structured_op, op_name=op_name)
    return DefinedOpCallable(op_name or getattr(dsl_func, "__name__", "the op"), dsl_func)


def domain(*dimensions: lang.DimDef) -> None:
    """Set the order of the loops."""
    stated = _Domain.innermost()
    if stated is None:
        raise misuse("`domain` is used outside a function under `@linalg_structured_op`")
    stated.dimensions += lang.dimension_names(dimensions)


def implements(*_: object) -> None:
    """Interfaces and definitions steer MLIR's code generator, and say nothing of what the op computes."""
