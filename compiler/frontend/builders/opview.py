"""Builders made from a table: for each op a class `FooOp` and a function `foo`, with MLIR's signatures.

The `builder` of an op's record is its row:

    Class? name:kind name:kind? ... -> rule

with the arguments in MLIR's order, results first. The class is needed only where the op's name does not give it.
`kind` is one of `arguments.py` or of the dialect's own,
and is `value` if left out. An argument with `?` is optional and taken by keyword. `name:region` is no
argument, but gives the op a region, and `name:regions` is a count of further ones. `rule` says how result
types follow from the operands. Rows are read when their op is first used, which keeps importing cheap.
"""

from __future__ import annotations

import importlib
import inspect
import keyword
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

from herdsim.compiler.frontend.builders import structure
from herdsim.compiler.frontend.builders.arguments import ATTRIBUTES, OPERANDS, RESULTS, Converter, as_index
from herdsim.compiler.frontend.builders.attributes import wrap_attribute
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.errors import as_int, is_integer, misuse
from herdsim.compiler.frontend.builders.module import results_or_op
from herdsim.compiler.frontend.builders.types import as_types
from herdsim.compiler.frontend.lacking import refuse_unknown_keywords
from herdsim.compiler.frontend.source import assigned_name
from herdsim.compiler.ir import types
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.records import record_of, records

Rule = Callable[[Op], list[Any]]
_T = TypeVar("_T")


def _like(type: Any, element: types.Type) -> types.Type:
    return type.__class__(type.shape, element) if isinstance(type, types.ShapedType) else element


_RULES: dict[str, Rule] = {
    "first": lambda op: [op.operands[0].type],
    "second": lambda op: [op.operands[1].type],
    "twice": lambda op: [op.operands[0].type] * 2,
    "each": lambda op: [operand.type for operand in op.operands],
    "element": lambda op: [op.operands[0].type.element],
    "index": lambda op: [types.INDEX],
    "bool": lambda op: [_like(op.operands[0].type, types.I1)],
}
_VARIADIC = ("values", "indices", "tokens", "types")


class _Field(NamedTuple):
    name: str
    kind: str
    optional: bool
    attribute: str


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])([A-Z])", r"_\1", name).lower()


class Row:
    """One op of a dialect's table."""

    def __init__(self, dialect: Dialect, mnemonic: str, text: str) -> None:
        spelling = mnemonic.replace(".", "_")
        first, _, rest = text.partition(" ")
        if not first[:1].isupper():
            words = re.split(r"_|(?<=\d)(?=d)", spelling)  # conv_2d has the class Conv2DOp.
            first, rest = dialect.prefix + "".join(word[0].upper() + word[1:] for word in words) + "Op", text
        self.dialect, self.class_name, self._rest = dialect, first, rest
        self.op_name, spelling = f"{dialect.name}.{mnemonic.lower()}", spelling.lower()
        self.function_name = (
            f"{spelling}_" if keyword.iskeyword(spelling) or spelling == "print" else spelling
        )

    @cached_property
    def fields(self) -> list[_Field]:
        fields = []
        for word in self._rest.partition("->")[0].split():
            name, _, kind = word.rstrip("?").partition(":")
            attribute = record_of(self.op_name).renamed.get(name, name.rstrip("_"))
            fields.append(_Field(name, kind or "value", word.endswith("?"), attribute))
        return fields

    @cached_property
    def rule(self) -> Rule | None:
        name = self._rest.partition("->")[2].strip()
        return (self.dialect.rules.get(name) or _RULES[name]) if name else None

    @cached_property
    def signature(self) -> inspect.Signature:
        parameter = inspect.Parameter
        taken = [field for field in self.fields if field.kind != "region"]
        optional = [field.name for field in taken if field.optional] + (["results"] if self.rule else [])
        return inspect.Signature(
            [parameter(field.name, parameter.POSITIONAL_OR_KEYWORD) for field in taken if not field.optional]
            + [parameter(name, parameter.KEYWORD_ONLY, default=None) for name in optional]
        )

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """The function spells in snake case what the class spells in camel case."""
        return {_snake_case(name): name for name in self.signature.parameters}

    def converter(self, kind: str) -> Converter:
        return self.dialect.attributes.get(kind) or ATTRIBUTES[kind]

    def _bind(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        spelled = {self._spellings.get(name, name): given for name, given in keywords.items()}
        try:
            return self.signature.bind(*args, **spelled).arguments
        except TypeError as problem:
            refuse_unknown_keywords(self.class_name, spelled, self.signature.parameters)
            hint = f"call it as {self.class_name}{self.signature}"
            raise misuse(f"{self.op_name}: {problem}", hint) from None

    def build(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Op:
        arguments = self._bind(args, keywords)
        if "lhs" in arguments and "rhs" in arguments:
            self._accept_index_literal(arguments)
        results: list[Any] = []
        groups: list[list[Any]] = []
        attributes = {}
        regions = 0
        for field in self.fields:
            given, what = arguments.get(field.name), f"`{field.name}` of {self.op_name}"
            is_absent = given is None and (field.optional or field.kind in _VARIADIC)
            if field.kind in OPERANDS:
                groups.append([] if is_absent else OPERANDS[field.kind](given, what))
            elif field.kind in RESULTS:
                results += [] if is_absent else RESULTS[field.kind](given, what)
            elif field.kind in ("region", "regions"):
                regions += 1 if field.kind == "region" else as_int(given, what, 0)
            elif not is_absent and (attribute := self.converter(field.kind)(given, what)) is not None:
                attributes[field.attribute] = attribute
            elif field.name in self.dialect.defaults:
                attributes[field.attribute] = self.dialect.defaults[field.name]
        op = Op(
            self.op_name,
            [v for group in groups for v in group],
            (),
            attributes,
            [Block() for _ in range(regions)],
        )
        if op.record.groups:
            op.segments = [len(group) for group in groups]
        if self.rule is not None:
            stated = arguments.get("results")
            results = self.rule(op) if stated is None else list(as_types(stated, f"`results` of {op.name}"))
        set_results(op, results)
        return structure.emit(op)

    def _accept_index_literal(self, arguments: dict[str, Any]) -> None:
        for side, other in (("lhs", "rhs"), ("rhs", "lhs")):
            if is_integer(arguments[side]) and not is_integer(arguments[other]):
                what = f"`{other}` of {self.op_name}"
                if structure.as_value(arguments[other], what).type == types.INDEX:
                    arguments[side] = structure.wrap_value(as_index(arguments[side], what))

    def read(self, op: Op, field: _Field) -> Any:
        """What an op has for one of its fields."""
        if field.kind == "region":
            return structure.Region(op, [f for f in self.fields if f.kind == "region"].index(field))
        if field.kind not in OPERANDS and field.kind not in RESULTS:
            attribute = op.attributes.get(field.attribute)
            if field.kind == "unit":
                return attribute is not None
            return None if attribute is None else wrap_attribute(attribute)
        family, values = (OPERANDS, op.operands) if field.kind in OPERANDS else (RESULTS, op.results)
        siblings = [f for f in self.fields if f.kind in family]
        counts = op.segments if family is OPERANDS and op.segments else _counts(siblings, len(values))
        position = siblings.index(field)
        found = structure.wrap_values(values[sum(counts[:position]) :][: counts[position]])
        return found if field.kind in _VARIADIC else found[0] if found else None


def _counts(fields: list[_Field], total: int) -> list[int]:
    """How many values each field has, when the first of variable length takes all that are left over."""
    varies = [field.optional or field.kind in (*_VARIADIC, "maybe_type") for field in fields]
    counts = [0 if variable else 1 for variable in varies]
    if any(varies):
        counts[varies.index(True)] = total - sum(counts)
    return counts


def set_results(op: Op, result_types: list[Any]) -> None:
    """Give an op its results. Those that hold data in memory take the name of the user's variable."""
    op.results = [Value(type, op) for type in result_types]
    named = [result for result in op.results if isinstance(result.type, types.MemRefType | types.TensorType)]
    if len(named) == 1:
        named[0].name = assigned_name()


class OpView(structure.OperationBase):
    """An op as an object of its own class, whose operands, attributes and regions can be read by name."""

    _row: ClassVar[Row | None] = None

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            cls.__init__ = builder(cls.__init__)  # type: ignore[method-assign]

    @builder
    def __init__(self, *args: Any, **keywords: Any) -> None:
        if self._row is None:
            raise misuse(
                "OpView is a base class", "build an op with its own class, or with `Operation.create`"
            )
        self.op = self._row.build(args, keywords)

    def _field(self, name: str) -> _Field | None:
        fields = self._row.fields if self._row and "op" in vars(self) else ()
        return next((field for field in fields if field.name == name), None)

    def __getattr__(self, name: str) -> Any:
        field = self._field(name)
        return self._row.read(self.op, field) if self._row and field else super().__getattr__(name)

    def __setattr__(self, name: str, given: Any) -> None:
        field = self._field(name)
        if self._row is None or field is None:
            super().__setattr__(name, given)
        elif field.kind in (*OPERANDS, *RESULTS, "region", "regions"):
            raise misuse(f"`{name}` of {self.op.name} cannot be assigned to", "assign to `op.operands[i]`")
        elif given is None or (attribute := self._row.converter(field.kind)(given, f"`{name}`")) is None:
            self.op.attributes.pop(field.attribute, None)
        else:
            self.op.attributes[field.attribute] = attribute


_VIEWS: dict[str, type[OpView]] = {}
_SMALL = ("builtin", "gpu", "ub")
_LARGE = "affine air arith func iree_gpu linalg memref scf tensor vector"
_MODULES = dict.fromkeys(_SMALL, "small") | {name: name for name in _LARGE.split()}
_MODULES |= {"bufferization": "tensor", "math": "arith"}


def view_class(op_name: str) -> type[OpView]:
    dialect = op_name.partition(".")[0]
    if op_name not in _VIEWS and dialect in _MODULES:
        importlib.import_module(f"{__package__}.dialects.{_MODULES[dialect]}")
    return _VIEWS.get(op_name, OpView)


class Dialect:
    """The builders of a dialect's records, and the hand-written ones that go with them.

    `unmodelled` has a line, a mnemonic and its row, for each op that has no record but can be built. `attributes`
    are the dialect's own kinds of argument, and `rules` its own rules for result types. `defaults` holds
    attributes that an op gets when they are left out. `prefix` starts the name of each class, and `names` are
    further things to give the user.
    """

    def __init__(
        self,
        name: str,
        unmodelled: str = "",
        *,
        attributes: Mapping[str, Converter] | None = None,
        rules: Mapping[str, Rule] | None = None,
        defaults: Mapping[str, Any] | None = None,
        prefix: str = "",
        names: Iterable[Any] = (),
    ) -> None:
        self.name = name
        self.defaults = defaults or {}
        self.prefix = prefix
        self.attributes = attributes or {}
        self.rules = rules or {}
        texts = {r.spelling.partition(".")[2]: r.builder for r in records(name) if r.builder is not None}
        texts |= dict(line.partition(" ")[::2] for line in unmodelled.strip().splitlines())
        rows = [Row(self, mnemonic, text) for mnemonic, text in texts.items()]
        self._rows = {row.class_name: row for row in rows}
        self.names: dict[str, Any] = {thing.__name__: thing for thing in names}
        for row in rows:
            self._register(type(row.class_name, (OpView,), {"__doc__": f"Builds `{row.op_name}`."}), row)
            self.names[row.function_name] = _function(row)

    def _register(self, view: Any, row: Row) -> None:
        view._row, view.OPERATION_NAME = row, row.op_name
        self.names[row.class_name] = _VIEWS[row.op_name] = view

    def add(self, thing: _T) -> _T:
        """Give the user a class or a function. One with the name of a table's class takes over its row."""
        name: str = thing.__name__  # type: ignore[attr-defined]
        if name in self._rows:
            self._register(thing, self._rows[name])
        self.names[name] = thing
        return thing

    def build(self, class_name: str, *args: Any, **keywords: Any) -> Any:
        """Build an op with the signature of its row, whatever signature its class has."""
        row = self._rows[class_name]
        return _VIEWS[row.op_name].of(row.build(args, keywords))


def _function(row: Row) -> Callable[..., Any]:
    def function(*args: Any, **keywords: Any) -> Any:
        return results_or_op(row.dialect.build(row.class_name, *args, **keywords))

    function.__name__ = function.__qualname__ = row.function_name
    function.__doc__ = f"Build `{row.op_name}`. Returns its results, or the op if it has none."
    return builder(function)
