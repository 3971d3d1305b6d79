"""Types, and the aliases that stand for types and attributes."""

import math
import re
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

from herdsim.compiler.frontend.parser.tokens import Tokens, opens_shaped_type, shorten
from herdsim.compiler.ir import types
from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import Number, Opaque
from herdsim.compiler.ir.literals import format_attribute
from herdsim.compiler.ir.types import Type
from herdsim.simulator import limits

_SCALAR = re.compile(r"[su]?i[1-9]\d{0,3}|bf16|tf32|f(?:16|32|64|80|128|[468]E\dM\d[A-Z0-9]*)", re.ASCII)
_MAX_RANK = 64


class _Alias(NamedTuple):
    value: Any
    end: int
    levels: int
    characters: int


class TypeParser(Tokens, ABC):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self._types: dict[str, Type] = {"index": types.INDEX, types.TOKEN.text: types.TOKEN}
        self._aliases: dict[str, _Alias | None] = {}
        self._defined: set[str] = set()
        self._expanded = 0

    @abstractmethod
    def attribute(self) -> Any: ...

    def type(self) -> Type:
        token = self.tokens[self.at]
        known = self._types.get(token)
        if known is not None:
            self.at += 1
            return known
        if token[0] == "!" and "." not in token and self.peek(1) != "<":
            return self.alias()
        start = self.at
        self.enter()
        type = self._new_type(token)
        self.depth -= 1
        if self.at == start + 1 and token[0] != "!":
            self._types[token] = type
        return type

    def result_types(self) -> list[Type]:
        """type | `(` types `)`"""
        return self.enclosed("(", self.type) if self.peek() == "(" else [self.type()]

    def function_type(self) -> types.FunctionType:
        if self.peek()[0] == "!":
            aliased = self.type()
            if not isinstance(aliased, types.FunctionType):
                raise self.fail(f"expected a function type, found {aliased}", self.at - 1)
            return aliased
        inputs = self.enclosed("(", self.type)
        self.expect("->")
        return types.FunctionType(tuple(inputs), tuple(self.result_types()))

    def _new_type(self, token: str) -> Type:
        if token == "(":
            return self.function_type()
        if opens_shaped_type(token):
            return self._shaped(token)
        if token[0] == "!" or token == "none":
            return types.OpaqueType(self.opaque_text())
        if token in ("complex", "tuple"):
            self.at += 1
            return types.OpaqueType(f"{token}<{', '.join(map(str, self.enclosed('<', self.type)))}>")
        if not _SCALAR.fullmatch(token):
            raise self.expected("a type")
        self.at += 1
        return types.ScalarType(token)

    def opaque_text(self) -> str:
        """A name and what stands in angle brackets after it, with its aliases spelled out."""
        start = self.at
        self.at += 1
        if self.peek() == "<":
            self.skip_brackets()
        stop, self.at = self.at, start
        text, previous_end = "", None
        while self.at < stop:
            token, (_, line, column) = self.peek(), self.location()
            text += "" if previous_end in (None, (line, column)) else " "
            previous_end = line, column + len(token)
            if self.at > start and token[0] in "#!" and token in self._definitions:
                text += format_attribute(self.alias())
            else:
                text += token
                self.at += 1
        return text

    def _shaped(self, token: str) -> Type:
        start = self.at
        kind, _, inside = "".join(token.split()).partition("<")
        shape_text = re.match(r"(?:[\d?*\[\]]+x)*+", inside)
        assert shape_text is not None
        extents = shape_text[0].split("x")[:-1]
        if len(extents) > _MAX_RANK:
            raise self.fail(
                f"the type has {len(extents)} dimensions, and the limit is {_MAX_RANK}", code="limit"
            )
        if token[-1] == ">":
            element, extras = self._plain_contents(inside[shape_text.end() : -1])
        else:
            self.at += 1
            element = self.type()
            extras = self.separated(self.attribute) if self.accept(",") else []
            self.expect(">")
        if isinstance(element, types.FunctionType | types.TensorType) or (
            kind == "vector" and type(element) is types.VectorType
        ):
            raise self.fail(f"a {kind} cannot have elements of type {element}", start)
        if extents == ["*"] and kind != "vector":
            spaces = "".join(f", {format_attribute(extra, bare=True)}" for extra in extras)
            return types.OpaqueType(f"{kind}<*x{element}{spaces}>")
        shape = self._shape(kind, extents, start)
        if kind == "memref":
            return self._memref(shape, element, extras, start)
        if extras:
            code = "unsupported" if kind == "tensor" else "syntax"
            raise self.fail(f"a {kind} takes nothing after its element type", start, code=code)
        return (types.VectorType if kind == "vector" else types.TensorType)(shape, element)

    def _plain_contents(self, text: str) -> tuple[Type, list[Any]]:
        """The element type and the memory space of a type that is one token."""
        name, _, rest = text.partition(",")
        if name != "index" and not _SCALAR.fullmatch(name):
            raise self.fail(f"{shorten(name)!r} is not an element type", hint="write one such as i32 or bf16")
        space, _, space_type = rest.partition(":")
        extras = [Number(self.number(space), types.ScalarType(space_type or "i64"))] if space else []
        self.at += 1
        return self._types.setdefault(name, types.ScalarType(name)), extras

    def _shape(self, kind: str, extents: list[str], start: int) -> tuple[int, ...]:
        if any("[" in extent for extent in extents):
            raise self.fail("scalable vectors are not modelled", start, code="unsupported")
        if "*" in extents:
            raise self.fail("'*' stands only for the whole shape of a memref or a tensor", start)
        shape = tuple(types.DYNAMIC if extent == "?" else self.number(extent, start) for extent in extents)
        if kind == "vector" and any(size <= 0 for size in shape):
            raise self.fail("the sizes of a vector must be positive numbers", start)
        if math.prod(size for size in shape if size > 0) >> 63:
            message = f"the shape {shorten('x'.join(extents))} has more elements than 64 bits can count"
            raise self.fail(message, start, code="limit")
        return shape

    def _memref(
        self, shape: tuple[int, ...], element: Type, extras: list[Any], start: int
    ) -> types.MemRefType:
        layout = extras.pop(0) if extras and isinstance(extras[0], types.StridedLayout | AffineMap) else None
        if layout is not None:
            rank = len(layout.strides) if isinstance(layout, types.StridedLayout) else layout.dims
            if rank != len(shape):
                raise self.fail(f"the memref has {len(shape)} dimensions, but its layout has {rank}", start)
            if layout == AffineMap.identity(rank):
                layout = None
        if len(extras) > 1 or (extras and isinstance(extras[0], types.StridedLayout | AffineMap)):
            raise self.fail("a memref takes at most a layout and then a memory space", start)
        space = extras[0] if extras else 0
        if type(space) is int:
            space = Number(space, types.I64)
        if isinstance(space, Number) and isinstance(space.value, int):
            return types.MemRefType(shape, element, layout, space.value, str(space.type))
        return types.MemRefType(shape, element, layout, Opaque(format_attribute(space)))

    @cached_property
    def _definitions(self) -> dict[str, int]:
        tokens = self.tokens
        found = [i for i, token in enumerate(tokens) if token[0] in "#!" and tokens[i + 1] == "="]
        return {tokens[i]: i for i in reversed(found)}

    def define_alias(self) -> None:
        """(`#name` | `!name`) `=` value"""
        name = self.peek()
        if name in self._defined:
            raise self.fail(f"the alias {name} is defined twice")
        if "." in name:
            raise self.fail(f"the name of the alias {name} cannot have a dot in it")
        self._defined.add(name)
        self.at = (self._aliases.get(name) or self._read_alias(self.at)).end

    def _read_alias(self, at: int) -> _Alias:
        name, resume, deepest, expanded = self.tokens[at], self.at, self.deepest, self._expanded
        self._aliases[name] = None
        self.at, self.deepest = at + 1, self.depth
        self.expect("=")
        self.enter()
        value = self.type() if name[0] == "!" else self.attribute()
        self.depth -= 1
        characters = sum(map(len, self.tokens[at : self.at])) + self._expanded - expanded
        alias = self._aliases[name] = _Alias(value, self.at, self.deepest - self.depth, characters)
        self.at, self.deepest = resume, max(deepest, self.deepest)
        return alias

    def alias(self) -> Any:
        """What the next token stands for. Its definition may come later in the text."""
        name = self.peek()
        if name not in self._aliases:
            if name not in self._definitions:
                hint = f"add `{name} = ...` at the top of the file"
                raise self.fail(f"the alias {shorten(name)} is not defined", hint=hint)
            self._read_alias(self._definitions[name])
        alias = self._aliases[name]
        if alias is None:
            raise self.fail(f"the alias {name} is defined in terms of itself")
        # An alias counts as the text that it stands for, or a few lines could stand for any amount.
        self.enter(alias.levels)
        self.depth -= alias.levels
        self._expanded += alias.characters
        if self._expanded > limits.MAX_FILE_BYTES:
            message = f"the aliases stand for more than {limits.MAX_FILE_BYTES:,} characters"
            raise self.fail(message, code="limit")
        self.at += 1
        return alias.value
