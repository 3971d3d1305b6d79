"""Values, regions and ops. An op in generic form is read here, and one in custom form by its Syntax."""

from collections.abc import Sequence
from typing import Any

from herdsim.compiler.frontend.parser.affine import AffineParser
from herdsim.compiler.frontend.parser.attributes import AttributeParser
from herdsim.compiler.frontend.parser.tokens import END, shorten
from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import DenseArray, plain
from herdsim.compiler.ir.formats import syntax_of
from herdsim.compiler.ir.ops import Block, Op, TextLocation, Value
from herdsim.compiler.ir.records import OLD_NAMES, record_of, records
from herdsim.compiler.ir.syntax import Argument
from herdsim.compiler.ir.types import DYNAMIC, I64, Type
from herdsim.simulator.diagnostics import HerdsimError, Location, Related, error


class OpParser(AttributeParser):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        # The values in scope, by token. Those from outside the nearest isolated op are kept apart: their
        # names may be taken again, and a use of one is for the verifier to explain.
        self._values: dict[str, Value] = {}
        self._outer: list[dict[str, Value]] = []
        # The blocks of the present region, each with the token that first names it. None where there is only one.
        self._labels: dict[str, tuple[Block, int]] | None = None

    def module(self) -> Op:
        block = Block()
        while (token := self.peek()) is not END:
            if token[0] in "#!":
                self.define_alias()
            elif token == "{" and self.peek(1) == "-":  # {-# metadata of the file #-}
                self.skip_brackets()
            else:
                block.append(self._op())
        if len(block.ops) == 1 and block.ops[0].name == "builtin.module":
            return block.ops[0].detach()
        return Op("builtin.module", blocks=[block], location=TextLocation(self.file, 1, 1))

    def operand(self) -> Value:
        token = self.tokens[self.at]
        value = self._values.get(token) or self._find(token)
        self.at += 1
        return value

    def _find(self, token: str) -> Value:
        if token[0] != "%" or len(token) == 1:
            raise self.expected("a value such as %name")
        base = token.partition("#")[0]
        for scope in (self._values, *reversed(self._outer)):
            if base in scope:
                value = scope.get(token.removesuffix("#0"))
                if value is None:
                    raise self.fail(f"{base} has no result {shorten(token)}", hint="results count from #0")
                return value
        tokens = self.tokens
        places = [i for i, other in enumerate(tokens) if other == base and tokens[i + 1] == "="]
        if not places:
            raise self.fail(f"{shorten(token)} is not defined")
        nearest = min(places, key=lambda i: abs(i - self.at))
        hint = "define it before this line, in this region or one around it"
        related = [Related(self.location(nearest), f"a {base} is defined here")]
        raise self.fail(f"{shorten(token)} is not defined at this point", hint=hint, related=related)

    def operands(self) -> list[Value]:
        """Values with commas between them, or none. A comma that no value follows is left."""
        tokens = self.tokens
        if tokens[self.at][0] != "%":
            return []
        values = [self.operand()]
        while tokens[self.at] == "," and tokens[self.at + 1][0] == "%":
            self.at += 1
            values.append(self.operand())
        return values

    def trailing_operands(self) -> list[Value]:
        """Operands at the end of an op, where a value may instead be a result of the next op."""
        tokens, at = self.tokens, self.at
        while tokens[at][0] == "%" and tokens[at + 1] == ",":
            at += 2
        if tokens[at][0] == "%" and (tokens[at + 1] == "=" or tokens[at + 2].isdigit()):
            return []
        return self.operands()

    def mixed(self, opener: str = "[") -> tuple[list[Value], DenseArray]:
        """A list of values and integers, as its operands and its static attribute."""
        tokens, closer = self.tokens, "]" if opener == "[" else ")"
        values: list[Value] = []
        static: list[int] = []
        self.expect(opener)
        while tokens[self.at] != closer:
            if static and not self.accept(","):
                raise self.expected(f"',' or {closer!r}")
            if tokens[self.at][0] == "%":
                values.append(self.operand())
                static.append(DYNAMIC)
            else:
                static.append(self.integer())
        self.at += 1
        return values, DenseArray(I64, tuple(static)) if static else _NO_ENTRIES

    def subscripts(self) -> tuple[AffineMap, list[Value]]:
        """`[` affine expressions over values `]`, as a map and its operands."""
        return self.grouped_subscripts("", "[")[:2]

    def grouped_subscripts(
        self, combine: str, opener: str = "("
    ) -> tuple[AffineMap, list[Value], tuple[int, ...]]:
        """Subscripts of which any may be a group such as `min(a, b)`. The sizes of the groups come last."""
        dims: dict[Value, str] = {}
        symbols: dict[Value, str] = {}

        def variable() -> str:
            if not self.accept("symbol"):
                return dims.setdefault(self.operand(), f"d{len(dims)}")
            self.expect("(")
            name = symbols.setdefault(self.operand(), f"s{len(symbols)}")
            self.expect(")")
            return name

        read = AffineParser(self, variable).expression
        groups = self.enclosed(opener, lambda: self.enclosed("(", read) if self.accept(combine) else [read()])
        results = tuple(result for group in groups for result in group)
        return AffineMap(len(dims), len(symbols), results), [*dims, *symbols], tuple(map(len, groups))

    def check_type(self, value: Value, type: Type) -> None:
        """Hold a value to the type that was just read for it."""
        if value.type is not type and value.type != type:
            message = f"%{value.name} has the type {value.type}, but is used here as {type}"
            related = [Related(value.location, f"%{value.name} is defined here")]
            raise self.fail(message, self.at - 1, related=related)

    def check_types(self, values: Sequence[Value], types: Sequence[Type]) -> None:
        if len(values) != len(types):
            raise self.fail(
                f"expected {len(values)} type(s), one for each value, found {len(types)}", self.at - 1
            )
        for value, type in zip(values, types, strict=True):
            self.check_type(value, type)

    def types_of(self, values: Sequence[Value]) -> None:
        """One type for each value."""
        self.check_types(values, self.separated(self.type))

    def new_name(self) -> int:
        """Pass over the name of a value that is about to be defined, and give the index of its token."""
        token = self.tokens[self.at]
        if token[0] != "%" or "#" in token or len(token) == 1:
            raise self.expected("a name such as %name")
        at = self.at
        self.at += 1
        self.skip_location()
        return at

    def argument(self) -> Argument:
        """`%name` `:` type"""
        name = self.new_name()
        self.expect(":")
        type = self.type()
        self.skip_location()
        return name, type

    def _define(self, at: int, value: Value) -> None:
        name = self.tokens[at]
        if name in self._values:
            related = [Related(self._values[name].location, "it is first defined here")]
            raise self.fail(
                f"{name} is defined twice", at, related=related, hint="give this one another name"
            )
        value.name = name[1:]
        self._values[name] = value

    def attributes(self, op: Op, keyword: str = "") -> None:
        """An optional dictionary of attributes, after `keyword` if there is one."""
        if self.accept(keyword) if keyword else self.tokens[self.at] == "{":
            self.dictionary(op.attributes)

    def empty_region(self, op: Op, types: Sequence[Type] = ()) -> Block:
        block = Block(types)
        block.parent = op
        op.blocks.append(block)
        return block

    def region(self, op: Op, arguments: Sequence[Argument] = (), *, generic: bool = False) -> Block:
        """`{` (label arguments? `:`)? op* (label arguments? `:` op*)* `}`, which is added to `op`."""
        start, tokens = self.at, self.tokens
        self.expect("{")
        self.enter()
        if isolated := op.record.isolated:
            self._outer.append(self._values)
            self._values = {}
        in_scope = len(self._values)
        outer_labels, self._labels = self._labels, {} if op.record.jumps else None
        entry = block = self._start_block(op, arguments)
        while (token := tokens[self.at]) != "}":
            if token[0] == "^":
                if self._labels is None:
                    raise self._several_blocks(op.name)
                block = self._start_block(op, ())
            elif token is END:
                raise self.fail(f"the '{{' of this {op.name} is never closed", start)
            else:
                block.append(self._op())
        if not generic:
            self.terminate(op, block, self.location())
        for label, (target, at) in (self._labels or {}).items():
            if target.parent is None:
                raise self.fail(f"this {op.name} has no block {shorten(label)}", at)
        self._labels = outer_labels
        self.at += 1
        self.depth -= 1
        if isolated:
            self._values = self._outer.pop()
        else:
            for _ in range(len(self._values) - in_scope):
                self._values.popitem()
        return entry

    def _start_block(self, op: Op, arguments: Sequence[Argument]) -> Block:
        """(label arguments? `:`)?, unless the op's own text has given the arguments."""
        block = Block()
        if (label := self.peek())[0] == "^" and not arguments:
            if self._labels is None:
                self.at += 1
            elif (block := self.successor()).parent is not None:
                raise self.fail(f"the block {shorten(label)} is defined twice", self.at - 1)
            arguments = self.enclosed("(", self.argument) if self.peek() == "(" else ()
            self.expect(":")
        block.parent = op
        op.blocks.append(block)
        for at, type in arguments:
            self._define(at, block.add_arg(type))
        return block

    def successor(self) -> Block:
        """The label of a block of the present region, which may be defined further down."""
        label = self.peek()
        if label[0] != "^":
            raise self.expected("a block such as ^bb1")
        if self._labels is None:
            raise self._several_blocks("this region")
        self.at += 1
        return self._labels.setdefault(label, (Block(), self.at - 1))[0]

    def terminate(self, op: Op, block: Block, location: Location) -> None:
        """Add the terminator that the custom form lets a block leave out."""
        if op.record.end_is_implicit and not (block.ops and block.ops[-1].is_terminator):
            last = record_of(op.record.ends_with)
            block.append(Op(last.name, blocks=[Block() for _ in range(last.blocks or 0)], location=location))

    def _several_blocks(self, what: str) -> HerdsimError:
        message = f"{what} branches between blocks, which is not modelled"
        return self.fail(message, code="unsupported", hint="write the control flow with scf.if and scf.for")

    def _op(self) -> Op:
        tokens, start = self.tokens, self.at
        names = self.separated(self._result_name) if tokens[start][0] == "%" else []
        if names:
            self.expect("=")
        token = tokens[self.at]
        if token[0] == '"':
            name = self.string()
            op = Op(OLD_NAMES.get(name, name) if "." in name else name, location=self.location(start))
            self._generic(op)
        else:
            name = OLD_NAMES.get(token, token)
            syntax = syntax_of(record_of(name))
            if syntax is None:
                raise self._unknown_op(token)
            self.at += 1
            op = Op(name, location=self.location(start))
            syntax.parse(self, op)
        if finish := op.record.finish:
            finish(op)
        if tokens[self.at] == "loc":
            self.skip_location()
        if names:
            self._name_results(op, names)
        return op

    def _unknown_op(self, token: str) -> HerdsimError:
        if not token[0].isalpha() or "." not in token or "<" in token:
            return self.expected("an op")
        import difflib

        known = [record.name for record in records(token.partition(".")[0])]
        close = difflib.get_close_matches(shorten(token), known, 1, 0.85)
        hint = f"did you mean {close[0]}?" if close else ""
        return self.fail(f"the op {shorten(token)} is not modelled", code="unsupported", hint=hint)

    def _result_name(self) -> tuple[int, int]:
        """`%name` (`:` count)?"""
        at = self.new_name()
        count = self.integer() if self.accept(":") else 1
        if count < 1:
            raise self.fail("a name must stand for at least one result", at)
        return at, count

    def _name_results(self, op: Op, names: list[tuple[int, int]]) -> None:
        total = names[0][1] if len(names) == 1 else sum(count for _, count in names)
        if total != len(op.results):
            message = f"{op.name} has {len(op.results)} result(s) here, but {total} are named"
            forgot = op.dialect == "air" and not op.results
            raise error("syntax", message, op.location, hint="write `async` to get a token" if forgot else "")
        first = 0
        for at, count in names:
            self._define(at, op.results[first])
            if count > 1:
                for i, value in enumerate(op.results[first : first + count]):
                    value.name = f"{self.tokens[at][1:]}#{i}"
                    self._values[f"%{value.name}"] = value
            first += count

    def _generic(self, op: Op) -> None:
        """`(` operands `)` (`<` properties `>`)? (`(` regions `)`)? attributes? `:` function-type"""
        op.operands = self.enclosed("(", self.operand)
        if self.peek() == "[":
            op.successors = self.enclosed("[", self.successor)
        if self.accept("<"):
            self.dictionary(op.attributes)
            self.expect(">")
        if self.accept("("):
            self.region(op, generic=True)
            while self.accept(","):
                self.region(op, generic=True)
            self.expect(")")
        self.attributes(op)
        self.expect(":")
        signature = self.function_type()
        self.check_types(op.operands, signature.inputs)
        op.results = [Value(type, op) for type in signature.results]
        if groups := op.record.groups:
            self._segment(op, groups)

    def _segment(self, op: Op, groups: tuple[str, ...]) -> None:
        """Divide the operands of an op in generic form among its groups."""
        attributes, count = op.attributes, len(op.operands)
        sizes: Any = plain(
            attributes.pop("operandSegmentSizes", attributes.pop("operand_segment_sizes", None))
        )
        if op.record.segments is not None:
            sizes = sizes or op.record.segments(count)
        if op.name == "air.channel.put" and isinstance(sizes, tuple) and len(sizes) == len(groups) - 1:
            sizes = (*sizes, 0)  # Older files have no `dest`.
        if not (
            isinstance(sizes, tuple)
            and len(sizes) == len(groups)
            and all(type(size) is int and size >= 0 for size in sizes)
            and sum(sizes) == count
        ):
            names = ", ".join(group.rstrip("*") for group in groups)
            message = f"{op.name} needs operandSegmentSizes that divide its {count} operand(s) among {names}"
            raise error("syntax", message, op.location)
        op.segments = list(sizes)
        for theirs, ours in op.record.renamed.items():
            if theirs in attributes:
                attributes[ours] = attributes.pop(theirs)
        # Before a list could hold constants, all of its entries were operands.
        for group, size in zip(groups, sizes, strict=True):
            if group[-1] == "*":
                attributes.setdefault(f"static_{group[:-1]}", DenseArray(I64, (DYNAMIC,) * size))


_NO_ENTRIES = DenseArray(I64, ())
